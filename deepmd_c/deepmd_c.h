/* The part of DeePMD-kit's C interface (version 29) that libdeepmd_c.so has. Programs keep using
 * DeePMD-kit's own c_api.h or deepmd.hpp; docs/deepmd_c.md says how this one behaves. */
#ifndef DPF_DEEPMD_C_H
#define DPF_DEEPMD_C_H

#include <stdbool.h>

typedef struct DP_DeepPot DP_DeepPot;
typedef DP_DeepPot DP_DeepBaseModel; /* programs cast the one to the other */

/* A handle comes back even if the model cannot be used, and then holds the reason. */
DP_DeepPot *DP_NewDeepPot(const char *path);
DP_DeepPot *DP_NewDeepPotWithParam(const char *path, int gpu_rank, const char *content);
DP_DeepPot *DP_NewDeepPotWithParam2(const char *path, int gpu_rank, const char *content, int size);
void DP_DeleteDeepPot(DP_DeepPot *dp);

/* Empty if all is well. Release this and a type map with DP_DeleteChar. */
const char *DP_DeepPotCheckOK(DP_DeepPot *dp);
void DP_DeleteChar(const char *text);
void DP_PrintSummary(const char *prefix);

/* `types` is [count], for every frame. Any output may be NULL, and so may `cell`. */
void DP_DeepPotCompute(DP_DeepPot *dp, int count, const double *positions, const int *types,
                       const double *cell, double *energy, double *forces, double *virial,
                       double *atom_energies, double *atom_virials);
void DP_DeepPotCompute2(DP_DeepPot *dp, int frame_count, int count, const double *positions,
                        const int *types, const double *cell, const double *fparam,
                        const double *aparam, double *energy, double *forces, double *virial,
                        double *atom_energies, double *atom_virials);
void DP_DeepPotCompute3(DP_DeepPot *dp, int frame_count, int count, const double *positions,
                        const int *types, const double *cell, const double *fparam,
                        const double *aparam, const double *charge_spin, double *energy,
                        double *forces, double *virial, double *atom_energies,
                        double *atom_virials);
void DP_DeepPotComputef(DP_DeepPot *dp, int count, const float *positions, const int *types,
                        const float *cell, double *energy, float *forces, float *virial,
                        float *atom_energies, float *atom_virials);
void DP_DeepPotComputef2(DP_DeepPot *dp, int frame_count, int count, const float *positions,
                         const int *types, const float *cell, const float *fparam,
                         const float *aparam, double *energy, float *forces, float *virial,
                         float *atom_energies, float *atom_virials);
void DP_DeepPotComputef3(DP_DeepPot *dp, int frame_count, int count, const float *positions,
                         const int *types, const float *cell, const float *fparam,
                         const float *aparam, const float *charge_spin, double *energy,
                         float *forces, float *virial, float *atom_energies, float *atom_virials);

double DP_DeepPotGetCutoff(DP_DeepPot *dp);
int DP_DeepPotGetNumbTypes(DP_DeepPot *dp);
int DP_DeepPotGetNumbTypesSpin(DP_DeepPot *dp);
const char *DP_DeepPotGetTypeMap(DP_DeepPot *dp); /* the names, with spaces between */
int DP_DeepPotGetDimFParam(DP_DeepPot *dp);
int DP_DeepPotGetDimAParam(DP_DeepPot *dp);
int DP_DeepPotGetDimChgSpin(DP_DeepPot *dp);
bool DP_DeepPotIsAParamNAll(DP_DeepPot *dp);
bool DP_DeepPotHasDefaultFParam(DP_DeepPot *dp);

double DP_DeepBaseModelGetCutoff(DP_DeepBaseModel *dp);
int DP_DeepBaseModelGetNumbTypes(DP_DeepBaseModel *dp);
int DP_DeepBaseModelGetNumbTypesSpin(DP_DeepBaseModel *dp);
const char *DP_DeepBaseModelGetTypeMap(DP_DeepBaseModel *dp);

#endif
