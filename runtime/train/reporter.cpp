#include "runtime/train/reporter.hpp"

#include <fmt/core.h>

#include <cstdio>
#include <utility>

#include "core/log.hpp"
#include "core/text.hpp"
#include "runtime/cluster/launcher.hpp"

namespace hpctrain {
namespace {

constexpr int64_t bar_width = 30;
constexpr double seconds_between_bars = 0.1;

void write_over_line(const std::string& text) {
  std::fputs(("\r\033[K" + text).c_str(), stdout);
  std::fflush(stdout);
}

}  // namespace

Reporter::Reporter(const std::filesystem::path& metrics, const Interval& log_every, const RunLength& length)
    : metrics_(metrics), log_every_(log_every), length_(length), has_terminal_(output_reaches_terminal()) {}

Reporter::~Reporter() { clear_bar(); }

void Reporter::step(const StepRecord& record, int64_t samples) {
  latest_ = {record.step, latest_.samples + samples, record.seconds};
  // The first step pays for warming up, so rates are measured from its end.
  if (first_.step == 0) first_ = logged_ = latest_;
  const bool due = log_every_.steps > 0 ? record.step % log_every_.steps == 0
                                        : record.seconds - logged_.seconds >= log_every_.time.count();
  if (!due && record.step < length_.steps) return draw_bar(record);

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

void Reporter::validation(const ValidationRecord& record) {
  metrics_.write(record);
  clear_bar();
  log::info(fmt::format("validation after epoch {}: loss {:.4g}  {} {:.4g}  ({})", record.epoch, record.loss,
                        record.score_name, record.score, counted(record.samples, "sample")));
}

std::string Reporter::time_left() const {
  return format_duration((latest_.seconds - first_.seconds) / (latest_.step - first_.step) *
                         (length_.steps - latest_.step));
}

void Reporter::draw_bar(const StepRecord& record) {
  if (!has_terminal_ || record.step == first_.step || record.seconds - bar_drawn_at_ < seconds_between_bars) return;
  const std::string filled(bar_width * record.step / length_.steps, '=');
  write_over_line(fmt::format("[{:<{}}] {}%  loss {:.4g}  {} left", filled, bar_width,
                              100 * record.step / length_.steps, record.loss, time_left()));
  bar_shown_ = true;
  bar_drawn_at_ = record.seconds;
}

void Reporter::clear_bar() {
  if (std::exchange(bar_shown_, false)) write_over_line("");
}

}  // namespace hpctrain
