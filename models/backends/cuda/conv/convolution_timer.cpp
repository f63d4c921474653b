#include "models/backends/cuda/conv/convolution_timer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "core/log.hpp"
#include "core/message.hpp"
#include "core/text.hpp"

namespace hpctrain::models::cuda {
namespace {

constexpr double never = std::numeric_limits<double>::infinity();

size_t hash_of(const std::string& text) { return std::hash<std::string>{}(text); }

EventHandle make_timed_event() {
  return EventHandle::make(
      [](cudaEvent_t* event) { HPCTRAIN_CUDA_CHECK(cudaEventCreateWithFlags(event, cudaEventDefault)); });
}

/// Returns the other engines among the first ten that cuDNN expects to be fast, and whose workspace fits.
std::vector<ConvolutionPlan> alternatives_to(const EngineChoice& choice, const ConvolutionEngines& engines) {
  constexpr int most = 10;
  const auto qualifies = [&](const ConvolutionPlan& plan) {
    return !plan.is_fallback && plan.workspace_bytes <= choice.workspace_room;
  };
  std::vector<ConvolutionPlan> plans = engines.candidates(choice.problem, [&](const auto& so_far) {
    return so_far.back().is_fallback || std::ranges::count_if(so_far, qualifies) == most;
  });
  std::erase_if(plans, [&](const ConvolutionPlan& plan) { return !qualifies(plan) || plan.name == choice.plan.name; });
  return plans;
}

/// The times of one problem's engines, summed over the ranks.
class EngineTimes {
 public:
  void add(size_t engine, double milliseconds) {
    auto entry = std::ranges::find(entries_, engine, &Entry::engine);
    if (entry == entries_.end()) entry = entries_.insert(entry, {engine});
    entry->milliseconds += milliseconds;
    ranks_ = std::max(ranks_, ++entry->ranks);
  }

  /// Ties go to the first engine, which is the heuristics' choice. It also wins if no engine ran on all ranks.
  size_t fastest() const {
    const auto time = [&](const Entry& entry) { return entry.ranks == ranks_ ? entry.milliseconds : never; };
    return std::ranges::min_element(entries_, {}, time)->engine;
  }
  bool beats_heuristics() const { return fastest() != entries_.front().engine; }
  int64_t engines() const { return std::ssize(entries_); }

 private:
  struct Entry {
    size_t engine;
    double milliseconds = 0;
    int ranks = 0;
  };

  std::vector<Entry> entries_;
  int ranks_ = 0;
};

void log_outcome(const std::map<size_t, EngineTimes>& problems, double seconds) {
  int64_t engines = 0;
  int64_t improved = 0;
  for (const auto& [problem, engine_times] : problems) {
    engines += engine_times.engines();
    improved += engine_times.beats_heuristics() ? 1 : 0;
  }
  log::info(fmt::format("timed {} for {} in {:.1f}s, and found a faster one than cuDNN's choice for {}",
                        counted(engines, "engine"), counted(std::ssize(problems), "convolution"), seconds, improved));
}

}  // namespace

void ConvolutionTimer::time(EngineChoice& choice, const Descriptor& binding, Waiter& waiter) {
  const auto started = std::chrono::steady_clock::now();
  const size_t problem = identify(choice.problem);
  double best = never;
  const auto time_plan = [&](const ConvolutionPlan& plan) {
    double milliseconds = milliseconds_per_run(plan, binding, 1, waiter);
    // Only an engine that might win is timed again, over more runs.
    if (milliseconds < 1.5 * best) milliseconds = milliseconds_per_run(plan, binding, 3, waiter);
    best = std::min(best, milliseconds);
    timings_.push_back({problem, hash_of(plan.name), milliseconds});
  };
  time_plan(choice.plan);
  std::ranges::for_each(trials_[&choice] = alternatives_to(choice, engines_), time_plan);
  spent_ += std::chrono::steady_clock::now() - started;
}

void ConvolutionTimer::choose_fastest(RankGroup& ranks) {
  MessageWriter mine;
  mine(spent_.count(), timings_);
  std::map<size_t, EngineTimes> problems;
  double longest = 0;
  for (const std::string& report : ranks.all_gather(mine.bytes())) {
    double seconds = 0;
    std::vector<Timing> timings;
    MessageReader{report}(seconds, timings);
    longest = std::max(longest, seconds);
    for (const Timing& timing : timings) problems[timing.problem].add(timing.engine, timing.milliseconds);
  }
  for (auto& [choice, alternatives] : trials_) {
    const size_t fastest = problems.at(identify(choice->problem)).fastest();
    for (ConvolutionPlan& alternative : alternatives) {
      if (hash_of(alternative.name) == fastest) choice->plan = std::move(alternative);
    }
  }
  trials_.clear();
  timings_.clear();
  spent_ = {};
  if (!problems.empty()) log_outcome(problems, longest);
}

// One warm-up run comes before the clock starts. It loads the kernel, and keeps the GPU busy while the host queues the
// rest.
double ConvolutionTimer::milliseconds_per_run(const ConvolutionPlan& plan, const Descriptor& binding, int runs,
                                              Waiter& waiter) const {
  const EventHandle start = make_timed_event();
  const EventHandle stop = make_timed_event();
  const auto run = [&] { return engines_.try_execute(plan, binding) == CUDNN_STATUS_SUCCESS; };
  bool works = run();
  HPCTRAIN_CUDA_CHECK(cudaEventRecord(start.get(), stream_));
  for (int i = 0; i < runs && works; ++i) works = run();
  HPCTRAIN_CUDA_CHECK(cudaEventRecord(stop.get(), stream_));
  waiter.wait_until("the GPU to time a cuDNN engine", [&] {
    const cudaError_t status = cudaEventQuery(stop.get());
    if (status == cudaErrorNotReady) return false;
    if (status == cudaSuccess) return true;
    throw Error(ExitCode::failure,
                fmt::format("the GPU failed while cuDNN's engine {} was timed: {}", plan.engine, describe(status)),
                "Set train.deterministic = true, which tries no engines, or use another version of cuDNN.");
  });
  if (!works) return never;
  float milliseconds = 0;
  HPCTRAIN_CUDA_CHECK(cudaEventElapsedTime(&milliseconds, start.get(), stop.get()));
  return milliseconds / static_cast<double>(runs);
}

size_t ConvolutionTimer::identify(const ConvolutionProblem& problem) const {
  const Gpu& gpu = engines_.gpu();
  return hash_of(fmt::format("{} {} {} {}", gpu.name, gpu.multiprocessors, cudnnGetVersion(), problem.key()));
}

}  // namespace hpctrain::models::cuda
