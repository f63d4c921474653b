#include "io/data/selections/series.hpp"

#include <algorithm>
#include <cmath>

#include "core/shape.hpp"
#include "io/data/conventions/time_units.hpp"

namespace hpctrain::data {
namespace {

bool can_continue(const PartSteps& earlier, const PartSteps& part) {
  return part.may_join && !earlier.times.empty() && !part.times.empty() && earlier.clock == part.clock &&
         earlier.series == part.series;
}

/// Of an even number it is the lower middle one, so that one gap beside one step is still a gap.
int64_t median_step_of(const std::vector<PartSteps>& parts) {
  std::vector<int64_t> steps;
  for (size_t number = 0; number < parts.size(); ++number) {
    const std::vector<int64_t>& times = parts[number].times;
    if (number > 0 && can_continue(parts[number - 1], parts[number]))
      steps.push_back(times.front() - parts[number - 1].times.back());
    for (size_t step = 1; step < times.size(); ++step) steps.push_back(times[step] - times[step - 1]);
  }
  std::erase_if(steps, [](int64_t step) { return step <= 0; });
  if (steps.empty()) return 0;
  const auto middle = steps.begin() + (std::ssize(steps) - 1) / 2;
  std::ranges::nth_element(steps, middle);
  return *middle;
}

}  // namespace

const Chain::Link& Chain::link_at(int64_t step) const {
  return *(std::ranges::upper_bound(links, step, {}, &Link::start) - 1);
}

Series::Series(std::vector<PartSteps> parts, Window window, int64_t trained_step)
    : parts_(std::move(parts)),
      window_(window),
      median_step_(median_step_of(parts_)),
      usual_step_(trained_step > 0 && is_dated() ? trained_step : median_step_) {
  join_parts();
  list_runs();
}

void Series::join_parts() {
  const auto follows = [this](int64_t earlier, int64_t time) {
    return time > earlier && time - earlier <= usual_step_ + usual_step_ / 2;
  };
  for (size_t number = 0; number < parts_.size(); ++number) {
    const PartSteps& part = parts_[number];
    bool joins = number > 0 && can_continue(parts_[number - 1], part) &&
                 follows(parts_[number - 1].times.back(), part.times.front());
    for (int64_t first = 0, end = 0; first < part.steps; first = end, joins = false) {
      // A gap cannot fall within a sample of one step.
      end = part.times.empty() || window_.span() == 0 ? part.steps : first + 1;
      while (end < part.steps && follows(part.times[end - 1], part.times[end])) ++end;
      if (!joins) chains_.push_back({{}, part.series});
      Chain& chain = chains_.back();
      chain.links.push_back({number, first, end - first, joins ? chain.steps() : 0});
    }
  }
}

void Series::list_runs() {
  for (size_t number = 0; number < chains_.size(); ++number) {
    const Chain& chain = chains_[number];
    const int64_t together = chain.links.size() == 1 ? chain.series : 1;
    for (int64_t series = 0; series < chain.series; series += together) {
      for (const Chain::Link& link : chain.links) {
        const int64_t first = std::max(link.start, window_.before);
        const int64_t end = std::min(link.start + link.count, chain.steps() - window_.after);
        if (first < end) runs_.push_back({number, series, together, first, end - first});
      }
    }
  }
}

int64_t Series::short_series() const {
  int64_t count = 0;
  for (const Chain& chain : chains_) count += chain.steps() <= window_.span() ? chain.series : 0;
  return count;
}

bool Series::is_dated() const {
  return std::ranges::all_of(parts_,
                             [](const PartSteps& part) { return !part.times.empty() && data::is_dated(part.clock); });
}

int64_t Series::shortest_step() const {
  int64_t shortest = usual_step_;
  for (const Chain& chain : chains_) {
    for (int64_t step = 1; step < chain.steps(); ++step)
      shortest = std::min(shortest, time_at(chain, step).value_or(0) - time_at(chain, step - 1).value_or(0));
  }
  return shortest;
}

std::optional<int64_t> Series::time_at(const Chain& chain, int64_t step) const {
  const Chain::Link& link = chain.link_at(step);
  const std::vector<int64_t>& times = parts_[link.part].times;
  return times.empty() ? std::nullopt : std::optional(times[link.first + step - link.start]);
}

std::optional<int64_t> Series::time_after(const Chain& chain, int64_t step, int64_t delay) const {
  const std::optional<int64_t> start = time_at(chain, step);
  if (!start || delay == 0) return start;
  if (usual_step_ == 0) return std::nullopt;
  // A chain of single steps may have gaps, so a stored time serves only if it is where it should be.
  const auto stored_at = [&](int64_t place) -> std::optional<int64_t> {
    if (place < 0 || place >= chain.steps()) return std::nullopt;
    const int64_t time = time_at(chain, place).value(), expected = (place - step) * usual_step_;
    return std::abs(time - *start - expected) <= usual_step_ / 2 + std::abs(expected) / 30 ? std::optional(time)
                                                                                           : std::nullopt;
  };
  if (const std::optional<int64_t> stored = stored_at(step + delay)) return stored;
  constexpr double month_length = 30.4 * 86'400'000;
  const int64_t months = std::llround(usual_step_ / month_length);
  const std::string& clock = parts_[chain.link_at(step).part].clock;
  if (!data::is_dated(clock) || months == 0 || 12 % months != 0 || std::abs(usual_step_ / month_length - months) > 0.09)
    return *start + delay * usual_step_;
  // Monthly means are often stamped in the middle of their months, which the year before shows best.
  const int64_t years = ceil_div(delay * months, 12);
  const std::optional<int64_t> earlier = stored_at(step + delay - years * 12 / months);
  return earlier ? add_months(clock, *earlier, 12 * years) : add_months(clock, *start, delay * months);
}

}  // namespace hpctrain::data
