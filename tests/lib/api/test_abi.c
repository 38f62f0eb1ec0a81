/* Programs built against dpforce.h 0.3 must run with this library. So these sizes, places and
 * values never change: a new field takes whole words from the front of `reserved`, and is added
 * here. */
#include "model/model.h"
#include "support/cases.h"
#include "support/files.h"

#define PIN(facts) _Static_assert(facts, "this would break programs that are already built")
#define AT(field, offset) (offsetof(T, field) == (offset))

#define T dpf_error
PIN(sizeof(T) == 512 && AT(message, 0));
#undef T
#define T dpf_part_info
PIN(sizeof(T) == 112 && AT(kind, 0) && AT(sel, 8) && AT(shares_sel, 16) && AT(rcut, 24) &&
    AT(rcut_smth, 32) && AT(attention_layers, 40));
#undef T
#define T dpf_long_range
PIN(sizeof(T) == 104 && AT(dipole, 0) && AT(atom_charges, 8) && AT(site_charges, 16) &&
    AT(ewald_beta, 24) && AT(ewald_h, 32));
#undef T
#define T dpf_model_info
PIN(sizeof(T) == 224 && AT(kind, 0) && AT(type_count, 8) && AT(type_names, 16) && AT(sel, 24) &&
    AT(rcut, 32) && AT(rcut_smth, 40) && AT(fparam_count, 48) && AT(aparam_count, 52) &&
    AT(float32, 56) && AT(default_fparam, 64) && AT(part_count, 72) && AT(parts, 80) &&
    AT(jumps_at_cutoff, 88) && AT(default_charge_spin, 96) && AT(takes_charge_spin, 104) &&
    AT(passes_messages, 105) && AT(head, 112) && AT(tensor_size, 120) && AT(sel_type, 128) &&
    AT(long_range, 136));
#undef T
#define T dpf_load_options
PIN(sizeof(T) == 152 && AT(path, 0) && AT(bytes, 8) && AT(size, 16) && AT(head, 24) &&
    AT(allow_long_range, 32));
#undef T
#define T dpf_engine_options
PIN(sizeof(T) == 184 && AT(device, 0) && AT(precision, 4) && AT(gpu_slot, 8) && AT(stream, 16) &&
    AT(type_map, 24) && AT(type_map_size, 32) && AT(stage_times, 40) && AT(threads, 48) &&
    AT(storing_limit, 56));
#undef T
#define T dpf_engine_info
PIN(sizeof(T) == 88 && AT(device, 0) && AT(precision, 4) && AT(hardware, 8) && AT(gpu, 16) &&
    AT(gpu_count, 20) && AT(fp32_to_fp64_ratio, 24) && AT(gpu_uuid, 32));
#undef T
#define T dpf_result
PIN(sizeof(T) == 784 && AT(forces, 0) && AT(force_scale, 8) && AT(atom_energies, 16) &&
    AT(atom_virials, 24) && AT(want_virial, 32) && AT(energy, 40) && AT(virial, 48) &&
    AT(sel_needed, 120) && AT(moved_past_half_skin, 628) && AT(shared_sel_needed, 632) &&
    AT(closest_distance, 640) && AT(closest_centre, 648) && AT(allow_zero_scale, 652) &&
    AT(atom_tensors, 656) && AT(fparam_gradients, 664));
#undef T
#define T dpf_cell
PIN(sizeof(T) == 256 && AT(count, 0) && AT(positions, 8) && AT(types, 16) && AT(vectors, 24) &&
    AT(on_device, 96) && AT(change, 100) && AT(skin, 104) && AT(fparam, 112) && AT(aparam, 120) &&
    AT(charge_spin, 128) && AT(tensor_weights, 136));
#undef T
#define T dpf_frame_batch
PIN(sizeof(T) == 216 && AT(frame_count, 0) && AT(counts, 8) && AT(positions, 16) && AT(types, 24) &&
    AT(vectors, 32) && AT(fparam, 40) && AT(aparam, 48) && AT(charge_spin, 56) && AT(skin, 64) &&
    AT(progress, 72) && AT(context, 80) && AT(model_count, 88));
#undef T
#define T dpf_batch_result
PIN(sizeof(T) == 688 && AT(energies, 0) && AT(forces, 8) && AT(virials, 16) &&
    AT(atom_energies, 24) && AT(atom_virials, 32) && AT(frames_done, 40) && AT(sel_needed, 44) &&
    AT(shared_sel_needed, 552) && AT(has_close_pair, 556));
#undef T
#define T dpf_list
PIN(sizeof(T) == 40 && AT(centre_count, 0) && AT(centres, 8) && AT(row_lengths, 16) &&
    AT(rows, 24) && AT(flag_bits, 32));
#undef T
#define T dpf_atoms
PIN(sizeof(T) == 184 && AT(owned_count, 0) && AT(count, 4) && AT(positions, 8) && AT(types, 16) &&
    AT(ids, 24) && AT(id_size, 32) && AT(list, 40) && AT(on_device, 48));
#undef T
#define T dpf_allocation
PIN(sizeof(T) == 16 && AT(start, 0) && AT(bytes, 8));
#undef T
#define T dpf_frame
PIN(sizeof(T) == 440 && AT(atoms, 0) && AT(change, 184) && AT(skin, 192) && AT(fparam, 200) &&
    AT(aparam, 208) && AT(lockable, 216) && AT(charge_spin, 312) && AT(owners, 320) &&
    AT(exchange, 328) && AT(tensor_weights, 336) && AT(exclusions, 344));
#undef T
#define T dpf_exclusions
PIN(sizeof(T) == 104 && AT(type_pairs, 0) && AT(rule_count, 8) && AT(rules, 16) && AT(groups, 24) &&
    AT(molecules, 32));
#undef T
#define T dpf_group_rule
PIN(sizeof(T) == 12 && AT(first, 0) && AT(second, 4) && AT(molecules, 8));
#undef T
#define T dpf_features
PIN(sizeof(T) == 16 && AT(values, 0) && AT(width, 8) && AT(float32, 12));
#undef T
#define T dpf_exchange
PIN(sizeof(T) == 32 && AT(context, 0) && AT(forward, 8) && AT(reverse, 16) && AT(maximum, 24));
#undef T
#define T dpf_mesh_options
PIN(sizeof(T) == 88 && AT(gpu_slot, 0) && AT(size, 4) && AT(order, 16));
#undef T
#define T dpf_charges
PIN(sizeof(T) == 200 && AT(count, 0) && AT(positions, 8) && AT(charges, 16) && AT(origin, 24) &&
    AT(vectors, 48) && AT(beta, 120) && AT(coulomb_constant, 128));
#undef T
#define T dpf_mesh_result
PIN(sizeof(T) == 152 && AT(forces, 0) && AT(energy, 8) && AT(virial, 16));
#undef T
#define T dpf_formatter_options
PIN(sizeof(T) == 112 && AT(device, 0) && AT(gpu_slot, 4) && AT(stream, 8) && AT(float32, 16) &&
    AT(type_count, 20) && AT(sel, 24) && AT(rcut, 32) && AT(rcut_smth, 40));
#undef T
#define T dpf_formatted
PIN(sizeof(T) == 24 && AT(keys, 0) && AT(environment, 8) && AT(derivative, 16));
#undef T
#define T dpf_stage_times
PIN(sizeof(T) == 392 && AT(count, 0) && AT(names, 8) && AT(seconds, 200));
#undef T

PIN(DPF_ERROR_ARGUMENT == 1 && DPF_ERROR_FILE == 2 && DPF_ERROR_UNSUPPORTED == 3 &&
    DPF_ERROR_MEMORY == 4 && DPF_ERROR_DEVICE == 5 && DPF_ERROR_NUMERIC == 6 &&
    DPF_ERROR_OTHER_RANK == 7 && DPF_ERROR_INTERRUPTED == 8);
PIN(DPF_DEVICE_CPU == 1 && DPF_DEVICE_GPU == 2 && DPF_DEVICE_REFERENCE == 3);
PIN(DPF_PRECISION_DOUBLE == 1 && DPF_PRECISION_MIXED == 2);
PIN(DPF_ATOMS_MOVED == 1 && DPF_ATOMS_SAME == 2);

/* Checks a call whose struct has a field from a later version, at either end of its room. */
#define ASSERT_REFUSED(type, given, call)                                                          \
  for (int end = 0; end < 2; end++) {                                                              \
    uint64_t *word = &(given).reserved[end * (COUNT_OF((given).reserved) - 1)];                    \
    *word = 1;                                                                                     \
    ASSERT(failed_with(DPF_ERROR_ARGUMENT, "the " #type " did not start as zeros", call, &error)); \
    *word = 0;                                                                                     \
  }

TEST unknown_options_are_refused(void) {
  const dpf_model *model = load_case("water-0").model;
  dpf_load_options loading = {.path = model->name};
  dpf_engine_options options = tested_options();
  dpf_formatter_options formatting = {
      .device = DPF_DEVICE_CPU, .type_count = 1, .sel = (int[]){1}, .rcut = 6};
  dpf_model *loaded;
  dpf_engine *engine;
  dpf_formatter *formatter;
  dpf_error error;
  ASSERT_REFUSED(dpf_load_options, loading, dpf_model_load_with(&loading, &loaded, &error))
  ASSERT_REFUSED(dpf_engine_options, options,
                 dpf_engine_create(&model, 1, &options, &engine, &error))
  ASSERT_REFUSED(dpf_formatter_options, formatting,
                 dpf_formatter_create(&formatting, &formatter, &error))
  PASS();
}

TEST unknown_fields_of_a_call_are_refused(void) {
  const test_case loaded = load_case("water-0");
  dpf_engine *engine = tested_engine(loaded.model);
  dpf_frame frame = frame_of(&loaded.atoms, NULL);
  dpf_cell cell = cell_of(&loaded.cell);
  dpf_result result = evaluate_model(engine, 0, &frame).result;
  dpf_error error;
  ASSERT_REFUSED(dpf_atoms, frame.atoms, dpf_evaluate(engine, 0, &frame, &result, &error))
  ASSERT_REFUSED(dpf_frame, frame, dpf_evaluate(engine, 0, &frame, &result, &error))
  ASSERT_REFUSED(dpf_result, result, dpf_evaluate(engine, 0, &frame, &result, &error))
  ASSERT_REFUSED(dpf_cell, cell, dpf_evaluate_cell(engine, 0, &cell, &result, &error))
  dpf_frame_batch batch = {0};
  dpf_batch_result results = {0};
  ASSERT_REFUSED(dpf_frame_batch, batch, dpf_evaluate_batch(engine, &batch, &results, &error))
  ASSERT_REFUSED(dpf_batch_result, results, dpf_evaluate_batch(engine, &batch, &results, &error))
  PASS();
}

TEST load_options_take_a_path_or_bytes(void) {
  const char *path = FIXTURES "models/five-elements.pb";
  const file whole = read_model_file("five-elements.pb");
  const dpf_load_options ways[] = {{.path = path},
                                   {.path = "given", .bytes = whole.bytes, .size = whole.size}};
  dpf_model *model;
  dpf_error error;
  for (int w = 0; w < COUNT_OF(ways); w++) {
    ASSERT(succeeded(dpf_model_load_with(&ways[w], &model, &error), &error));
    const int type_count = dpf_model_describe(model).type_count;
    dpf_model_free(model);
    ASSERT_EQ(5, type_count);
  }
  const dpf_load_options cut = {.path = "given", .bytes = whole.bytes, .size = whole.size / 2};
  ASSERT(failed_with(DPF_ERROR_FILE, "given: ", dpf_model_load_with(&cut, &model, &error), &error));
  ASSERT(failed_with(DPF_ERROR_ARGUMENT, "null",
                     dpf_model_load_with(&(dpf_load_options){0}, &model, &error), &error));
  PASS();
}

SUITE(tests) {
  RUN_TEST(unknown_options_are_refused);
  RUN_TEST(unknown_fields_of_a_call_are_refused);
  RUN_TEST(load_options_take_a_path_or_bytes);
}
