#include "runtime/telemetry/reporter.hpp"

#include <fmt/core.h>

#include <map>
#include <utility>

#include "core/console.hpp"
#include "core/log.hpp"
#include "core/text.hpp"
#include "io/output/tensorboard/event_log.hpp"

namespace hpctrain::telemetry {
namespace {

constexpr int64_t bar_width = 30;
constexpr double seconds_between_bars = 0.1;

void write_over_line(const std::string& text) { console::write_progress("\r\033[K" + text); }

output::MetricsListener tensorboard_beside([[maybe_unused]] const std::filesystem::path& metrics) {
  if constexpr (HPCTRAIN_HAS_TENSORBOARD) return output::open_event_log(output::OutputFolder(metrics.parent_path()));
  return {};
}

}  // namespace

Reporter::Reporter(const std::filesystem::path& metrics, const config::Interval& log_every, const RunLength& length,
                   const std::vector<placement::RankPlacement>& rank_placements, bool has_terminal)
    : metrics_(metrics, tensorboard_beside(metrics)),
      log_every_(log_every),
      length_(length),
      rank_placements_(rank_placements),
      has_terminal_(has_terminal) {}

Reporter::~Reporter() { clear_bar(); }

void Reporter::step(const output::StepRecord& record, int64_t samples, const train::TimeSplit& time) {
  epoch_time_ += time;
  latest_ = {record.step, latest_.samples + samples, record.seconds};
  // The first step includes warm-up, so rates are measured from its end.
  if (first_.step == 0) first_ = logged_ = latest_;
  const bool due = log_every_.steps > 0 ? record.step % log_every_.steps == 0
                                        : record.seconds - logged_.seconds >= log_every_.time.count();
  unlogged_ = record;
  if (due || record.step == length_.steps) return log_latest_step();
  draw_bar(record);
}

void Reporter::log_latest_step() {
  if (!unlogged_) return;
  const output::StepRecord record = *std::exchange(unlogged_, std::nullopt);
  metrics_.write(record);
  std::string line = fmt::format("step {}/{}  epoch {}/{}  loss {:.4g}  lr {:.3g}", record.step, length_.steps,
                                 record.epoch, length_.epochs, record.loss, record.lr);
  if (latest_.seconds > logged_.seconds) {
    const double rate = (latest_.samples - logged_.samples) / (latest_.seconds - logged_.seconds);
    line += fmt::format("  {:.{}f} samples/s  {} left", rate, rate < 100 ? 1 : 0, time_left());
  }
  logged_ = latest_;
  clear_bar();
  log::info(line);
}

void Reporter::epoch(int64_t number) {
  const train::TimeSplit time = std::exchange(epoch_time_, {});
  const auto percent = [&](cluster::Seconds part) {
    return 100 * part / std::max(time.total(), cluster::Seconds(1e-9));
  };
  clear_bar();
  log::info(fmt::format(
      "epoch {} took {}: {:.0f}% waiting for data, {:.0f}% computing, {:.0f}% communicating and updating", number,
      format_duration(time.total().count()), percent(time.data), percent(time.compute), percent(time.communication)));
}

void Reporter::gpus(int64_t step, const std::vector<std::optional<placement::GpuUsage>>& usages) {
  std::map<std::string, std::vector<std::string>> by_host;
  for (int rank = 0; rank < std::ssize(usages); ++rank) {
    if (!usages[rank]) continue;
    const auto& [utilisation, used, total] = *usages[rank];
    metrics_.write(output::GpuRecord{step, rank, rank_placements_[rank].host, rank_placements_[rank].gpu_uuid,
                                     utilisation, used, total});
    by_host[rank_placements_[rank].host].push_back(fmt::format("rank {} {}%, {} of {}", rank_placements_[rank].rank,
                                                               utilisation, format_bytes(used), format_bytes(total)));
  }
  clear_bar();
  for (const auto& [host, notes] : by_host)
    log::info(fmt::format("GPU utilisation and memory on {}: {}", host, join(notes, "; ")));
}

void Reporter::validation(const output::ValidationRecord& record) {
  metrics_.write(record);
  clear_bar();
  const output::ValidationScores& scores = record.scores;
  std::string line = fmt::format("validation after epoch {}: ", record.after.epoch);
  const auto add = [&](const output::Scores& model, const output::Scores& trivial) {
    for (const auto& [name, value] : model.metrics) {
      const std::optional<double> baseline = trivial.find(name);
      line += fmt::format("{} {:.4g}{}  ", name, value, baseline ? fmt::format(" (baseline {:.4g})", *baseline) : "");
    }
  };
  add(scores.model, scores.baseline);
  for (const output::HeadScores& head : scores.heads) {
    line += head.name + ": ";
    add(head.model, head.baseline);
  }
  log::info(fmt::format("{}({})", line, counted(scores.samples, "sample")));
}

std::string Reporter::time_left() const {
  return format_duration((latest_.seconds - first_.seconds) / (latest_.step - first_.step) *
                         (length_.steps - latest_.step));
}

void Reporter::draw_bar(const output::StepRecord& record) {
  if (!has_terminal_ || record.step == first_.step || record.seconds - bar_drawn_at_ < seconds_between_bars) return;
  if (console::is_behind()) return;
  const std::string filled(bar_width * record.step / length_.steps, '=');
  write_over_line(fmt::format("[{:<{}}] {}%  loss {:.4g}  {} left", filled, bar_width,
                              100 * record.step / length_.steps, record.loss, time_left()));
  bar_shown_ = true;
  bar_drawn_at_ = record.seconds;
}

void Reporter::clear_bar() {
  if (std::exchange(bar_shown_, false)) write_over_line("");
}

}  // namespace hpctrain::telemetry
