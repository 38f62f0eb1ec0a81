#include "host/chunks.h"

#include <omp.h>
#include <stddef.h>
#include <string.h>

#include "base/float_traps.h"

/* Whole panels of a GEMM. With more, a chunk's edges outgrow the second cache; with fewer, the
 * weights of layers on atoms are fetched too often. */
enum { CHUNK_ATOMS = 12, CHUNKS_PER_THREAD = 4 };

typedef struct {
  int first[DPF_ROW_KINDS], end[DPF_ROW_KINDS];
} chunk_rows;

/* Chunks are halved where threads would otherwise wait for the last. */
static int chunk_size(const dpf_chunk_runner *self) {
  const int threads = self->thread_count, atoms = self->edges->counts[DPF_OWNED];
  return threads > 1 && atoms < threads * CHUNKS_PER_THREAD * CHUNK_ATOMS ? CHUNK_ATOMS / 2
                                                                          : CHUNK_ATOMS;
}

static chunk_rows rows_of_chunk(const dpf_host_edges *edges, int first_atom, int size) {
  chunk_rows own;
  for (int rows = 0; rows < DPF_ROW_KINDS; rows++) {
    own.first[rows] = dpf_first_row(edges, rows, first_atom);
    own.end[rows] = dpf_first_row(edges, rows, first_atom + size);
  }
  return own;
}

void dpf_count_chunk_rows(const dpf_host_edges *edges, int64_t counts[DPF_ROW_KINDS]) {
  for (int rows = 0; rows < DPF_ROW_KINDS; rows++)
    counts[rows] = rows < DPF_EDGES ? CHUNK_ATOMS : 0;
  for (int atom = 0; atom < edges->counts[DPF_OWNED]; atom += CHUNK_ATOMS) {
    const chunk_rows own = rows_of_chunk(edges, atom, CHUNK_ATOMS);
    for (int rows = DPF_EDGES; rows < DPF_ROW_KINDS; rows++)
      if (own.end[rows] - own.first[rows] > counts[rows])
        counts[rows] = own.end[rows] - own.first[rows];
  }
}

/* Kernels number rows as in the whole array, so this is where its first row would lie. */
static void *address_in_chunk(const dpf_chunk_runner *self, const chunk_rows *own, char *memory,
                              dpf_array array) {
  const dpf_layout *layout = &self->planned->layout;
  const dpf_shape shape = layout->sequence->shapes[array];
  const size_t skipped = (size_t)own->first[shape.rows] * shape.width * self->kernels->real_size;
  return memory + ((ptrdiff_t)layout->extents[array].begin - (ptrdiff_t)skipped);
}

static void run_ops(const dpf_chunk_runner *self, const chunk_rows *own, int first_op, int end_op) {
  const dpf_op *ops = self->planned->layout.sequence->ops;
  const bool *in_chunk = self->planned->in_chunk;
  char *memory = self->thread_memory + omp_get_thread_num() * self->thread_bytes;
  char *scratch = memory + self->planned->chunk_bytes;
  for (const dpf_op *op = ops + first_op; op < ops + end_op; op++) {
    dpf_bound_op bound = dpf_bind_op(self->binding, op);
    for (int i = 0; i < DPF_OP_SLOTS; i++) {
      const dpf_array in = op->in[i].array, out = op->out[i], residual = op->residuals[i];
      if (in_chunk[in]) bound.in[i].data = address_in_chunk(self, own, memory, in);
      if (in_chunk[out]) bound.out[i].data = address_in_chunk(self, own, memory, out);
      if (in_chunk[residual]) bound.out[i].residual = address_in_chunk(self, own, memory, residual);
    }
    if (dpf_is_scatter(op))
      self->kernels->scatter(&bound, own->first[op->rows], own->end[op->rows], scratch);
    else self->kernels->run(&bound, own->first[bound.items], own->end[bound.items], scratch);
  }
}

static void clear_sums(const dpf_chunk_runner *self, const dpf_op *scatter) {
  const dpf_shape shape = self->planned->layout.sequence->shapes[scatter->out[0]];
  memset(dpf_address_of(self->binding, scatter->out[0]), 0,
         (size_t)self->edges->counts[shape.rows] * shape.width * self->kernels->real_size);
}

/* Chunks scatter in order, so every sum is the same for any number of threads. */
void dpf_run_stage(const dpf_chunk_runner *runner, const dpf_stage *stage) {
  const int atoms = runner->edges->counts[stage->kind == DPF_BY_SOURCES ? DPF_SOURCES : DPF_OWNED];
  const int size = chunk_size(runner);
  for (int o = stage->first_scatter; o < stage->end_op; o++)
    clear_sums(runner, &runner->planned->layout.sequence->ops[o]);
#pragma omp parallel num_threads(runner->thread_count)
  {
    const fenv_t traps = dpf_suspend_traps();
    if (stage->first_scatter == stage->end_op) {
#pragma omp for schedule(dynamic) nowait
      for (int atom = 0; atom < atoms; atom += size) {
        const chunk_rows own = rows_of_chunk(runner->edges, atom, size);
        run_ops(runner, &own, stage->first_op, stage->end_op);
      }
    } else {
#pragma omp for ordered schedule(static, 1) nowait
      for (int atom = 0; atom < atoms; atom += size) {
        const chunk_rows own = rows_of_chunk(runner->edges, atom, size);
        run_ops(runner, &own, stage->first_op, stage->first_scatter);
#pragma omp ordered
        run_ops(runner, &own, stage->first_scatter, stage->end_op);
      }
    }
    dpf_restore_traps(&traps);
  }
}
