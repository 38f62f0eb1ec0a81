// The GPU back end: plans a call, runs it as one graph, and runs it again if something was too
// small.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <map>
#include <tuple>

#include "formulas/fp64_fallback.h"
#include "frame/exclusions.cuh"
#include "frame/joined_candidates.cuh"
#include "frame/results.cuh"
#include "graph/runner.cuh"
#include "local/fallback_rows.cuh"
#include "local/pipeline.cuh"

namespace dpf {
namespace {

// Chunks alternate between streams, each with a workspace, so that one's last blocks overlap
// the next one's first.
constexpr int kStreams = 2;
constexpr size_t kWorkspaceBytes = size_t{1} << 30;
constexpr int kMostChunksInGraph = 32;  // past that, launches hide behind the kernels anyway
constexpr long kCallsBetweenShrinks = 20000;
constexpr int kCallsWithDryRuns = 50;  // after the last that handed a center over
constexpr int kMostTileRows = 128;

// What is done about centers that fp64_fallback.h hands over to double.
enum class FallbackMode { kNone, kSomeInDouble, kAllInDouble };

enum class Search { kNone, kInColumns, kInJoinedFrames };  // for candidates

// What a call's kernels do. Each variant has its own graph.
struct Variant {
  int model;
  FallbackMode fallback_mode;
  Search search;
  bool drop_excluded, group_centers;
  Virial virial;
  bool weights_tensors = false;

  auto key() const {
    return std::tie(model, fallback_mode, search, drop_excluded, group_centers, virial,
                    weights_tensors);
  }
  bool operator<(const Variant &other) const { return key() < other.key(); }
};

struct Fallback {
  int fp64_pipeline = 0;  // the pipeline in double, once it has been needed
  dpf_fp64_streak streak = {};
  int dry_runs_left = 0;
};

class Backend : public dpf_backend {
 public:
  explicit Backend(const dpf_setup &setup)
      : dpf_backend{},
        setup_(setup),
        device_(setup.gpu_slot, setup.stream),
        atoms_(device_,
               {setup.active_types.active_of_caller_type,
                setup.active_types.active_of_caller_type + setup.active_types.map_size},
               false, false),
        centers_by_type_(atoms_, setup.active_types.active_count),
        joined_candidates_(atoms_),
        fallback_rows_(atoms_, centers_by_type_, setup.active_types.active_count),
        exclusions_(atoms_, setup.active_types.map_size),
        results_(atoms_),
        clock_(setup.stage_times),
        message_passing_(setup, device_, atoms_, clock_) {
    evaluate = [](dpf_backend *self, int model, const dpf_frame *frame, dpf_result *result,
                  dpf_error *error) {
      return guarded(error, [&] { static_cast<Backend *>(self)->run(model, *frame, *result); });
    };
    unlock_arrays = [](dpf_backend *self) { static_cast<Backend *>(self)->pinned_.release(); };
    destroy = [](dpf_backend *self) { delete static_cast<Backend *>(self); };
    std::snprintf(hardware, sizeof hardware, "GPU %d, %.100s", device_.index,
                  device_.properties.name);
    gpu = device_.index;
    gpu_count = device_.count;
    std::memcpy(gpu_uuid, device_.properties.uuid.bytes, sizeof gpu_uuid);
    check(cudaDeviceGetAttribute(&fp32_to_fp64_ratio, cudaDevAttrSingleToDoublePrecisionPerfRatio,
                                 device_.index),
          "telling its rate in FP64");
    for (int m = 0; m < setup.model_count; m++) {
      const auto make =
          setup.precisions[m] == DPF_PRECISION_MIXED ? make_pipeline<float> : make_pipeline<double>;
      const bool local = !setup.models[m]->message_passing;
      pipelines_.push_back(local ? make(device_, *setup.models[m], setup.active_types) : nullptr);
      has_local_model_ |= local;
    }
    fallbacks_.resize(setup.model_count);
  }

 private:
  void run(int model, const dpf_frame &frame, dpf_result &result) {
    device_.enter(frame.atoms.on_device);
    const Variant variant = stage(model, frame, result);
    const Report report =
        pipelines_[model] ? run_local(variant, frame) : pass_messages(variant, frame);
    results_.deliver(frame, result);
    read(report, result);
  }

  Report pass_messages(const Variant &variant, const dpf_frame &frame) {
    const auto begin_attempt = [&] {
      use_own_candidates(frame);
      atoms_.begin_attempt();
      enqueue_atoms(variant);
    };
    message_passing_.run(variant.model, frame,
                         {begin_attempt, [&](const Report &report) { grow(variant, report); },
                          fparam_.get(), aparam_.get()});
    Report report = atoms_.report();
    for (double &fixed_per_unit = atoms_.step().fixed_per_unit;; fixed_per_unit /= 16) {
      if (fixed_per_unit < kUsualFixedPerUnit) begin_attempt();
      message_passing_.enqueue_tally(sums_for(variant));
      results_.enqueue(device_.stream());
      clock_.mark("forces out", device_.stream());
      device_.synchronise();
      clock_.collect();
      if (atoms_.report().sound()) break;
      if (!can_coarsen()) atoms_.throw_any_fault(frame.atoms);
    }
    std::copy_n(atoms_.report().totals, kTotalCount, report.totals);
    return report;
  }

  Report run_local(Variant variant, const dpf_frame &frame) {
    const int model = variant.model;
    Fallback &fallback = fallbacks_[model];
    const bool skips_mixed = dpf_skips_mixed_pass(&fallback.streak);
    if (skips_mixed) variant.fallback_mode = FallbackMode::kAllInDouble;
    else if (fallback.dry_runs_left > 0) variant.fallback_mode = FallbackMode::kSomeInDouble;
    for (attempt(variant, frame); !atoms_.report().sound(); attempt(variant, frame)) {
      const Report &report = atoms_.report();
      const bool mixed = setup_.precisions[model] == DPF_PRECISION_MIXED &&
                         variant.fallback_mode != FallbackMode::kAllInDouble;
      if (report.fault_kind() != DPF_FAULT_FORCE || !(mixed || can_coarsen()))
        atoms_.throw_any_fault(frame.atoms);
      if (report.retry) grow(variant, report);
      else if (mixed) variant.fallback_mode = next_fallback_mode(variant);
      else atoms_.step().fixed_per_unit /= 16;
    }
    if (!skips_mixed)
      dpf_note_mixed_pass(&fallback.streak, variant.fallback_mode == FallbackMode::kAllInDouble);
    fallback.dry_runs_left = atoms_.report().most_fallbacks > 0
                                 ? kCallsWithDryRuns
                                 : std::max(fallback.dry_runs_left - 1, 0);
    return atoms_.report();
  }

  bool joins_frames() const { return setup_.joined.frame_count > 1; }

  // One frame's huge forces must not cost the others their digits: the engine takes it alone.
  bool can_coarsen() const {
    return !joins_frames() && atoms_.step().fixed_per_unit > kLeastFixedPerUnit;
  }

  void grow(const Variant &variant, const Report &report) {
    planned_ = false;
    fallback_rows_.ensure_capacity(report.most_fallbacks);
    if (joins_frames()) joined_candidates_.ensure_capacity(report.longest_candidates);
    else centers_by_type_.ensure_candidate_capacity(report.longest_candidates);
    if (variant.fallback_mode != FallbackMode::kAllInDouble && pipelines_[variant.model])
      pipelines_[variant.model]->grow(report);
    if (variant.fallback_mode != FallbackMode::kNone)
      pipelines_[fallbacks_[variant.model].fp64_pipeline]->grow(report);
    for (auto &[other, graph] : graphs_)
      if (other.model == variant.model || other.fallback_mode == FallbackMode::kSomeInDouble ||
          report.longest_candidates > 0)
        graph.reset();
    plan();
  }

  // In a small system a second pass costs more than doing it all in double.
  FallbackMode next_fallback_mode(const Variant &variant) {
    Fallback &fallback = fallbacks_[variant.model];
    if (fallback.fp64_pipeline == 0) {
      planned_ = false;
      pipelines_.push_back(
          make_pipeline<double>(device_, *setup_.models[variant.model], setup_.active_types));
      fallback.fp64_pipeline = static_cast<int>(pipelines_.size()) - 1;
      plan();
    }
    const bool only_some =
        variant.fallback_mode == FallbackMode::kNone && tile_rows_ == kMostTileRows;
    return only_some ? FallbackMode::kSomeInDouble : FallbackMode::kAllInDouble;
  }

  Variant stage(int model, const dpf_frame &frame, const dpf_result &result) {
    bool replan = !planned_;
    planned_ = false;
    const bool new_atoms = frame.change == DPF_ATOMS_NEW;
    if (new_atoms) {
      replan |= own_candidates_ != !frame.atoms.list;
      own_candidates_ = !frame.atoms.list;
      replan |= joins_frames() && !std::exchange(has_joined_frames_, true);
      message_passing_.forget_owners();
    }
    pinned_.offer(frame.lockable);
    replan |= atoms_.stage(frame.atoms, frame.change, pinned_);
    replan |= results_.stage(*setup_.models[model], frame, result, pinned_, device_.stream());
    replan |= stage_parameters(*setup_.models[model], frame);
    // One close collision would otherwise slow the rest of a run.
    if (++calls_ % kCallsBetweenShrinks == 0) {
      for (const auto &pipeline : pipelines_)
        if (pipeline) pipeline->shrink();
      replan = true;
    }
    if (replan) {
      graphs_.clear();
      message_passing_.forget_graphs();
      plan();
    }
    planned_ = true;
    const bool drop_excluded = new_atoms && frame.exclusions;
    if (drop_excluded) exclusions_.stage(frame, device_.stream());
    Step &step = atoms_.step();
    step.joined = setup_.joined;
    step.reach = setup_.rcut + frame.skin;
    step.half_skin = frame.skin / 2;
    const Virial virial = result.atom_virials  ? Virial::kPerAtom
                          : result.want_virial ? Virial::kTotal
                                               : Virial::kNone;
    const Search search = !new_atoms || !own_candidates_ ? Search::kNone
                          : joins_frames()               ? Search::kInJoinedFrames
                                                         : Search::kInColumns;
    return {model,
            FallbackMode::kNone,
            search,
            drop_excluded,
            step.types && has_local_model_,
            virial,
            frame.tensor_weights != nullptr};
  }

  bool stage_parameters(const dpf_model &model, const dpf_frame &frame) {
    const size_t aparam_count = model.aparam_count;
    const size_t weight_count = frame.tensor_weights ? dpf_tensor_size(model.tensor.form) : 0;
    bool moved = aparam_.reserve(aparam_count * atoms_.owned_capacity());
    moved |= tensor_weights_.reserve(weight_count * atoms_.owned_capacity());
    tensor_weights_.upload(frame.tensor_weights, weight_count * frame.atoms.owned_count,
                           device_.stream());
    aparam_.upload(frame.aparam, aparam_count * frame.atoms.owned_count, device_.stream());
    return fparam_.upload(frame.fparam, model.fparam_count, device_.stream()) || moved;
  }

  // Sizes rows, chunks and workspaces for the present capacities. Rows are padded by the atoms'
  // capacity alone, so they need grouping again only with new atoms.
  void plan() {
    const int sms = device_.properties.multiProcessorCount, owned = atoms_.owned_capacity();
    tile_rows_ = owned < 4 * sms ? 16 : owned < 32 * sms ? 64 : kMostTileRows;
    centers_by_type_.reserve(tile_rows_, own_candidates_);
    if (has_joined_frames_) joined_candidates_.reserve();
    if (pipelines_.size() > fallbacks_.size()) fallback_rows_.reserve();
    const int row_count = centers_by_type_.row_count();
    size_t workspace_bytes = 0;
    int most_chunks = 1;
    chunk_rows_.resize(pipelines_.size());
    for (size_t m = 0; m < pipelines_.size(); m++) {
      if (!pipelines_[m]) continue;
      pipelines_[m]->expect(tile_rows_);
      chunk_rows_[m] = rows_in_chunk(*pipelines_[m], row_count);
      most_chunks = std::max(most_chunks, divide_up(row_count, chunk_rows_[m]));
      workspace_bytes = std::max(workspace_bytes, pipelines_[m]->workspace_bytes(chunk_rows_[m]));
    }
    for (int s = 0; s < std::min(kStreams, most_chunks); s++)
      if (workspaces_[s].reserve(workspace_bytes)) graphs_.clear();
    use_graphs_ = most_chunks <= kMostChunksInGraph && !clock_.running();
    planned_ = true;
  }

  // Whole waves of thread blocks, if a wave fits in a workspace and every stream gets rows.
  int rows_in_chunk(const Pipeline &pipeline, int row_count) const {
    const size_t wave = 128 * device_.properties.multiProcessorCount;
    const size_t tiles =
        std::max<size_t>(kWorkspaceBytes / pipeline.workspace_bytes(tile_rows_), 1);
    const size_t rows = std::min(tiles * tile_rows_, 2 * wave);
    const int stream_count = row_count < static_cast<int>(wave / 16) ? 1 : kStreams;
    return std::min<size_t>(rows < wave ? rows : rows - rows % wave,
                            round_up(divide_up(row_count, stream_count), tile_rows_));
  }

  void use_own_candidates(const dpf_frame &frame) {
    if (joins_frames()) atoms_.step().list = joined_candidates_.list(frame.atoms.owned_count);
    else if (own_candidates_)
      atoms_.step().list = centers_by_type_.candidate_list(frame.atoms.owned_count);
  }

  void attempt(const Variant &variant, const dpf_frame &frame) {
    use_own_candidates(frame);
    pipelines_[variant.model]->condition(frame.charge_spin);
    if (variant.fallback_mode != FallbackMode::kNone)
      pipelines_[fallbacks_[variant.model].fp64_pipeline]->condition(frame.charge_spin);
    Graph &graph = graphs_[variant];
    if (use_graphs_ && !graph)
      graph = capture(device_, tile_rows_ < kMostTileRows, [&] { enqueue(variant); });
    atoms_.begin_attempt();
    if (graph) check(cudaGraphLaunch(graph.get(), device_.stream()), "launching a graph");
    else enqueue(variant);
    device_.synchronise();
    clock_.collect();
  }

  void enqueue_atoms(const Variant &variant) {
    const cudaStream_t stream = device_.stream();
    clock_.mark(nullptr, stream);
    atoms_.enqueue_load(stream);
    clock_.mark("positions in", stream);
    if (variant.search == Search::kInColumns) centers_by_type_.enqueue_candidates(stream);
    if (variant.search == Search::kInJoinedFrames) joined_candidates_.enqueue(stream);
    if (variant.drop_excluded) exclusions_.enqueue(stream);
    if (variant.group_centers) centers_by_type_.enqueue_rows(stream);
    clock_.mark("candidates and rows", stream);
  }

  Sums sums_for(const Variant &variant) const {
    Sums sums = results_.sums();
    if (variant.virial != Virial::kPerAtom) sums.atom_virials = nullptr;
    return sums;
  }

  void enqueue(const Variant &variant) {
    const cudaStream_t stream = device_.stream();
    enqueue_atoms(variant);
    const Sums sums = sums_for(variant);
    Chunk all = {centers_by_type_.rows(),
                 centers_by_type_.row_count(),
                 tile_rows_,
                 1,
                 atoms_.device_step(),
                 atoms_.sites(),
                 fparam_.get(),
                 aparam_.get(),
                 sums,
                 variant.virial,
                 nullptr,
                 stream,
                 &clock_,
                 variant.weights_tensors ? tensor_weights_.get() : nullptr};
    const int fp64_pipeline = fallbacks_[variant.model].fp64_pipeline;
    if (variant.fallback_mode == FallbackMode::kSomeInDouble) {
      fallback_rows_.enqueue_clearing(stream);
      all.sums.marks = fallback_rows_.marks();
    }
    enqueue_chunks(
        variant.fallback_mode == FallbackMode::kAllInDouble ? fp64_pipeline : variant.model, all,
        kStreams);
    if (variant.fallback_mode == FallbackMode::kSomeInDouble) {
      fallback_rows_.enqueue_rows(stream);
      all.rows = fallback_rows_.rows();
      all.row_count = fallback_rows_.row_count();
      all.tile_rows = std::min(tile_rows_, FallbackRows::kTileRows);
      all.sums = sums;
      enqueue_chunks(fp64_pipeline, all, 1);
    }
    results_.enqueue(stream);
    clock_.mark("forces out", stream);
  }

  void enqueue_chunks(int pipeline, const Chunk &all, int most_streams) {
    const int chunk_rows = chunk_rows_[pipeline];
    const int stream_count =
        clock_.running() ? 1 : std::min(most_streams, divide_up(all.row_count, chunk_rows));
    cudaStream_t streams[kStreams] = {all.stream};
    for (int s = 1; s < stream_count; s++) {
      if (!side_streams_[s]) side_streams_[s] = make_stream();
      streams[s] = side_streams_[s].get();
      join(streams[s], all.stream);
    }
    for (int first = 0, s = 0; first < all.row_count;
         first += chunk_rows, s = (s + 1) % stream_count) {
      Chunk chunk = all;
      chunk.rows += first;
      chunk.row_count = std::min(chunk_rows, all.row_count - first);
      chunk.stream_count = stream_count;
      chunk.workspace = workspaces_[s].get();
      chunk.stream = streams[s];
      pipelines_[pipeline]->enqueue(chunk);
    }
    for (int s = 1; s < stream_count; s++) join(all.stream, streams[s]);
  }

  void join(cudaStream_t waiter, cudaStream_t worker) const {
    check(cudaEventRecord(joined_.get(), worker), "joining streams");
    check(cudaStreamWaitEvent(waiter, joined_.get()), "joining streams");
  }

  void read(const Report &report, dpf_result &result) const {
    result.energy = report.totals[0].value();
    for (int a = 0; result.want_virial && a < 3; a++)
      for (int b = 0; b < 3; b++) result.virial[a][b] = report.totals[1 + 3 * a + b].value();
    for (int active_type = 0; active_type < setup_.active_types.active_count; active_type++)
      result.sel_needed[setup_.active_types.model_type_of[active_type]] =
          report.sel_needed[active_type];
    result.shared_sel_needed = report.shared_sel_needed;
    result.moved_past_half_skin = report.moved_past_half_skin;
    if (!report.closest) return;
    const uint32_t bits = ~report.closest >> 32;
    float r2;
    std::memcpy(&r2, &bits, sizeof r2);
    result.closest_distance = std::sqrt(double{r2});
    result.closest_centre = static_cast<int>(~report.closest & UINT32_MAX);
  }

  const dpf_setup &setup_;
  Device device_;
  PinnedArrays pinned_;
  Atoms atoms_;
  CentersByType centers_by_type_;
  JoinedCandidates joined_candidates_;
  FallbackRows fallback_rows_;
  Exclusions exclusions_;
  Results results_;
  StageClock clock_;
  graph::Runner message_passing_;
  std::vector<std::unique_ptr<Pipeline>>
      pipelines_;                    // the local models', then their copies in double
  std::vector<Fallback> fallbacks_;  // by model
  Buffer<double> fparam_, aparam_, tensor_weights_;
  Buffer<char> workspaces_[kStreams];
  Stream side_streams_[kStreams];  // but the first, which is the device's
  Event joined_ = make_event();
  std::map<Variant, Graph> graphs_;
  std::vector<int> chunk_rows_;  // by pipeline
  int tile_rows_ = 0;
  long calls_ = 0;
  bool planned_ = false;  // false while buffers may be half made, in case getting memory fails
  bool own_candidates_ = false, use_graphs_ = false, has_local_model_ = false;
  bool has_joined_frames_ = false;  // in any call so far
};

}  // namespace
}  // namespace dpf

dpf_status dpf_gpu_create(const dpf_setup *setup, dpf_backend **backend, dpf_error *error) {
  return dpf::guarded(error, [&] { *backend = new dpf::Backend(*setup); });
}
