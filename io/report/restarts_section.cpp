#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "io/report/drawing/words.hpp"
#include "io/report/sections.hpp"

namespace hpctrain::report {
namespace {

constexpr size_t most_listed_attempts = 200;

State state_after(output::Ending ending, bool is_last) {
  switch (ending) {
    case output::Ending::finished: return {"finished", State::Tone::good};
    case output::Ending::paused: return {"paused at a rung", State::Tone::quiet};
    case output::Ending::signal: return {"stopped by a signal"};
    case output::Ending::time_limit: return {"stopped at its time limit"};
    case output::Ending::failed: return {"failed", State::Tone::bad};
    case output::Ending::none: break;
  }
  return is_last ? State{"running, or killed"} : State{"killed", State::Tone::bad};
}

std::string steps_of(const output::Attempt& attempt, const output::Attempt* next) {
  // A killed attempt may have got further than it last wrote.
  const bool was_killed = next != nullptr && attempt.ending == output::Ending::none;
  const int64_t last = was_killed ? std::max(attempt.last_step, next->first_step) : attempt.last_step;
  if (attempt.first_step < 0 || last <= attempt.first_step) return std::string(dash);
  return fmt::format("{}{}{}", grouped(attempt.first_step + 1), dash, grouped(last));
}

std::string remarks_on(const output::Attempt& attempt, const output::Attempt* next) {
  if (next == nullptr || next->first_step < 0 || attempt.last_step <= next->first_step) return attempt.fault;
  const int64_t lost = attempt.last_step - next->first_step;
  return fmt::format("{}{}{}{} {} done again", attempt.fault, attempt.fault.empty() ? "" : "; ",
                     attempt.ending == output::Ending::none ? "at least " : "", amount(lost, "step"),
                     lost == 1 ? "was" : "were");
}

Fact ranks_fact(const std::vector<output::RankTime>& ranks) {
  std::set<std::string_view> hosts;
  std::set<std::string_view> devices;
  for (const output::RankTime& rank : ranks) {
    hosts.insert(rank.host);
    devices.insert(rank.device);
  }
  return {"Ranks", grouped(std::ssize(ranks)),
          fmt::format("{}, on {}", devices.size() == 1 ? *devices.begin() : "mixed GPUs",
                      amount(std::ssize(hosts), "host"))};
}

}  // namespace

void describe_attempts(const std::vector<output::Attempt>& attempts, Heading& heading) {
  if (attempts.empty()) return;
  const output::Attempt& last = attempts.back();
  heading.state = state_after(last.ending, true);
  heading.remark = last.fault;
  if (last.ending == output::Ending::signal || last.ending == output::Ending::time_limit)
    heading.remark = "Run the same command again to go on.";
  if (last.ending == output::Ending::none)
    heading.remark = fmt::format("Its times were last recorded at {}.", date_and_time(last.started_at + last.seconds));
  double seconds = 0;
  for (const output::Attempt& attempt : attempts) seconds += attempt.seconds;
  heading.facts.push_back({"Time", duration(seconds), "in " + amount(std::ssize(attempts), "attempt")});
  if (!last.ranks.empty()) heading.facts.push_back(ranks_fact(last.ranks));
}

Markup restarts_section(const std::vector<output::Attempt>& attempts) {
  const bool has_steps =
      std::ranges::any_of(attempts, [](const output::Attempt& attempt) { return attempt.total_steps > 0; });
  std::vector<Column> columns{{"Attempt", Column::Holds::numbers}, {"Started"}, {"Time", Column::Holds::numbers},
                              {"Ranks", Column::Holds::numbers},   {"Ending"},  {"Remarks", Column::Holds::prose}};
  constexpr int steps_column = 4;
  if (has_steps) columns.insert(columns.begin() + steps_column, {"Steps", Column::Holds::numbers});
  Table table(columns);
  const size_t left_out = attempts.size() - std::min(attempts.size(), most_listed_attempts);
  for (size_t index = left_out; index < attempts.size(); ++index) {
    const output::Attempt& attempt = attempts[index];
    const output::Attempt* const next = index + 1 < attempts.size() ? &attempts[index + 1] : nullptr;
    std::vector<Markup> cells{index + 1,
                              date_and_time(attempt.started_at),
                              duration(attempt.seconds),
                              attempt.ranks.size(),
                              badge(state_after(attempt.ending, next == nullptr)),
                              remarks_on(attempt, next)};
    if (has_steps) cells.insert(cells.begin() + steps_column, steps_of(attempt, next));
    table.add_row(cells);
  }
  Markup content = table.draw();
  if (left_out > 0)
    content += note(fmt::format("These are the latest {}. All are in attempts/.", most_listed_attempts));
  return section("restarts", "Starts and restarts", content);
}

}  // namespace hpctrain::report
