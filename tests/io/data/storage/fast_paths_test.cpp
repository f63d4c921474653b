#include <gmock/gmock.h>
#include <zstd.h>
extern "C" {
#include <lzf.h>
}

#include <algorithm>
#include <cstring>
#include <map>
#include <random>

#include "io/data/column.hpp"
#include "io/data/index/survey.hpp"
#include "tests/io/data/shard_files.hpp"
#include "tests/support/faults.hpp"

// Whichever read path a Column takes, its values are those that H5Dread gives.

namespace hpctrain::data::test {
namespace {

/// This filter works as the plugins do. A compressor that gains nothing fails, so that HDF5 skips it for that chunk.
template <Filter::Id id>
size_t plugin_filter(unsigned flags, size_t, const unsigned*, size_t bytes, size_t* capacity, void** buffer) {
  const bool decode = (flags & H5Z_FLAG_REVERSE) != 0;
  std::vector<char> result(decode ? 1 << 18 : bytes);
  size_t size = id == Filter::lzf
                    ? (decode ? lzf_decompress : lzf_compress)(*buffer, bytes, result.data(), result.size())
                : decode ? ZSTD_decompress(result.data(), result.size(), *buffer, bytes)
                         : ZSTD_compress(result.data(), result.size(), *buffer, bytes, 1);
  if (size == 0 || ZSTD_isError(size) != 0) return 0;
  *buffer = std::memcpy(H5resize_memory(*buffer, size), result.data(), size);
  return *capacity = size;
}

/// While it lives, HDF5 has lzf and zstd. It must outlive the datasets that use them.
class Plugins {
 public:
  Plugins() {
    for (const H5Z_class2_t& filter :
         {H5Z_class2_t{H5Z_CLASS_T_VERS, Filter::lzf, 1, 1, "lzf", nullptr, nullptr, plugin_filter<Filter::lzf>},
          H5Z_class2_t{H5Z_CLASS_T_VERS, Filter::zstd, 1, 1, "zstd", nullptr, nullptr, plugin_filter<Filter::zstd>}}) {
      hdf5::check(H5Zregister(&filter));
    }
  }
  ~Plugins() {
    H5Zunregister(Filter::lzf);
    H5Zunregister(Filter::zstd);
  }
};

class RandomStorage {
 public:
  explicit RandomStorage(int seed) : random_(seed) {
    const std::vector<hid_t> types{H5T_STD_U8LE,   H5T_STD_I8LE,  H5T_STD_U16BE,     H5T_STD_I16LE,  H5T_STD_U32LE,
                                   H5T_STD_I32BE,  H5T_STD_I64BE, H5T_STD_U64LE,     H5T_IEEE_F32BE, H5T_IEEE_F32LE,
                                   H5T_IEEE_F64LE, half_.get(),   H5T_NATIVE_LDOUBLE};
    type_ = types[pick(types.size())];
    shape_.resize(1 + pick(4));
    for (int64_t& size : shape_) size = 1 + pick(shape_.size() > 2 ? 7 : 40);
    if (pick(6) > 0) sample_axis_ = pick(2) == 0 ? 0 : pick(shape_.size());
    const Plugins plugins;
    write();
    const hdf5::Object file = hdf5::open_read_only(path_);
    const hdf5::Object dataset = hdf5::own(H5Dopen2(file.get(), "x", H5P_DEFAULT));
    const hdf5::Object space = hdf5::make_space(shape_);
    for (int64_t row = 0; row < (sample_axis_ ? shape_[*sample_axis_] : 1); ++row) {
      const hdf5::Object memory =
          sample_axis_ ? hdf5::select_slab(space.get(), *sample_axis_, row, 1) : hdf5::make_space(shape_);
      const size_t start = wanted_.size();
      wanted_.resize(start + H5Sget_select_npoints(space.get()));
      hdf5::check(H5Dread(dataset.get(), H5T_NATIVE_DOUBLE, memory.get(), space.get(), H5P_DEFAULT, &wanted_[start]));
    }
  }

  /// Returns the name of the read path that was taken.
  std::string check() {
    const Shard shard{SurveyedFile(path_).survey("x", "data.input", pick(3) > 0 ? 1 << 20 : 0), sample_axis_};
    Column column({shard});
    SingleRank ranks;
    if (pick(5) == 0) column.hold(ranks);
    const int64_t width = column.sample_elements();
    for (int trial = 0; trial < 6; ++trial) {
      const int64_t first = trial == 0 ? 0 : pick(shard.rows());
      const int64_t count = trial == 0 ? shard.rows() : 1 + pick(shard.rows() - first);
      std::vector<double> got(count * width);
      column.read({0, first, count}, ElementType::float64, reinterpret_cast<std::byte*>(got.data()));
      EXPECT_EQ(got, std::vector(wanted_.begin() + first * width, wanted_.begin() + (first + count) * width));
    }
    for (int trial = 0; trial < 6; ++trial) check_box(column, shard);
    if (!shard.array.own_chunks) return shard.array.offset && shard.has_whole_rows() ? "direct" : "library";
    const auto skips = [](ChunkPlace place) { return place.skipped_filters != 0; };
    if (std::ranges::any_of(shard.array.places, skips)) return "skipped filters";
    return std::string(shard.has_plain_rows() ? "plain" : "decoded") + (shard.array.places.empty() ? "" : " by offset");
  }

 private:
  void check_box(const Column& column, const Shard& shard) {
    const int64_t row = pick(shard.rows());
    Box box = box_of_rows(shard, row, 1);
    std::vector<int64_t> places{row};
    for (const int axis : shard.read_axes()) {
      box.corner[axis] = pick(shape_[axis]);
      box.sizes[axis] = 1 + pick(shape_[axis] - box.corner[axis]);
      std::vector<int64_t> inner;
      for (const int64_t place : places) {
        for (int64_t at = 0; at < box.sizes[axis]; ++at) inner.push_back(place * shape_[axis] + box.corner[axis] + at);
      }
      places = inner;
    }
    std::vector<double> got(places.size());
    column.read({0, row, 1, box}, ElementType::float64, reinterpret_cast<std::byte*>(got.data()));
    for (size_t at = 0; at < places.size(); ++at) ASSERT_EQ(got[at], wanted_[places[at]]);
  }

  int pick(size_t count) { return static_cast<int>(random_() % count); }

  void add_filters(hid_t creation) {
    std::vector<int> ids{Filter::gzip, Filter::shuffle, Filter::fletcher32, Filter::lzf, Filter::zstd};
    std::shuffle(ids.begin(), ids.end(), random_);
    ids.resize(pick(4));
    if (pick(10) == 0 && H5Tget_class(type_) == H5T_INTEGER) hdf5::check(H5Pset_scaleoffset(creation, H5Z_SO_INT, 0));
    for (const int id : ids) {
      hdf5::check(id == Filter::gzip         ? H5Pset_deflate(creation, pick(10))
                  : id == Filter::shuffle    ? H5Pset_shuffle(creation)
                  : id == Filter::fletcher32 ? H5Pset_fletcher32(creation)
                                             : H5Pset_filter(creation, id, H5Z_FLAG_OPTIONAL, 0, nullptr));
    }
    if (pick(12) == 0) hdf5::check(H5Pset_chunk_opts(creation, H5D_CHUNK_DONT_FILTER_PARTIAL_CHUNKS));
  }

  void write() {
    const hdf5::Object file_creation = hdf5::own(H5Pcreate(H5P_FILE_CREATE));
    if (pick(3) == 0) H5Pset_userblock(file_creation.get(), 512 << pick(3));
    const hdf5::Object access = hdf5::own(H5Pcreate(H5P_FILE_ACCESS));
    H5Pset_libver_bounds(access.get(), pick(2) == 0 ? H5F_LIBVER_LATEST : H5F_LIBVER_EARLIEST, H5F_LIBVER_LATEST);
    const hdf5::Object file = hdf5::own(H5Fcreate(path_.c_str(), H5F_ACC_TRUNC, file_creation.get(), access.get()));
    const hdf5::Object creation = hdf5::own(H5Pcreate(H5P_DATASET_CREATE));
    const std::vector<hsize_t> sizes(shape_.begin(), shape_.end());
    const int rank = static_cast<int>(sizes.size());
    std::vector<hsize_t> limits = sizes;
    if (pick(6) > 0) {
      // The limits choose among the newer format's five kinds of index.
      std::vector<hsize_t> chunk = sizes;
      const bool whole_samples = pick(2) == 0;
      for (int axis = 0; axis < rank; ++axis) {
        if (pick(3) == 0) limits[axis] = pick(2) == 0 ? H5S_UNLIMITED : sizes[axis] + pick(9);
        if (axis == sample_axis_ || !whole_samples) chunk[axis] = 1 + pick(std::min(limits[axis], sizes[axis] + 2));
      }
      hdf5::check(H5Pset_chunk(creation.get(), rank, chunk.data()));
      if (pick(4) == 0) H5Pset_alloc_time(creation.get(), H5D_ALLOC_TIME_EARLY);
      add_filters(creation.get());
    }
    const hdf5::Object space = hdf5::own(H5Screate_simple(rank, sizes.data(), limits.data()));
    const hdf5::Object dataset =
        hdf5::own(H5Dcreate2(file.get(), "x", type_, space.get(), H5P_DEFAULT, creation.get(), H5P_DEFAULT));
    std::vector<double> values(product(shape_));
    const int variety = pick(2) == 0 ? 3 : 127;
    for (double& value : values) value = pick(variety);
    hdf5::check(H5Dwrite(dataset.get(), H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()));
  }

  std::mt19937 random_;
  support::ScratchFolder folder_;
  std::string path_ = folder_ / "x.h5";
  hdf5::Object half_ = half_type(H5T_ORDER_BE);
  hid_t type_;
  std::vector<int64_t> shape_;
  std::optional<int> sample_axis_;
  std::vector<double> wanted_;
};

TEST(FastPaths, EqualTheLibraryForAnyTypeShapeChunkingAndFilters) {
  std::map<std::string, int> ways;
  for (int seed = 0; seed < 1000 && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    ++ways[RandomStorage(seed).check()];
  }
  EXPECT_THAT(ways,
              ::testing::AllOf(::testing::SizeIs(7), ::testing::Each(::testing::Pair(::testing::_, ::testing::Ge(5)))));
}

TEST(FastPaths, ChecksumsOfLongChunksAgreeWithTheLibrary) {
  const support::ScratchFolder folder;
  for (const double value : {0.0, 255.0, 254.0}) {
    Array x{{1, 200'001}, std::vector(200'001, value), H5T_NATIVE_UINT8};
    x.chunk = {1, 200'001};
    x.adjust = [](hid_t creation) {
      H5Premove_filter(creation, H5Z_FILTER_ALL);
      H5Pset_fletcher32(creation);
    };
    write_shard(folder / "train-0.h5", x, counting({1}));
    EXPECT_EQ(read_all(open_dataset(settings_for(folder), {2})).inputs, x.values);
  }
}

TEST(FastPaths, AChunkMustDecodeToExactlyItsSize) {
  const std::vector<std::byte> plain(100, std::byte{7});
  std::vector<std::byte> stored(100);
  stored.resize(ZSTD_compress(stored.data(), stored.size(), plain.data(), plain.size(), 1));
  const auto decode = [&](Filter filter, size_t size) {
    std::vector<std::byte> chunk(size);
    return support::fault_of([&] { decode_chunk({&filter, 1}, 0, stored, chunk); });
  };
  EXPECT_EQ(decode({Filter::zstd}, 100).code(), ExitCode::success);
  support::expect_fault(decode({Filter::zstd}, 101), ExitCode::bad_data, {"100 bytes instead of 101"});
  support::expect_fault(decode({Filter::zstd}, 99), ExitCode::bad_data, {"zstd"});
  support::expect_fault(decode({Filter::gzip}, 100), ExitCode::bad_data, {"gzip"});
  support::expect_fault(decode({Filter::lzf}, 100), ExitCode::bad_data, {"corrupt"});
  support::expect_fault(decode({Filter::shuffle, {0}}, stored.size()), ExitCode::bad_data, {"element size"});
  support::expect_fault(decode({Filter::fletcher32}, stored.size() - 4), ExitCode::bad_data, {"checksum"});
}

}  // namespace
}  // namespace hpctrain::data::test
