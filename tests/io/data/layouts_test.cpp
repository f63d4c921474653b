#include <gmock/gmock.h>

#include <algorithm>
#include <map>
#include <random>

#include "io/data/index/shard_index.hpp"
#include "io/data/index/stored_array.hpp"
#include "tests/io/data/shard_files.hpp"

// One data set, stored in random ways, must always be delivered as the same numbers.

namespace hpctrain::data::test {
namespace {

using Point = std::map<char, int64_t>;

/// The values of `function` over the axes `letters`, the last running fastest.
std::vector<double> tabulate(const std::string& letters, const Point& sizes,
                             const std::function<double(Point)>& function) {
  int64_t count = 1;
  for (const char letter : letters) count *= sizes.at(letter);
  std::vector<double> values;
  for (int64_t index = 0; index < count; ++index) {
    Point point;
    int64_t rest = index;
    for (size_t axis = letters.size(); axis-- > 0; rest /= sizes.at(letters[axis])) {
      point[letters[axis]] = rest % sizes.at(letters[axis]);
    }
    values.push_back(function(point));
  }
  return values;
}

double input_at(Point p) {
  return static_cast<double>((p['N'] * 53 + p['C'] * 29 + p['D'] * 13 + p['H'] * 5 + p['W']) % 127);
}
double target_at(Point p) {
  return static_cast<double>((p['N'] * 47 + p['C'] * 31 + p['D'] * 17 + p['H'] * 4 + p['W']) % 101);
}

class RandomLayout {
 public:
  explicit RandomLayout(int seed) : random_(seed), kind_(pick(2) == 0 ? TargetKind::labels : TargetKind::values) {
    const std::string spatial = std::string("DHW").substr(pick(4));
    input_axes_ = spatial + (spatial.empty() || pick(3) > 0 ? "C" : "") + (pick(4) > 0 ? "N" : "");
    std::shuffle(input_axes_.begin(), input_axes_.end(), random_);
    for (const char letter : std::string("CDHW")) input_[letter] = has(letter) ? 1 + pick(4) : 1;

    const bool per_position = pick(2) == 0;
    target_ = per_position ? input_ : Point{{'D', 1}, {'H', 1}, {'W', 1}};
    target_['C'] = kind_ == TargetKind::values ? 1 + pick(3) : 1;
    target_axes_ = input_axes_ + (has('C') ? "" : "C");
    // Without an attribute they must follow the input's order, in which N is first or last.
    const size_t samples = input_axes_.find('N');
    targets_named_ = !has('C') || (has('N') && samples != 0 && samples + 1 != input_axes_.size()) || pick(2) == 0;
    if (targets_named_) std::shuffle(target_axes_.begin(), target_axes_.end(), random_);
    output_ = {kind_ == TargetKind::values ? target_['C'] : 101,
               {target_['D'], target_['H'], target_['W']},
               per_position ? static_cast<int>(spatial.size()) : 0};
  }

  void check() {
    int64_t size = 0;
    for (int number = 8, end = 9 + pick(4); number < end; ++number) {
      const int64_t rows = !has('N') ? 1 : size == 0 ? 1 + pick(5) : pick(5);
      Array y = stored(target_axes_, target_, size, rows, target_at);
      if (!targets_named_) y.axes.clear();
      write_shard(folder_ / ("train-" + std::to_string(number) + ".h5"),
                  stored(input_axes_, input_, size, rows, input_at), y);
      size += rows;
    }
    config::DataSettings settings = settings_for(folder_);
    if (pick(2) == 0) settings.channels = {input_['C'] - 1, 0};
    const Dataset dataset = open_dataset(settings, output_, kind_);
    ASSERT_EQ(dataset.size(), size);
    ASSERT_EQ(dataset.target_bytes(), target_bytes(kind_, output_));
    compare(dataset, settings.channels);
  }

 private:
  int pick(size_t count) { return static_cast<int>(random_() % count); }
  bool has(char letter) const { return input_axes_.find(letter) != std::string::npos; }

  Array stored(const std::string& axes, Point sizes, int64_t first, int64_t rows, double (*value_at)(Point)) {
    const std::vector<hid_t> types{H5T_STD_U8LE,    H5T_STD_I8LE,       H5T_STD_U16BE,     H5T_STD_I16LE,
                                   H5T_STD_U32LE,   H5T_STD_I32BE,      H5T_STD_I64BE,     H5T_STD_U64LE,
                                   H5T_IEEE_F32BE,  H5T_IEEE_F32LE,     H5T_IEEE_F64BE,    H5T_IEEE_F64LE,
                                   big_half_.get(), little_half_.get(), H5T_NATIVE_LDOUBLE};
    sizes['N'] = rows;
    Array array{.type = types[pick(types.size())], .axes = axes};
    array.values = tabulate(axes, sizes, [&](Point point) {
      point['N'] += first;
      return value_at(point);
    });
    const int layout = rows == 0 ? 0 : pick(4);
    for (const char letter : axes) {
      array.shape.push_back(sizes[letter]);
      if (layout == 2) array.chunk.push_back(1 + pick(sizes[letter]));
    }
    if (layout == 3) array.adjust = [](hid_t creation) { H5Pset_layout(creation, H5D_COMPACT); };
    return array;
  }

  void compare(const Dataset& dataset, const std::vector<int64_t>& channels) {
    std::vector<int64_t> samples;
    for (int64_t sample = 0; sample < dataset.size(); ++sample) samples.push_back(sample);
    for (int extra = 0; extra < 4; ++extra) samples.push_back(pick(dataset.size()));
    Point kept = input_;
    if (!channels.empty()) kept['C'] = std::ssize(channels);
    kept['N'] = target_['N'] = std::ssize(samples);

    const Samples got = read_samples(dataset, samples, kind_);
    EXPECT_EQ(got.inputs, tabulate("NCDHW", kept, [&](Point point) {
                point['N'] = samples[point['N']];
                if (!channels.empty()) point['C'] = channels[point['C']];
                return input_at(point);
              }));
    EXPECT_EQ(got.targets, tabulate("NDHWC", target_, [&](Point point) {
                point['N'] = samples[point['N']];
                return target_at(point);
              }));
  }

  std::mt19937 random_;
  TargetKind kind_;
  support::ScratchFolder folder_;
  hdf5::Object big_half_ = half_type(H5T_ORDER_BE);
  hdf5::Object little_half_ = half_type(H5T_ORDER_LE);
  std::string input_axes_;
  std::string target_axes_;
  bool targets_named_;
  Point input_;
  Point target_;
  Shape output_;
};

TEST(Layouts, AnyTypeAxisOrderAndStorageReadsAlike) {
  for (int seed = 0; seed < 200 && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    RandomLayout(seed).check();
  }
}

/// Shards whose axes have names, each letter standing for itself, as labels that netCDF's dimensions are read like.
class NamedAxes : public ::testing::Test {
 protected:
  void write(int number, const std::string& x, const std::string& y, bool named = true) {
    const hdf5::Object file = hdf5::create_file(folder / ("train-" + std::to_string(number) + ".h5"));
    add_named(file.get(), "x", x, number, input_at, named);
    add_named(file.get(), "y", y, number, target_at, named);
  }

  void add_named(hid_t file, const char* name, const std::string& axes, int number, double (*value_at)(Point),
                 bool named) {
    const std::map<char, std::string> names{
        {'N', "time"}, {'C', std::string("level_of_") + name}, {'H', "lat"}, {'W', "lon"}};
    Array array;
    std::vector<std::string> labels;
    for (const char letter : axes) {
      array.shape.push_back(sizes.at(letter));
      labels.push_back(names.at(letter));
    }
    array.values = tabulate(axes, sizes, [&](Point point) {
      point['N'] += number * sizes.at('N');
      return value_at(point);
    });
    add_array(file, name, array);
    if (named) hdf5::write_texts(hdf5::own(H5Oopen(file, name, H5P_DEFAULT)).get(), "DIMENSION_LABELS", labels);
  }

  void expect_read_rightly(int shards) {
    const Samples got = read_all(open_dataset(settings, {5, {1, 5, 5}, 2}, TargetKind::values), TargetKind::values);
    Point all = sizes;
    all['N'] *= shards;
    EXPECT_EQ(got.inputs, tabulate("NCHW", all, input_at));
    EXPECT_EQ(got.targets, tabulate("NHWC", all, target_at));
  }

  ShardIndex index() {
    ShardIndex found;
    support::run_on_ranks(1, [&](RankGroup& ranks) { found = index_shards(settings, Split::train, true, ranks, {}); });
    return found;
  }

  /// The sizes are equal, so that a wrong order cannot be caught by its shape.
  const Point sizes{{'N', 5}, {'C', 5}, {'H', 5}, {'W', 5}};
  support::ScratchFolder folder;
  config::DataSettings settings = settings_for(folder);
};

TEST_F(NamedAxes, AnyOrderInAnyShardReadsAlike) {
  std::mt19937 random(0);
  const auto shuffled = [&] {
    std::string axes = "NCHW";
    std::shuffle(axes.begin(), axes.end(), random);
    return axes;
  };
  for (int trial = 0; trial < 40 && !HasFailure(); ++trial) {
    const std::string first = shuffled();
    const std::string target = shuffled();
    SCOPED_TRACE(testing::Message() << first << " with " << target);
    settings.input_axes = first;
    settings.target_axes = trial % 2 == 0 ? std::optional(target) : std::nullopt;
    write(0, first, target);
    for (const int number : {1, 2}) write(number, shuffled(), shuffled());
    expect_read_rightly(3);
  }
}

TEST_F(NamedAxes, OtherFilesAreReadAsTheTrainingFilesWere) {
  settings.input_axes = "NHWC";
  write(0, "NHWC", "WCNH");
  const ShardIndex trained = index();
  EXPECT_EQ(trained.axes.input, "NHWC");
  EXPECT_EQ(trained.axes.target, "WCNH");
  EXPECT_EQ(trained.axes.input_dimensions, (std::vector<std::string>{"time", "lat", "lon", "level_of_x"}));
  EXPECT_TRUE(trained.samples_are_times);

  settings.input_axes.reset();
  settings.trained_axes = trained.axes;
  write(0, "CWNH", "NCHW");
  expect_read_rightly(1);
  write(0, "NHWC", "WCNH", false);
  expect_read_rightly(1);
  EXPECT_FALSE(index().samples_are_times);
}

TEST_F(NamedAxes, BasicConventionsMatchAxesByPositionButRecogniseTime) {
  settings.input_axes = "NCHW";
  settings.conventions = config::Conventions::basic;
  write(0, "NCHW", "NCWH");
  const ShardIndex found = index();
  EXPECT_EQ(found.axes,
            (config::DataAxes{.input = "NCHW", .stated = true, .sample_values = found.inputs[0].sample_elements()}));
  EXPECT_TRUE(found.targets.front().axis_order.empty());
  EXPECT_TRUE(found.samples_are_times);
}

}  // namespace
}  // namespace hpctrain::data::test
