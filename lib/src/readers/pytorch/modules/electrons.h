/* An element's ground state, as DeePMD-kit's use_econf_tebd feeds it to a type embedding. */
#ifndef DPF_READERS_PYTORCH_MODULES_ELECTRONS_H
#define DPF_READERS_PYTORCH_MODULES_ELECTRONS_H

#include <stdbool.h>

enum { DPF_ELECTRON_CODE_SIZE = 118 };

/* Two entries for each orbital, by shell and then by subshell: positive where there is an electron,
 * and negative where not. The code has length 1. False if `symbol` is no element's. */
bool dpf_encode_electrons(const char *symbol, double code[DPF_ELECTRON_CODE_SIZE]);
/* 0 if the symbol is no element's. */
int dpf_atomic_number(const char *symbol);

#endif
