/* The ops of a program. The build names each copy through DPF_OP_KERNELS. */
#include "host/graph_runner.h"
#include "reference/ops.h"

const dpf_op_kernels DPF_OP_KERNELS = {sizeof(real), false, plain_constant, plain_scratch_size,
                                       run_plainly};
