#include <gmock/gmock.h>

#include <array>
#include <fstream>

#include "io/data/loader.hpp"
#include "tests/io/data/shard_files.hpp"

namespace hpctrain::data::test {
namespace {

// The file is sparse, so the test takes memory for one sample and next to no storage.
TEST(LargeSamples, OffsetsPassThirtyTwoBits) {
  constexpr int64_t plane = (int64_t{1} << 30) + (1 << 15);
  constexpr int64_t sample = 2 * plane;
  const support::ScratchFolder folder;
  const std::string file = folder / "train-0.h5";
  Array x{{3, 2, plane >> 15, 1 << 15}, {}, H5T_NATIVE_UINT8};
  x.adjust = [](hid_t creation) {
    hdf5::check(H5Pset_alloc_time(creation, H5D_ALLOC_TIME_EARLY));
    hdf5::check(H5Pset_fill_time(creation, H5D_FILL_TIME_NEVER));
  };
  write_shard(file, x, counting({3}));
  const auto start = static_cast<int64_t>(
      H5Dget_offset(hdf5::own(H5Dopen2(hdf5::open_read_only(file).get(), "x", H5P_DEFAULT)).get()));
  std::fstream(file).seekp(start + 2 * sample).put(5).seekp(start + 3 * sample - 1).put(7);

  const Dataset dataset = open_dataset(settings_for(folder), {3});
  EXPECT_THAT(dataset.input_format().channel_offsets, ::testing::ElementsAre(0, plane));
  EXPECT_EQ(batch_bytes(dataset, 3), 3 * sample + memory_alignment + 3 * sizeof(SampleKey));
  const Memory values = allocate_aligned(sample);
  int32_t label = 0;
  dataset.read(std::array<int64_t, 1>{2}, values.get(), reinterpret_cast<std::byte*>(&label));
  EXPECT_EQ(label, 2);
  EXPECT_EQ(values.get()[0], std::byte{5});
  EXPECT_EQ(values.get()[sample - 1], std::byte{7});
}

}  // namespace
}  // namespace hpctrain::data::test
