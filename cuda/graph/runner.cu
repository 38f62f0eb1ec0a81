#include <algorithm>

#include "graph/branches.cuh"
#include "graph/edge_finder.cuh"
#include "graph/forces.cuh"
#include "graph/ranks.h"
#include "graph/runner.cuh"

namespace dpf::graph {
namespace {

// With few atoms, memory is cheap and single kernels leave the card half idle.
constexpr int kFewAtoms = 2000, kOverlappingOps = 24;
// A chunk must fill the card, and a CUDA graph has nodes for each.
constexpr int kLeastChunkAtoms = 4096, kMostChunks = 64;

__global__ void count_chunks(const int *counts, int chunk_atoms, int *chunk_counts) {
  await_earlier_kernels();
  const int left = counts[DPF_OWNED] - static_cast<int>(threadIdx.x) * chunk_atoms;
  chunk_counts[threadIdx.x] = max(min(left, chunk_atoms), 0);
}

// Ops may then read the counts and maps before they wait.
__global__ void separate_from_ops() { await_earlier_kernels(); }

__global__ void report_to_host(const Step *step, Report *to_host) {
  await_earlier_kernels();
  send_report(*step->tallies, to_host);
}

bool is_exchange(const dpf_op &op) {
  return op.kind == DPF_EXCHANGE || op.kind == DPF_EXCHANGE_BACKWARD;
}

const char *stage_name(const dpf_op &op) {
  const bool on_angles = op.rows >= DPF_ANGLES;
  switch (op.kind) {
    case DPF_LINEAR_LAYER:
      return on_angles              ? "layers on angles"
             : op.rows >= DPF_EDGES ? "layers on edges"
                                    : "layers on atoms";
    case DPF_PRODUCT:
      return op.map == DPF_TO_SOURCE ? "sums by source" : "products";
    case DPF_DOT:
      return "dot products";
    case DPF_SYMMETRIZE:
      return "symmetrizing";
    case DPF_SYMMETRIZE_BACKWARD:
      return "symmetrizing, back";
    case DPF_MESSAGE:
      return on_angles ? "angles' messages" : "edges' messages";
    case DPF_MESSAGE_BACKWARD:
      return on_angles ? "angles' messages, back" : "edges' messages, back";
    case DPF_ATTENTION:
      return "attention";
    case DPF_ATTENTION_BACKWARD:
      return "attention, back";
    case DPF_EMBEDDING:
    case DPF_EMBEDDING_BACKWARD:
      return "embedding";
    case DPF_THREE_BODY:
    case DPF_THREE_BODY_BACKWARD:
      return "three-body block";
    case DPF_BILINEAR:
      if (op.constants[DPF_GRID_OF_X]) return "grid products";
      return op.rows < DPF_EDGES      ? "blocks on atoms"
             : op.map == DPF_SAME_ROW ? "blocks on edges"
                                      : "blocks by center";
    case DPF_RADIAL_SUM:
    case DPF_RADIAL_SUM_BACKWARD:
      return "radial sums";
    case DPF_CONVOLUTION:
      return "convolution";
    case DPF_CONVOLUTION_BACKWARD:
      return "convolution, back";
    case DPF_TURNED_SCALARS:
    case DPF_TURNED_SCALARS_BACKWARD:
      return "streams' competition";
    case DPF_FUNCTION:
    case DPF_SOFTMAX:
    case DPF_SOFTMAX_BACKWARD:
      return "functions";
    case DPF_LAYER_NORM:
    case DPF_LAYER_NORM_BACKWARD:
      return "layer norms";
    default:
      return is_exchange(op) ? "exchanges" : "geometry and types";
  }
}

}  // namespace

// One model in one precision.
struct Runner::Prepared {
  bool mixed = false;
  dpf_program program = {};
  dpf_layout layout = {};
  std::unique_ptr<Kernels> kernels;
  std::unique_ptr<EdgeFinder> edges;
  Buffer<double> output_weights, output_biases;
  dpf_binding binding = {};
  bool has_capacity = false;
  std::vector<int> phase_starts;  // each but the first is an exchange; then the count of ops
  std::vector<Graph> graphs;      // by phase

  ~Prepared() {
    dpf_layout_free(&layout);
    dpf_program_free(&program);
  }
  size_t real_size() const { return mixed ? sizeof(float) : sizeof(double); }

  template <typename real>
  Ending<real> ending(const Atoms &atoms) const {
    const dpf_sequence &sequence = *layout.sequence;
    return {atoms.device_step(),
            atoms.sites(),
            edges->counts(),
            edges->sets()[0],
            static_cast<const real *>(dpf_address_of(&binding, sequence.gradient)),
            static_cast<const real *>(dpf_address_of(&binding, sequence.fparam_gradient)),
            static_cast<const real *>(dpf_address_of(&binding, sequence.features)),
            sequence.shapes[sequence.features].width,
            output_weights.get(),
            output_biases.get(),
            binding.program->halves_virials};
  }
};

Runner::Runner(const dpf_setup &setup, const Device &device, Atoms &atoms, StageClock &clock)
    : setup_(setup), device_(device), atoms_(atoms), clock_(clock) {}

Runner::~Runner() = default;

void Runner::forget_graphs() {
  for (auto &[key, prepared] : programs_)
    if (prepared) prepared->graphs.clear();
}

Runner::Prepared &Runner::prepare(int model, bool mixed, bool exchanges) {
  std::unique_ptr<Prepared> &kept = programs_[{model, mixed}];
  if (kept && kept->program.options.exchanges == exchanges) return *kept;
  kept.reset();
  auto fresh = std::make_unique<Prepared>();
  const dpf_program &program = fresh->program;
  fresh->mixed = mixed;
  const dpf_program_options options = {exchanges, true, mixed,
                                       mixed ? device_.properties.sharedMemPerBlockOptin : 0};
  throw_unless_ok([&](dpf_error *error) {
    return dpf_program_build(setup_.models[model], &setup_.active_types, options, &fresh->program,
                             error);
  });
  fresh->kernels = (mixed ? make_kernels<float> : make_kernels<double>)(device_, program);
  fresh->edges = std::make_unique<EdgeFinder>(device_, atoms_, *setup_.models[model], program);
  const size_t active_count = program.active_count,
               width = program.storing.shapes[program.storing.features].width;
  fresh->output_weights.upload(program.output_weights, active_count * width, device_.stream());
  fresh->output_biases.upload(program.output_biases, active_count, device_.stream());
  fresh->binding = {
      setup_.models[model], &program, &fresh->layout, nullptr, fresh->kernels->constants(),
      fresh->edges->sets(), {}};
  kept = std::move(fresh);
  return *kept;
}

// By default, storing may take half of what is free: other ranks and models need room too.
void Runner::ensure_capacity(Prepared &prepared) {
  prepared.graphs.clear();
  prepared.edges->reserve();
  size_t free, total;
  check(cudaMemGetInfo(&free, &total), "asking for its free memory");
  const size_t held = workspace_.capacity();
  const size_t limit =
      setup_.storing_limit ? setup_.storing_limit : std::max(held, (free + held) / 2);
  const int atoms = atoms_.owned_capacity();
  const int chunk_atoms =
      std::min(std::max(divide_up(atoms, kMostChunks), kLeastChunkAtoms), atoms);
  const dpf_layout_options options = {
      prepared.edges->capacities().rows, prepared.real_size(), limit,
      atoms < kFewAtoms ? kOverlappingOps * kFewAtoms / atoms : 0, chunk_atoms};
  throw_unless_ok([&](dpf_error *error) {
    return dpf_plan_layout(&prepared.program, options, &prepared.layout, error);
  });
  if (prepared.layout.bytes > held) {
    for (auto &[key, other] : programs_)
      if (other) other->has_capacity = false;
    workspace_ = {};
  }
  workspace_.reserve(prepared.layout.bytes);

  const dpf_sequence &sequence = *prepared.layout.sequence;
  size_t widest = 0;
  prepared.phase_starts = {0};
  for (int o = 0; o < sequence.op_count; o++) {
    if (!is_exchange(sequence.ops[o])) continue;
    prepared.phase_starts.push_back(o);
    widest = std::max<size_t>(widest, sequence.shapes[sequence.ops[o].out[0]].width);
  }
  prepared.phase_starts.push_back(sequence.op_count);
  features_.reserve(widest * prepared.real_size() * atoms_.capacity());
  if (summed_.reserve(widest * prepared.real_size() * atoms_.owned_capacity())) forget_graphs();
  prepared.has_capacity = true;
}

void Runner::enqueue_op(const Prepared &prepared, int index, int chunk, cudaStream_t stream) const {
  const dpf_op &op = prepared.layout.sequence->ops[index];
  dpf_bound_op bound = dpf_bind_op(&prepared.binding, &op);
  if (op.kind == DPF_EXCHANGE_BACKWARD) dpf_bind_as_copy(&bound, summed_.get());
  Capacities capacities = prepared.edges->capacities();
  if (const int atoms = op.rows == DPF_OWNED ? prepared.layout.chunk_atoms : 0) {
    dpf_narrow_to_chunk(&bound, &prepared.layout, chunk * atoms, chunk_counts_.get() + chunk);
    capacities.rows[DPF_OWNED] = atoms;
  }
  if (op.kind != DPF_EXCHANGE) prepared.kernels->enqueue(index, bound, capacities, stream);
  clock_.mark(stage_name(op), stream);
}

void Runner::enqueue_phase(const Prepared &prepared, size_t phase) const {
  const cudaStream_t stream = device_.stream();
  const dpf_sequence &sequence = *prepared.layout.sequence;
  const int chunk_atoms = prepared.layout.chunk_atoms;
  if (phase == 0) {
    prepared.edges->enqueue(owners_in_use_, stream);
    if (chunk_atoms)
      launch(count_chunks, 1, kMostChunks, stream, prepared.edges->counts(), chunk_atoms,
             chunk_counts_.get());
    launch(separate_from_ops, 1, 1, stream);
    clock_.mark("edges and angles", stream);
  }
  Branches branches(stream, prepared.layout);
  for (int first = prepared.phase_starts[phase], end; first < prepared.phase_starts[phase + 1];
       first = end) {
    end = dpf_end_of_run(&sequence, first);
    const bool in_chunks = chunk_atoms && sequence.ops[first].rows == DPF_OWNED;
    for (int chunk = 0; chunk < (in_chunks ? divide_up(atoms_.owned_capacity(), chunk_atoms) : 1);
         chunk++)
      for (int o = first; o < end; o++) {
        const auto enqueue = [&](cudaStream_t branch) { enqueue_op(prepared, o, chunk, branch); };
        if (clock_.running() || chunk_atoms) enqueue(stream);
        else branches.add(sequence.ops[o], enqueue);
      }
  }
  if (phase == 0)
    launch(report_to_host, 1, kReportThreads, stream, atoms_.device_step(), atoms_.host_report());
  branches.join();
  if (prepared.mixed && phase + 2 == prepared.phase_starts.size())
    launch(find_overflow, divide_up(atoms_.owned_capacity(), kRowsPerBlock), kRowsPerBlock * kWarp,
           stream, prepared.ending<float>(atoms_), overflowed_.get());
}

void Runner::run_phase(Prepared &prepared, size_t phase) {
  if (clock_.running()) return enqueue_phase(prepared, phase);
  prepared.graphs.resize(prepared.phase_starts.size());
  Graph &graph = prepared.graphs[phase];
  if (!graph)
    graph = capture(device_, atoms_.owned_capacity() < kFewAtoms,
                    [&] { enqueue_phase(prepared, phase); });
  check(cudaGraphLaunch(graph.get(), device_.stream()), "launching a graph");
}

void Runner::exchange(const Prepared &prepared, const dpf_op &op, const dpf_frame &frame) {
  const dpf_bound_op bound = dpf_bind_op(&prepared.binding, &op);
  const dpf_features features = {features_.get(), bound.out[0].width, prepared.mixed};
  const size_t row_bytes = features.width * prepared.real_size();
  const size_t owned_bytes = row_bytes * frame.atoms.owned_count,
               all_bytes = row_bytes * frame.atoms.count;
  const auto copy = [&](void *to, const void *from, size_t bytes) {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, device_.stream()),
          "copying features");
  };
  const bool forward = op.kind == DPF_EXCHANGE;
  if (forward) copy(bound.out[0].data, bound.in[DPF_X].data, owned_bytes);
  copy(features.values, bound.in[forward ? DPF_X : DPF_GRADIENT].data,
       forward ? owned_bytes : all_bytes);
  device_.synchronise();
  throw_unless_ok([&](dpf_error *error) { return dpf_all_go_on(frame.exchange, error); });
  (forward ? frame.exchange->forward : frame.exchange->reverse)(frame.exchange->context, &features);
  if (forward)
    copy(static_cast<char *>(bound.out[0].data) + owned_bytes, features_.get() + owned_bytes,
         all_bytes - owned_bytes);
  else copy(summed_.get(), features.values, owned_bytes);
}

// Only the first phase can find too little room, so a rank retries before it meets the others.
void Runner::run_pass(Prepared &prepared, const dpf_frame &frame, const Surroundings &around) {
  for (;;) {
    if (!prepared.has_capacity || !prepared.edges->fits_atoms()) {
      prepared.has_capacity = false;
      ensure_capacity(prepared);
    }
    prepared.binding.workspace = workspace_.get();
    prepared.binding.frame = {prepared.edges->counts(), atoms_.sites(), around.fparam,
                              around.aparam, charge_spin_.get()};
    overflowed_[0] = 0;
    around.enqueue_atoms();
    run_phase(prepared, 0);
    device_.synchronise();
    if (atoms_.report().sound()) break;
    atoms_.throw_any_fault(frame.atoms);
    prepared.has_capacity = false;
    around.grow_candidates(atoms_.report());
    prepared.edges->grow(atoms_.report());
  }
  for (size_t phase = 1; phase + 1 < prepared.phase_starts.size(); phase++) {
    exchange(prepared, prepared.layout.sequence->ops[prepared.phase_starts[phase]], frame);
    run_phase(prepared, phase);
  }
  device_.synchronise();
  last_ = &prepared;
}

void Runner::stage(const dpf_model &model, const dpf_frame &frame) {
  overflowed_.reserve(1);
  chunk_counts_.reserve(kMostChunks);
  charge_spin_.reserve(2);
  if (model.message_passing->takes_charge_spin)
    charge_spin_.upload(frame.charge_spin, 2, device_.stream());
  const bool uses_owners = frame.owners && !frame.exchange;
  if (uses_owners && !has_owners_) {
    owners_.reserve(atoms_.capacity());
    owners_.upload(frame.owners, frame.atoms.count, device_.stream());
    has_owners_ = true;
  }
  const int *owners = uses_owners ? owners_.get() : nullptr;
  if (std::exchange(owners_in_use_, owners) != owners) forget_graphs();
}

void Runner::run(int model, const dpf_frame &frame, const Surroundings &around) {
  stage(*setup_.models[model], frame);
  dpf_vote vote = DPF_REDO_IN_DOUBLE;
  if (setup_.precisions[model] == DPF_PRECISION_MIXED) {
    run_pass(prepare(model, true, frame.exchange), frame, around);
    if (!overflowed_[0]) vote = DPF_GO_ON;
    throw_unless_ok([&](dpf_error *error) { return dpf_cast_vote(frame.exchange, &vote, error); });
  }
  if (vote == DPF_REDO_IN_DOUBLE) run_pass(prepare(model, false, frame.exchange), frame, around);
}

void Runner::enqueue_tally(const Sums &sums) const {
  const int blocks = divide_up(atoms_.owned_capacity(), kRowsPerBlock),
            threads = kRowsPerBlock * kWarp;
  if (last_->mixed)
    launch(tally_edges<float>, blocks, threads, device_.stream(), last_->ending<float>(atoms_),
           sums);
  else
    launch(tally_edges<double>, blocks, threads, device_.stream(), last_->ending<double>(atoms_),
           sums);
}

}  // namespace dpf::graph
