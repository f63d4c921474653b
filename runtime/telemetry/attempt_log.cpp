#include "runtime/telemetry/attempt_log.hpp"

#include "core/log.hpp"
#include "io/report/report.hpp"

namespace hpctrain::telemetry {
namespace {

void warn_of_missing_report(const output::OutputFolder& folder) {
  log::warning(std::string("the report is not up to date: ") + current_fault().what(),
               "Once that is mended, run `hpctrain report " + folder.dir().string() + "`.");
}

}  // namespace

TimeSpent& TimeSpent::operator+=(const TimeSpent& more) {
  steps += more.steps;
  validation += more.validation;
  saving += more.saving;
  return *this;
}

AttemptLog::AttemptLog(const output::OutputFolder& folder, output::Attempt start,
                       const std::vector<placement::RankPlacement>& rank_placements, RankGroup& ranks)
    : folder_(folder), ranks_(ranks), attempt_(std::move(start)) {
  attempt_.started_at = cluster::Seconds(std::chrono::system_clock::now().time_since_epoch()).count();
  attempt_.last_step = attempt_.first_step;
  for (const placement::RankPlacement& rank_placement : rank_placements)
    attempt_.ranks.push_back({rank_placement.host, rank_placement.gpu_name.empty() ? "CPU" : rank_placement.gpu_name});
  if (ranks.rank() == 0) file_.emplace(folder.attempts());
  write();
}

void AttemptLog::gather(const TimeSpent& mine) {
  auto time = attempt_.ranks.begin();
  for (const TimeSpent& spent : cluster::gather_values(ranks_, mine)) {
    time->data = spent.steps.data.count();
    time->compute = spent.steps.compute.count();
    time->communication = spent.steps.communication.count();
    time->validation = spent.validation.count();
    time->saving = spent.saving.count();
    ++time;
  }
}

void AttemptLog::write() {
  attempt_.seconds = cluster::time_since(started_).count();
  if (file_) file_->write(attempt_);
}

void AttemptLog::close(output::Ending ending, const std::string& fault) try {
  attempt_.ending = ending;
  attempt_.fault = fault;
  write();
  ranks_.note_progress();
  if (file_) report::write_report(folder_.dir());
} catch (const std::exception&) {
  warn_of_missing_report(folder_);
}

void try_to_write_report(const output::OutputFolder& folder) try {
  report::write_report(folder.dir());
} catch (const std::exception&) {
  warn_of_missing_report(folder);
}

}  // namespace hpctrain::telemetry
