#ifndef DPF_BASE_RAISE_TO_H
#define DPF_BASE_RAISE_TO_H

static inline void dpf_raise_to(int *most, int count) { *most = count > *most ? count : *most; }

#endif
