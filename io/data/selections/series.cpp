#include "io/data/selections/series.hpp"

#include <algorithm>

namespace hpctrain::data {
namespace {

bool can_continue(const PartSteps& earlier, const PartSteps& part) {
  return part.may_join && !earlier.times.empty() && !part.times.empty() && earlier.clock == part.clock &&
         earlier.series == part.series;
}

/// Of an even number it is the lower middle one, so that one gap beside one step is still a gap.
int64_t median_step(const std::vector<PartSteps>& parts) {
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

Series::Series(std::vector<PartSteps> parts, Window window)
    : parts_(std::move(parts)), window_(window), usual_step_(median_step(parts_)) {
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

std::optional<int64_t> Series::time_at(const Chain& chain, int64_t step) const {
  constexpr int64_t months = 12, day = 86'400'000;
  if (parts_[chain.links.front().part].times.empty()) return std::nullopt;
  const auto stored = [&](int64_t at) {
    const Chain::Link& link = chain.link_at(at);
    return parts_[link.part].times[link.first + at - link.start];
  };
  const int64_t last = chain.steps() - 1;
  if (step <= last) return stored(step);
  if (last < months || usual_step_ < 28 * day || usual_step_ > 31 * day)
    return stored(last) + (step - last) * usual_step_;
  const int64_t years = (step - last + months - 1) / months;
  return stored(step - years * months) + years * (stored(last) - stored(last - months));
}

}  // namespace hpctrain::data
