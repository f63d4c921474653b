#include "io/data/selections/picks.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/shape.hpp"
#include "core/text.hpp"
#include "io/data/conventions/axis_order.hpp"

namespace hpctrain::data {
namespace {

/// As Python's `slice.indices`.
IndexRun run_of_slice(const Index& slice, int64_t length) {
  const int64_t step = slice.step.value_or(1);
  const int64_t least = step > 0 ? 0 : -1, most = step > 0 ? length : length - 1;
  const auto end = [&](std::optional<int64_t> given, int64_t otherwise) {
    return given ? std::clamp(*given < 0 ? *given + length : *given, least, most) : otherwise;
  };
  const int64_t start = end(slice.start, step > 0 ? least : most), stop = end(slice.stop, step > 0 ? most : least);
  return {start, ceil_div(std::max<int64_t>(step > 0 ? stop - start : start - stop, 0), std::abs(step)), step};
}

void append_index(std::vector<IndexRun>& runs, int64_t index) {
  if (!runs.empty() && runs.back().first + runs.back().count == index) {
    ++runs.back().count;
  } else {
    runs.push_back({index});
  }
}

/// A coordinate may be in float32, so numbers are compared in that.
bool is_same_value(const std::string& label, const std::string& value) {
  const std::optional<double> one = parse_finite(label), other = parse_finite(value);
  if (!one || !other) return label == value;
  return std::abs(*one) < 0x1p24 ? static_cast<float>(*one) == static_cast<float>(*other) : *one == *other;
}

std::string some_of(std::vector<std::string> words) {
  constexpr size_t most = 40;
  if (words.size() > most) words.erase(words.begin() + most / 2, words.end() - most / 2)[0] = "...";
  return join(words, ", ");
}

class Picker {
 public:
  Picker(const Selection& selection, const StoredArray& array, const std::vector<int64_t>& shape,
         const CoordinateLabels& labels_of)
      : selection_(selection), array_(array), shape_(shape), labels_of_(labels_of), is_indexed_(shape.size()) {
    for (const int64_t length : shape) picks_.push_back({{{0, length}}});
  }

  std::vector<Pick> run() && {
    const auto positional = static_cast<size_t>(std::ranges::count_if(selection_.indices, [](const Index& index) {
      return index.dimension.empty() && index.kind != Index::Kind::ellipsis;
    }));
    if (positional > shape_.size())
      throw misfit(fmt::format("has {} indices, but the shape is {}", positional, shape_text(shape_)),
                   "Take some out.");
    size_t axis = 0;
    for (const Index& index : selection_.indices) {
      if (index.kind == Index::Kind::ellipsis) {
        axis += shape_.size() - positional;
      } else {
        apply(index, index.dimension.empty() ? axis++ : axis_named(index.dimension));
      }
    }
    return std::move(picks_);
  }

 private:
  Error misfit(const std::string& problem, const std::string& advice) const {
    return {ExitCode::bad_config, fmt::format("{}: the selection {} {}", place_of(array_), selection_.text, problem),
            advice};
  }

  size_t axis_named(const std::string& name) const {
    std::vector<std::string> names;
    for (const Dimension& dimension : array_.dimensions) names.push_back(dimension.name);
    auto found = std::ranges::find(names, name);
    if (found == names.end()) found = std::ranges::find(names, usual_spelling(name), usual_spelling);
    if (found != names.end()) return found - names.begin();
    throw misfit(fmt::format("names the dimension {}, but it has {}", name, names.empty() ? "none" : join(names, ", ")),
                 "Name one of those, or index by position, as in z[:, 7].");
  }

  std::vector<int64_t> places_of_values(const Index& index, size_t axis) const {
    const std::vector<std::string> labels = labels_of_(axis);
    if (labels.empty())
      throw misfit(fmt::format("goes by {}, which has no coordinate", index.dimension), "Index it by position.");
    std::vector<int64_t> places;
    for (const std::string& value : index.values) {
      const auto found =
          std::ranges::find_if(labels, [&](const std::string& one) { return is_same_value(one, value); });
      if (found == labels.end()) {
        throw misfit(fmt::format("asks for {} {}, but there are only {}", index.dimension, value, some_of(labels)),
                     "Choose among those.");
      }
      places.push_back(found - labels.begin());
    }
    return places;
  }

  void apply(const Index& index, size_t axis) {
    const int64_t length = shape_[axis];
    const bool is_whole = index.kind == Index::Kind::slice && !index.start && !index.stop && !index.step;
    if (is_whole) return;
    if (is_indexed_[axis]) throw misfit(fmt::format("indexes axis {} twice", axis), "Keep one of the two.");
    is_indexed_[axis] = true;
    Pick& pick = picks_[axis] = {{}, index.kind == Index::Kind::integer, index.kind == Index::Kind::list};
    if (index.kind == Index::Kind::slice) pick.runs = {run_of_slice(index, length)};
    for (const int64_t number : index.dimension.empty() ? index.numbers : places_of_values(index, axis)) {
      if (number < -length || number >= length) {
        throw misfit(fmt::format("has the index {} for axis {} of the shape {}", number, axis, shape_text(shape_)),
                     "Indices count from 0.");
      }
      append_index(pick.runs, number < 0 ? number + length : number);
    }
    if (pick.size() == 0 && length > 0)
      throw misfit(fmt::format("takes nothing along axis {} of the shape {}", axis, shape_text(shape_)), "Widen it.");
  }

  const Selection& selection_;
  const StoredArray& array_;
  const std::vector<int64_t>& shape_;
  const CoordinateLabels& labels_of_;
  std::vector<bool> is_indexed_;
  std::vector<Pick> picks_;
};

IndexRun ascending(IndexRun run) {
  return run.step > 0 ? run : IndexRun{run.first + (run.count - 1) * run.step, run.count, -run.step};
}

bool runs_meet(IndexRun one, IndexRun other) {
  if (one.first > other.first) std::swap(one, other);
  const int64_t last = one.first + (one.count - 1) * one.step;
  // Two arithmetic progressions meet, if ever, within one period of the first one's step.
  for (int64_t place = 0; place < std::min(other.count, one.step); ++place) {
    const int64_t index = other.first + place * other.step;
    if (index > last) break;
    if ((index - one.first) % one.step == 0) return true;
  }
  return false;
}

}  // namespace

int64_t Pick::size() const {
  int64_t total = 0;
  for (const IndexRun& run : runs) total += run.count;
  return total;
}

int64_t Pick::at(int64_t place) const { return part(place, 1).front().first; }

std::vector<IndexRun> Pick::part(int64_t first, int64_t count) const {
  std::vector<IndexRun> found;
  for (const IndexRun& run : runs) {
    const int64_t skipped = std::min(first, run.count), taken = std::min(count, run.count - skipped);
    if (taken > 0) found.push_back({run.first + skipped * run.step, taken, run.step});
    first -= skipped;
    count -= taken;
  }
  return found;
}

bool Pick::meets(const Pick& other) const {
  return std::ranges::any_of(runs, [&](const IndexRun& one) {
    return std::ranges::any_of(other.runs,
                               [&](const IndexRun& two) { return runs_meet(ascending(one), ascending(two)); });
  });
}

std::vector<Pick> pick_indices(const Selection& selection, const StoredArray& array, const std::vector<int64_t>& shape,
                               const CoordinateLabels& labels_of) {
  return Picker(selection, array, shape, labels_of).run();
}

}  // namespace hpctrain::data
