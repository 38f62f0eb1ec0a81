/* A model, its engine, and the error that waits for the caller. */
#ifndef DPF_DEEPMD_C_HANDLE_H
#define DPF_DEEPMD_C_HANDLE_H

#include "deepmd_c.h"
#include "dpforce.h"

struct DP_DeepPot {
  dpf_model *model;
  dpf_model_info info; /* zeros without a model */
  dpf_engine *engine;  /* NULL if the handle could not be made ready */
  dpf_error error;     /* empty if there is none */
  bool error_was_read;
};

/* Keeps and prints the message, unless an earlier one still waits. Returns false. */
__attribute__((format(printf, 2, 3))) bool dpc_fail(DP_DeepPot *dp, const char *format, ...);
/* Forgets an error that has been read. False if the handle, which may be NULL, has no engine. */
bool dpc_begin_call(DP_DeepPot *dp);

/* The engine's type 0 is a virtual atom, which DeePMD-kit gives any negative type. The model's
 * follow. */
static inline int dpc_engine_type(int type, int type_count) {
  return type < 0 ? 0 : type < type_count ? type + 1 : -1;
}

#endif
