/* The engine and the formatter on arrays in GPU memory. */
#include <cuda_runtime_api.h>

#include "support/cases.h"

static void check_cuda(cudaError_t status) {
  if (status != cudaSuccess) give_up("%s", cudaGetErrorString(status));
}

static void release_memory(void *memory) { check_cuda(cudaFree(memory)); }
static void release_stream(void *stream) { check_cuda(cudaStreamDestroy(stream)); }
static void release_formatter(void *formatter) { dpf_formatter_free(formatter); }

/* Either side may be on the GPU. */
static void copy(void *to, const void *from, size_t count, size_t size) {
  check_cuda(cudaMemcpy(to, from, count * size, cudaMemcpyDefault));
  check_cuda(cudaDeviceSynchronize());
}

static void *upload(const void *items, size_t count, size_t size) {
  void *memory;
  check_cuda(cudaMalloc(&memory, count ? count * size : 1));
  copy(memory, items, count, size);
  return own(memory, release_memory);
}

static const dpf_list *upload_list(const dpf_list *list, int owned_count) {
  const int **rows = zeros(owned_count, sizeof(int *));
  for (int i = 0; i < owned_count; i++)
    rows[i] = upload(list->rows[i], list->row_lengths[i], sizeof(int));
  const dpf_list uploaded = {list->centre_count,
                             upload(list->centres, list->centre_count, sizeof(int)),
                             upload(list->row_lengths, owned_count, sizeof(int)),
                             upload(rows, owned_count, sizeof(int *)), list->flag_bits};
  return copy_of(&uploaded, 1, sizeof uploaded);
}

static dpf_atoms upload_atoms(dpf_atoms atoms, size_t real_size) {
  atoms.positions = upload(atoms.positions, atoms.count, 3 * real_size);
  atoms.types = upload(atoms.types, atoms.count, sizeof(int));
  atoms.ids = upload(atoms.ids, atoms.count, atoms.id_size);
  if (atoms.list) atoms.list = upload_list(atoms.list, atoms.owned_count);
  atoms.on_device = true;
  return atoms;
}

static enum greatest_test_res check_engine(const char *name, bool with_list) {
  test_case loaded = load_case(name);
  sample *atoms = &loaded.atoms;
  const dpf_model *model = loaded.model;
  cudaStream_t stream;
  check_cuda(cudaStreamCreate(&stream));
  dpf_engine_options options = tested_options();
  options.stream = own(stream, release_stream);
  dpf_engine *engine = engine_with(&model, 1, options);
  dpf_frame frame = frame_of(atoms, with_list ? list_within(atoms, reach_of(model)) : NULL);
  frame.atoms = upload_atoms(frame.atoms, sizeof(double));
  frame.aparam = upload(atoms->aparam, atoms->owned_count * atoms->aparam_count, sizeof(double));
  for (int round = 0; round < 3; round++) {
    outcome got = new_outcome(atoms->owned_count, atoms->count);
    const dpf_result host = got.result;
    dpf_result *result = &got.result;
    for (int v = 0; v < 3 * got.count; v++) host.forces[v] = round;
    result->force_scale = round + 1;
    result->forces = upload(host.forces, got.count, sizeof(double[3]));
    result->atom_energies = upload(host.atom_energies, got.owned_count, sizeof(double));
    result->atom_virials = upload(host.atom_virials, got.count, sizeof(double[9]));
    dpf_error error;
    ASSERT(succeeded(dpf_evaluate(engine, 0, &frame, result, &error), &error));
    copy(host.forces, result->forces, got.count, sizeof(double[3]));
    copy(host.atom_energies, result->atom_energies, got.owned_count, sizeof(double));
    copy(host.atom_virials, result->atom_virials, got.count, sizeof(double[9]));
    result->forces = host.forces;
    result->atom_energies = host.atom_energies;
    result->atom_virials = host.atom_virials;
    for (int v = 0; v < 3 * got.count; v++) host.forces[v] = (host.forces[v] - round) / (round + 1);
    const outcome expected = reference_outcome(model, atoms);
    ASSERT(agree(&expected, &got));

    shake(atoms, 0.1 * SKIN);
    frame.atoms.positions = upload(atoms->x, atoms->count, sizeof(vector));
    frame.change = DPF_ATOMS_MOVED;
  }
  PASS();
}

TEST engine_with_a_list(const char *name) { return check_engine(name, true); }
TEST engine_with_its_own_candidates(const char *name) { return check_engine(name, false); }

/* One more type in each round, while an atom creeps past half the skin. */
TEST types_appear_among_moved_atoms(bool with_list) {
  test_case loaded = load_case("five-elements");
  sample *atoms = &loaded.atoms;
  dpf_engine *engine = tested_engine(loaded.model);
  dpf_frame frame = frame_of(atoms, with_list ? list_within(atoms, reach_of(loaded.model)) : NULL);
  frame.atoms = upload_atoms(frame.atoms, sizeof(double));
  for (int round = 0; round < 4; round++) {
    for (int i = 0; i < atoms->count; i++) atoms->types[i] = 4 - atoms->owners[i] % (round + 1);
    frame.atoms.types = upload(atoms->types, atoms->count, sizeof(int));
    frame.atoms.positions = upload(atoms->x, atoms->count, sizeof(vector));
    dpf_result result = {
        .forces = upload(zeros(atoms->count, sizeof(vector)), atoms->count, sizeof(vector)),
        .force_scale = 1};
    dpf_error error;
    ASSERT(succeeded(dpf_evaluate(engine, 0, &frame, &result, &error), &error));
    ASSERT(is_near(reference_outcome(loaded.model, atoms).result.energy, result.energy,
                   atoms->owned_count * tolerance_against_reference().energy));
    ASSERT_EQ(round == 3, result.moved_past_half_skin);
    atoms->x[0][1] += 0.2 * SKIN;
    frame.change = DPF_ATOMS_MOVED;
  }
  PASS();
}

/* test_cell.c checks what it gives for host arrays. */
TEST cell_gives_what_it_gives_for_host_arrays(const char *name) {
  test_case loaded = load_case(name);
  const int count = loaded.cell.count;
  dpf_engine *host_engine = tested_engine(loaded.model), *engine = tested_engine(loaded.model);
  dpf_cell host = cell_of(&loaded.cell), device = host;
  device.on_device = true;
  device.types = upload(host.types, count, sizeof(int));
  device.aparam = upload(host.aparam, count * loaded.cell.aparam_count, sizeof(double));
  for (int round = 0; round < 3; round++) {
    outcome expected = new_outcome(count, count), got = new_outcome(count, count);
    dpf_result result = got.result;
    device.positions = upload(host.positions, count, sizeof(vector));
    result.forces = upload(got.result.forces, count, sizeof(double[3]));
    result.atom_energies = upload(got.result.atom_energies, count, sizeof(double));
    result.atom_virials = upload(got.result.atom_virials, count, sizeof(double[9]));
    dpf_error error;
    ASSERT(succeeded(dpf_evaluate_cell(host_engine, 0, &host, &expected.result, &error), &error));
    ASSERT(succeeded(dpf_evaluate_cell(engine, 0, &device, &result, &error), &error));
    copy(got.result.forces, result.forces, count, sizeof(double[3]));
    copy(got.result.atom_energies, result.atom_energies, count, sizeof(double));
    copy(got.result.atom_virials, result.atom_virials, count, sizeof(double[9]));
    got.result.energy = result.energy;
    memcpy(got.result.virial, result.virial, sizeof result.virial);
    ASSERT(agree_within(&expected, &got, tolerance_against_reference(), false));

    shake(&loaded.cell, 0.1 * SKIN);
    host.change = device.change = DPF_ATOMS_MOVED;
  }
  PASS();
}

/* test_formatter.c checks what it gives for host arrays. */
TEST formatter_gives_what_it_gives_for_host_arrays(const char *name) {
  const test_case loaded = load_case(name);
  const sample *atoms = &loaded.atoms;
  const dpf_model_info info = dpf_model_describe(loaded.model);
  const dpf_formatter_options options = {.device = DPF_DEVICE_GPU,
                                         .float32 = tested_precision == DPF_PRECISION_MIXED,
                                         .type_count = info.type_count,
                                         .sel = info.sel,
                                         .rcut = info.rcut,
                                         .rcut_smth = info.rcut_smth};
  dpf_formatter *formatter;
  dpf_error error;
  ASSERT(succeeded(dpf_formatter_create(&options, &formatter, &error), &error));
  own(formatter, release_formatter);
  dpf_atoms given = frame_of(atoms, list_within(atoms, reach_of(loaded.model))).atoms;
  if (options.float32) given.positions = narrowed_positions(atoms);

  size_t slots = 0;
  for (int t = 0; t < info.type_count; t++) slots += (size_t)info.sel[t] * atoms->owned_count;
  const size_t real_size = options.float32 ? sizeof(float) : sizeof(double);
  const size_t sizes[] = {sizeof(dpf_key), 4 * real_size, 12 * real_size};
  void *on_host[3], *on_device[3];
  for (int a = 0; a < 3; a++) {
    on_host[a] = memset(zeros(slots, sizes[a]), 1, slots * sizes[a]);
    on_device[a] = upload(zeros(slots, sizes[a]), slots, sizes[a]);
  }
  const dpf_formatted host_out = {on_host[0], on_host[1], on_host[2]};
  const dpf_formatted device_out = {on_device[0], on_device[1], on_device[2]};
  ASSERT(succeeded(dpf_format(formatter, &given, &host_out, &error), &error));
  given = upload_atoms(given, real_size);
  ASSERT(succeeded(dpf_format(formatter, &given, &device_out, &error), &error));
  for (int a = 0; a < 3; a++) {
    void *got = zeros(slots, sizes[a]);
    copy(got, on_device[a], slots, sizes[a]);
    ASSERT(memcmp(on_host[a], got, slots * sizes[a]) == 0);
  }
  PASS();
}

SUITE(tests) {
  for (int with_list = 0; with_list < 2 && tested_device == DPF_DEVICE_GPU; with_list++)
    RUN_TEST1(types_appear_among_moved_atoms, with_list);
  const char *const names[] = {"water-0", "overflow", "fparam-aparam"};
  for (int n = 0; n < COUNT_OF(names) && tested_device == DPF_DEVICE_GPU; n++) {
    RUN_NAMED(engine_with_a_list, names[n]);
    RUN_TEST1(engine_with_its_own_candidates, names[n]);
    RUN_TEST1(cell_gives_what_it_gives_for_host_arrays, names[n]);
    RUN_TEST1(formatter_gives_what_it_gives_for_host_arrays, names[n]);
  }
  if (tested_device == DPF_DEVICE_GPU)
    RUN_NAMED(cell_gives_what_it_gives_for_host_arrays, "../linear/graph");
}
