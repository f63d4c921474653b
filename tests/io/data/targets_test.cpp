// Targets as each loss takes them, and data that has none.
#include <gmock/gmock.h>

#include <cmath>

#include "io/data/index/stored_array.hpp"
#include "tests/io/data/shard_files.hpp"
#include "tests/support/faults.hpp"

namespace hpctrain::data::test {
namespace {

using ::testing::ElementsAre;
using Sizes = std::vector<int64_t>;

class TargetsTest : public ::testing::Test {
 protected:
  Dataset open(const Array& y, const LossOptions& loss) {
    write_shard(file, x, y);
    return {settings, Split::train, TargetRules(loss), rank};
  }
  std::vector<double> delivered(const Array& y, const LossOptions& loss, const Shape& output) {
    Dataset dataset = open(y, loss);
    dataset.match_targets(output, rank);
    return read_all(dataset, loss.target_kind()).targets;
  }
  Dataset open_inputs() { return {settings, Split::validation, TargetKind::none, rank, {.source = "--input"}}; }

  support::ScratchFolder folder;
  std::string file = folder / "train-0.h5";
  config::DataSettings settings = settings_for(folder);
  SingleRank rank;
  Array x = counting({2, 1, 5});
  const Shape on_a_line{3, {1, 1, 5}, 1};
  const LossOptions bce{LossKind::bce};
};

TEST_F(TargetsTest, AnIgnoredLabelIsNeitherBadNorAClass) {
  for (const auto& [type, mark] : {std::pair{H5T_STD_U8LE, 255.0},
                                   {H5T_STD_I8LE, -1},
                                   {H5T_STD_I64BE, -100},
                                   {H5T_IEEE_F32LE, -9999},
                                   {H5T_STD_U32LE, 4294967295},
                                   {H5T_STD_U8LE, 3}}) {
    SCOPED_TRACE(mark);
    const LossOptions loss{.ignore_index = static_cast<int64_t>(mark)};
    const Array masks{{2, 5}, {0, mark, 2, 1, 0, mark, mark, mark, mark, mark}, type};
    EXPECT_EQ(open(masks, loss).infer_outputs(rank, true), 3);
    EXPECT_THAT(delivered(masks, loss, on_a_line), ElementsAre(0, -1, 2, 1, 0, -1, -1, -1, -1, -1));
    EXPECT_THAT(delivered({{2}, {mark, 2}, type}, loss, {3}), ElementsAre(ignored_label, 2));
    EXPECT_EQ(open(masks, loss).fingerprint(rank), open(masks, {}).fingerprint(rank));
  }
  EXPECT_THAT(delivered({{2}, {0, 1}}, {.ignore_index = 0}, {2}), ElementsAre(ignored_label, 1));
}

TEST_F(TargetsTest, OtherLabelsOutOfRangeAreStillRefused) {
  const auto fault = [&](const LossOptions& loss) {
    return support::fault_of([&] { delivered({{2}, {0, -1}}, loss, {3}); });
  };
  support::expect_fault(fault({.ignore_index = 255}), ExitCode::bad_data, {"row 1", "label -1"});
  support::expect_fault(fault({}), ExitCode::bad_data, {"row 1", "train.ignore_index = -1"});
  support::expect_fault(fault({LossKind::dice}), ExitCode::bad_data, {"row 1", "train.ignore_index = -1"});
}

TEST_F(TargetsTest, BceTakesAnyTypeFromZeroToOne) {
  const hdf5::Object half = half_type(H5T_ORDER_LE);
  for (const hid_t type : {H5T_STD_U8LE, H5T_STD_I64LE, half.get(), H5T_IEEE_F64BE}) {
    EXPECT_THAT(delivered({{2}, {1, 0}, type}, bce, {1}), ElementsAre(1, 0));
  }
  EXPECT_THAT(delivered({{2}, {0.25, 1 + 0x1p-23}}, bce, {1}), ElementsAre(0.25, 1 + 0x1p-23));
  support::expect_fault(support::fault_of([&] {
                          open({{2}, {1, -1}}, bce).match_targets({1}, rank);
                        }),
                        ExitCode::bad_data, {"dataset y, row 1", "-1 is not from 0 to 1"});
  const Array image{{2, 5}, {0, 0, 0, 0, 0, 0, 255, 0, 0, 0}, H5T_STD_U8LE};
  const Shape one_on_a_line{1, on_a_line.extent, 1};
  support::expect_fault(support::fault_of([&] { delivered(image, bce, one_on_a_line); }), ExitCode::bad_data,
                        {"row 1", "255"});
  EXPECT_EQ(delivered(image, {LossKind::huber}, one_on_a_line), image.values);
}

TEST_F(TargetsTest, OutputsFollowWhetherTheModelKeepsPositions) {
  struct Case {
    std::string axes;
    Sizes input, target;
    bool per_position;
    int64_t outputs;
  };
  for (const Case& one : std::vector<Case>{{"NCW", {2, 3, 8}, {2, 8}, false, 8},
                                           {"NCW", {2, 3, 8}, {2, 8}, true, 1},
                                           {"NCW", {2, 3, 8}, {2, 8, 8}, true, 8},
                                           {"NWC", {2, 8, 3}, {2, 8, 4}, true, 4},
                                           {"NHW", {2, 5, 6}, {2}, false, 1},
                                           {"NHW", {2, 5, 6}, {2, 5, 6}, true, 1},
                                           {"NHW", {2, 5, 6}, {2, 4, 5, 6}, true, 4},
                                           {"NHWC", {2, 5, 6, 3}, {2, 5, 6, 1}, true, 1},
                                           {"WHCN", {6, 5, 3, 2}, {6, 5, 4, 2}, true, 4},
                                           {"NCDHW", {2, 1, 4, 5, 6}, {2, 3, 4, 5, 6}, true, 3},
                                           {"DHWC", {4, 5, 6, 2}, {4, 5, 6, 3}, true, 3},
                                           {"DHWC", {4, 5, 6, 2}, {4}, false, 4}}) {
    SCOPED_TRACE(one.axes + " with " + shape_text(one.target));
    settings.input_axes = one.axes;
    x = counting(one.input);
    Dataset dataset = open(counting(one.target, 2), bce);
    EXPECT_EQ(dataset.infer_outputs(rank, one.per_position), one.outputs);
    Shape output = one.per_position ? dataset.input_format().shape : Shape{};
    output.channels = one.outputs;
    EXPECT_NO_THROW(dataset.match_targets(output, rank));
  }
}

TEST_F(TargetsTest, InputsAreReadWithoutTargets) {
  const auto write = [&](const std::string& name, const std::string& dataset, const Array& array) {
    add_array(hdf5::create_file(folder / name).get(), dataset, array);
  };
  write("new-1.h5", "x", {{2, 1}, {5, 6}});
  write("new-2.h5", "x", {{0}});
  write("new-3.h5", "x_test", {{1, 1}, {7}});
  write_shard(folder / "new-10.h5", {{1, 1}, {8}}, {{3}, {NAN, NAN, NAN}});
  settings.validation = {folder / "new-*.h5"};
  settings.validation_input = "x_test";
  settings.validation_targets = {folder / "absent"};
  settings.validation_fraction = 0.5;
  const Dataset dataset = open_inputs();
  EXPECT_EQ(dataset.target_bytes(), 0U);
  EXPECT_THAT(read_all(dataset).inputs, ElementsAre(5, 6, 7, 8));

  settings.validation = {folder / "new-1.h5"};
  settings.validation_input = "no/such/group";
  EXPECT_EQ(open_inputs().size(), 2);
  settings.validation_input = "y";
  settings.validation = {folder / "new-10.h5"};
  EXPECT_EQ(open_inputs().size(), 3);
  for (const char* name : {"new-2.h5", "absent"}) {
    settings.validation = {folder / name};
    support::expect_fault(support::fault_of([&] { open_inputs(); }), ExitCode::bad_data, {"--input: ", name});
  }
}

}  // namespace
}  // namespace hpctrain::data::test
