// What the rest of the plugin sees of the styles in tensors/.
#ifndef DPP_TENSOR_STYLES_H
#define DPP_TENSOR_STYLES_H

namespace LAMMPS_NS {

class Compute;
class Fix;
class KSpace;
class LAMMPS;

Compute *create_compute_deeptensor(LAMMPS *lmp, int count, char **arguments);
Compute *create_compute_fparam_slope(LAMMPS *lmp, int count, char **arguments);
Fix *create_fix_dplr(LAMMPS *lmp, int count, char **arguments);
KSpace *create_pppm_dplr(LAMMPS *lmp);

bool has_fix_dplr(LAMMPS &lmp);
bool is_site_type(LAMMPS &lmp, int type);  // of that fix, if there is one
double gewald_of_fix_dplr(LAMMPS &lmp);    // its model's, in the deck's units

}  // namespace LAMMPS_NS

#endif
