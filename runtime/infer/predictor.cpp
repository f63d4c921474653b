#include "runtime/infer/predictor.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/log.hpp"
#include "core/message.hpp"
#include "core/text.hpp"
#include "runtime/cluster/signals.hpp"

namespace hpctrain::infer {
namespace {

constexpr cluster::Seconds time_between_reports{10};
constexpr cluster::Seconds longest_round{0.1};
constexpr size_t most_bytes_a_round = 4 << 20;

}  // namespace

Predictor::Predictor(outputs::Inference& inference, const char* unit, PredictionFormat& format, PredictionSink& sink,
                     const PredictionTimes& times, cluster::MpiGroup& ranks)
    : inference_(inference),
      unit_(unit),
      format_(format),
      sink_(sink),
      times_(times),
      ranks_(ranks),
      share_(inference.take_share(sink.progress().left, ranks, ranks.monitor())),
      passes_left_(inference.passes()),
      budget_(times.allowed, 0) {}

int64_t Predictor::run() {
  const int64_t left_at_start = count_in(sink_.progress().left);
  if (left_at_start < inference_.units())
    log::info(fmt::format("resuming at {}%, where an earlier job stopped", percent_done({left_at_start})));
  for (auto reported_at = cluster::Clock::now();;) {
    const auto began = cluster::Clock::now();
    run_passes();
    const Condition all = vote();
    sink_.write(writes_);
    budget_.note_step(cluster::time_since(began));
    if (all.units_left == 0) {
      sink_.sync(true);
      return vote().not_finite;
    }
    if ((all.must_stop || all.wants_save) && all.units_left < left_at_start) save_progress(all);
    if (all.must_stop) {
      // The job scripts read from this line whether the job got any further.
      log::info(fmt::format("stopped at {}%, after {} in this job; run the same command to go on{}", percent_done(all),
                            counted(left_at_start - all.units_left, unit_),
                            all.units_left < inference_.units() ? " from " + sink_.temporary() : ""));
      throw cluster::FailedElsewhere(ExitCode::stopped_early);
    }
    if (cluster::time_since(reported_at) < time_between_reports) continue;
    reported_at = cluster::Clock::now();
    log::info(fmt::format("predicted {}% of {}", percent_done(all), counted(inference_.units(), unit_)));
  }
}

void Predictor::take(const outputs::OutputBlock& block) {
  const size_t before = writes_.bytes.size();
  not_finite_ += format_.encode(block, writes_);
  bytes_in_round_ += writes_.bytes.size() - before;
  if (writes_.bytes.size() >= most_bytes_a_round) sink_.write_own(writes_);
}

void Predictor::finish(int64_t units) {
  finished_below_ = units;
  not_finite_in_finished_ = not_finite_;
}

void Predictor::run_passes() try {
  const auto began = cluster::Clock::now();
  bytes_in_round_ = 0;
  while (passes_left_ > 0 && bytes_in_round_ < most_bytes_a_round && cluster::time_since(began) < longest_round) {
    --passes_left_;
    inference_.run_pass(*this);
    ranks_.note_progress();
  }
} catch (const Error& fault) {
  if (fault.code() != ExitCode::bad_data) throw;
  fault_ = std::current_exception();
}

// A failed rank reports here and does not throw at once, as the others may be in a pass for longer than MpiGroup::fail
// would wait for them.
Predictor::Condition Predictor::vote() {
  if (!fault_) fault_ = sink_.fault();
  const int64_t left = count_in(from_on(share_, finished_below_));
  // A job that stopped for time before it had finished a unit would be followed by another that does the same.
  const bool is_late = left < count_in(share_) && budget_.is_nearly_spent(cluster::time_since(times_.started));
  const Condition mine{left, not_finite_in_finished_, fault_ != nullptr, is_late || cluster::stop_signalled(),
                       cluster::time_since(saved_at_) >= times_.between_saves};
  Condition all{.not_finite = sink_.progress().not_finite};
  for (const Condition& one : cluster::gather_values(ranks_, mine)) {
    all = {all.units_left + one.units_left, all.not_finite + one.not_finite, all.failed || one.failed,
           all.must_stop || one.must_stop, all.wants_save || one.wants_save};
  }
  if (!all.failed) return all;
  if (fault_) std::rethrow_exception(fault_);
  ranks_.barrier();
  throw std::logic_error("a rank that had failed went on");
}

void Predictor::save_progress(const Condition& all) {
  const auto began = cluster::Clock::now();
  sink_.sync(false);
  vote();
  MessageWriter mine;
  mine(from_on(share_, finished_below_));
  IndexRanges left;
  for (const std::string& bytes : ranks_.all_gather(mine.bytes())) {
    IndexRanges theirs;
    MessageReader{bytes}(theirs);
    left.insert(left.end(), theirs.begin(), theirs.end());
  }
  sink_.save_progress(left, all.not_finite);
  saved_at_ = cluster::Clock::now();
  budget_.note_save(saved_at_ - began);
}

int64_t Predictor::percent_done(const Condition& all) const {
  return 100 * (inference_.units() - all.units_left) / inference_.units();
}

}  // namespace hpctrain::infer
