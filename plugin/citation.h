/* For LAMMPS's citation reminder, which shows the first line on the screen and all in the log. */
#ifndef DPP_CITATION_H
#define DPP_CITATION_H

#define DPP_CITATION                                                                             \
  "Deep Potential models: doi:10.1103/PhysRevLett.120.143001, doi:10.1016/j.cpc.2018.03.016\n\n" \
  "@Article{Zhang2018DeepPotential,\n"                                                           \
  " author = {Linfeng Zhang and Jiequn Han and Han Wang and Roberto Car and Weinan E},\n"        \
  " title = {Deep Potential Molecular Dynamics: A Scalable Model with the Accuracy of\n"         \
  "   Quantum Mechanics},\n"                                                                     \
  " journal = {Phys. Rev. Lett.}, volume = 120, pages = 143001, year = 2018\n"                   \
  "}\n\n"                                                                                        \
  "@InCollection{Zhang2018DeepPotSE,\n"                                                          \
  " author = {Linfeng Zhang and Jiequn Han and Han Wang and Wissam Saidi and Roberto Car\n"      \
  "   and Weinan E},\n"                                                                          \
  " title = {End-to-end Symmetry Preserving Inter-atomic Potential Energy Model for Finite\n"    \
  "   and Extended Systems},\n"                                                                  \
  " booktitle = {Advances in Neural Information Processing Systems 31},\n"                       \
  " pages = {4436--4446}, year = 2018\n"                                                         \
  "}\n\n"                                                                                        \
  "@Article{Wang2018DeePMDkit,\n"                                                                \
  " author = {Han Wang and Linfeng Zhang and Jiequn Han and Weinan E},\n"                        \
  " title = {{DeePMD-kit}: A Deep Learning Package for Many-body Potential Energy\n"             \
  "   Representation and Molecular Dynamics},\n"                                                 \
  " journal = {Comput. Phys. Commun.}, volume = 228, pages = {178--184}, year = 2018\n"          \
  "}\n\n"

#endif
