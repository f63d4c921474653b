#include "io/tools/inspect/statistics.hpp"

#include <algorithm>
#include <cmath>

#include "core/shape.hpp"
#include "io/data/column.hpp"
#include "io/data/conventions/axis_order.hpp"

namespace hpctrain::tools {
namespace {

constexpr int64_t piece_values = 1 << 20;
constexpr int64_t largest_slice = 1 << 24;
constexpr int64_t least_class = INT16_MIN;
constexpr int64_t largest_class = UINT16_MAX;

/// Returns the axis along which to read the array in slices: the first whose slices fit in memory, but not the
/// channels' if only some slices are read. Returns nothing for a scalar.
std::optional<int> slicing_axis(const data::StoredArray& array, std::optional<int> channel_axis, bool whole) {
  const std::vector<int64_t>& shape = array.shape;
  if (shape.empty()) return std::nullopt;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    const bool can_be_sampled = axis != channel_axis && shape[axis] > 1;
    if ((whole || can_be_sampled) && data::product(shape) / shape[axis] <= largest_slice) return axis;
  }
  return std::max_element(shape.begin(), shape.end()) - shape.begin();
}

/// About `wanted` of the shard's rows, in runs that are evenly spread and start where chunks do.
std::vector<data::Rows> spread_runs(const data::Shard& shard, int64_t wanted) {
  constexpr int64_t most_runs = 64;
  if (wanted >= shard.rows()) return {{0, 0, shard.rows()}};
  const int64_t chunk = shard.array.chunk.empty() ? 1 : shard.array.chunk[shard.sample_axis.value_or(0)];
  const int64_t length = std::min(wanted, round_up(ceil_div(wanted, most_runs), chunk));
  const int64_t step = round_up(length, chunk);
  const int64_t places = ceil_div(shard.rows(), step);
  const int64_t count = std::min(places, wanted / length);
  std::vector<data::Rows> runs(count);
  for (int64_t run = 0; run < count; ++run) {
    const int64_t first = (2 * run + 1) * places / (2 * count) * step;
    runs[run] = {0, first, std::min(length, shard.rows() - first)};
  }
  return runs;
}

class Measurer {
 public:
  explicit Measurer(int64_t channels) { result_.channels.resize(channels); }

  void add_array(const data::StoredArray& array, std::optional<int> channel_axis, int64_t budget) {
    channel_axis_ = channel_axis;
    in_file_.clear();
    const int64_t values = data::product(array.shape);
    const data::Shard shard{array, slicing_axis(array, channel_axis_, values <= budget)};
    const int64_t slice = values / shard.rows();
    if (slice > largest_slice) return;
    const data::Column column({shard});
    const int64_t piece_rows = std::max<int64_t>(1, piece_values / slice);
    for (const data::Rows& run : spread_runs(shard, std::max<int64_t>(1, budget / slice))) {
      for (int64_t done = 0; done < run.count; done += piece_rows) {
        data::read_naming_the_row(
            {0, run.first + done, std::min(piece_rows, run.count - done)}, [&](const data::Rows& rows) {
              values_.resize(rows.count * slice);
              column.read_unchecked(rows, ElementType::float64, reinterpret_cast<std::byte*>(values_.data()));
              add_rows(shard, rows);
            });
      }
    }
    ++result_.files;
  }

  Statistics finish(double all_values) {
    for (const Moments& channel : result_.channels) result_.all.merge(channel);
    for (int64_t place = 0; place < std::ssize(counts_); ++place) {
      if (counts_[place] > 0) result_.classes[place + least_class] = counts_[place];
    }
    result_.sampled = static_cast<double>(result_.values()) < all_values;
    return result_;
  }

 private:
  void add_rows(const data::Shard& shard, const data::Rows& rows) {
    // Consecutive values that belong to one channel.
    int64_t stride = std::ssize(values_);
    size_t channel = 0;
    if (channel_axis_ && channel_axis_ == shard.sample_axis) {
      stride /= rows.count;
      channel = rows.first;
    } else if (channel_axis_) {
      stride = data::product({shard.array.shape.begin() + *channel_axis_ + 1, shard.array.shape.end()});
      if (shard.sample_axis > channel_axis_) stride /= shard.rows();
    }
    for (size_t start = 0; start < values_.size(); start += stride) {
      Moments moments = result_.channels[channel];
      for (int64_t index = 0; index < stride; ++index) moments.add(values_[start + index]);
      result_.channels[channel] = moments;
      if (++channel == result_.channels.size()) channel = 0;
    }
    count_classes(shard.array.packing.has_marks);
  }

  void count_classes(bool has_marks) {
    if (counts_.empty()) return;
    for (const double value : values_) {
      if (has_marks && std::isnan(value)) continue;
      if (!(value >= least_class && value <= largest_class && value == static_cast<int32_t>(value)))
        return counts_.clear();
      ++counts_[static_cast<int32_t>(value) - least_class];
      if (result_.has_file_of_three_classes || std::ranges::count(in_file_, value) > 0) continue;
      in_file_.push_back(value);
      result_.has_file_of_three_classes = in_file_.size() > 2;
    }
  }

  std::optional<int> channel_axis_;
  std::vector<double> values_;
  std::vector<double> in_file_;  ///< the first few classes seen in this file
  std::vector<int64_t> counts_ = std::vector<int64_t>(largest_class - least_class + 1);
  Statistics result_;
};

}  // namespace

Statistics measure(const std::vector<data::StoredArray>& arrays, std::optional<int> channel_axis, int64_t budget) {
  double all_values = 0;
  for (const data::StoredArray& array : arrays) all_values += static_cast<double>(data::product(array.shape));
  // Each array is sampled in proportion to its size, so that short shards do not weigh more.
  const double share = std::min(1.0, static_cast<double>(budget) / all_values);
  Measurer measurer(channel_axis ? arrays.front().shape[*channel_axis] : 1);
  for (const data::StoredArray& array : arrays) {
    measurer.add_array(
        array, channel_axis ? std::optional(data::match_axes(arrays.front(), array)[*channel_axis]) : std::nullopt,
        static_cast<int64_t>(share * static_cast<double>(data::product(array.shape))));
  }
  return measurer.finish(all_values);
}

}  // namespace hpctrain::tools
