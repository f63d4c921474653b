#include "runtime/checkpoint/best_model.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/files/atomic_file.hpp"
#include "runtime/checkpoint/training_record.hpp"

namespace hpctrain::checkpoint {
namespace {

constexpr std::string_view kept_prefix = "kept-best-";

void copy_weights(const std::filesystem::path& from, const std::filesystem::path& to) {
  std::error_code fault;
  if (!std::filesystem::exists(from, fault)) return;
  files::AtomicFile copy(to);
  std::filesystem::copy_file(from, copy.temporary_path(), std::filesystem::copy_options::overwrite_existing, fault);
  if (fault) {
    throw Error(ExitCode::cannot_write, fmt::format("cannot write {}: {}", to.string(), fault.message()),
                "Check the free space, your quota and your rights there.");
  }
  copy.commit();
}

}  // namespace

bool BestModel::adopt(const RunPosition& position, const config::Settings& settings) try {
  named_step_ = position.best_step;
  const std::filesystem::path file = folder_.best_model();
  if (const std::optional<TrainingRecord> record = record_in(files::read_safetensors_metadata(file), file)) {
    if (!record->saved_after || record->saved_after->step != position.best_step) return false;
  } else if (position.best_step == 0 ||
             output::logs_better_validation(folder_.metrics(), position.validated_step, settings.train.best_metric,
                                            position.best_score)) {
    // The files of version 0.1.0 do not record their step, but the log tells if a later one has been written.
    return false;
  }
  file_step_ = position.best_step;
  return true;
} catch (const Error&) {
  return false;
}

void BestModel::restore(const RunPosition& position) {
  std::error_code unreadable;
  if (!std::filesystem::exists(kept_copy(position.best_step), unreadable)) return;
  copy_weights(kept_copy(position.best_step), folder_.best_model());
  file_step_ = position.best_step;
}

void BestModel::make_way(int64_t step) {
  if (file_step_ > 0 && file_step_ == named_step_) {
    copy_weights(folder_.best_model(), kept_copy(file_step_));
    kept_steps().insert(file_step_);
  }
  file_step_ = step;
}

void BestModel::note_checkpoint(const Checkpoint& saved, int64_t oldest_step) {
  named_step_ = saved.position.best_step;
  std::set<int64_t>& steps = kept_steps();
  // A checkpoint names the latest best that came no later than itself.
  const auto named_at = [&](int64_t step) {
    const auto later = steps.upper_bound(step);
    return std::max(named_step_ <= step ? named_step_ : 0, later == steps.begin() ? 0 : *std::prev(later));
  };
  std::set<int64_t> unnamed(steps.begin(), steps.lower_bound(named_at(oldest_step)));
  if (saved.clean_step) unnamed.erase(named_at(*saved.clean_step));
  unnamed.insert(steps.upper_bound(saved.position.step), steps.end());
  unnamed.insert(file_step_);
  for (const int64_t step : unnamed) {
    std::error_code ignored;
    if (steps.erase(step) > 0) std::filesystem::remove(kept_copy(step), ignored);
  }
}

std::filesystem::path BestModel::kept_copy(int64_t step) const {
  return folder_.checkpoints() / fmt::format("{}{:08}.safetensors", kept_prefix, step);
}

std::set<int64_t>& BestModel::kept_steps() {
  if (kept_steps_) return *kept_steps_;
  std::set<int64_t>& steps = kept_steps_.emplace();
  std::error_code unreadable;
  for (const std::filesystem::path& path : std::filesystem::directory_iterator(folder_.checkpoints(), unreadable)) {
    const std::string stem = path.stem();
    const auto step = stem.starts_with(kept_prefix) ? parse_integer(stem.substr(kept_prefix.size())) : std::nullopt;
    if (step && path == kept_copy(*step)) steps.insert(*step);
  }
  return steps;
}

}  // namespace hpctrain::checkpoint
