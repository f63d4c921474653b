#include "io/tools/formats/array_file.hpp"

#include <gmock/gmock.h>

#include <fstream>
#include <numeric>

#include "tests/support/faults.hpp"
#include "tests/support/scratch_folder.hpp"

namespace hpctrain::tools::test {
namespace {

class Npy : public ::testing::Test {
 protected:
  /// The stored bytes count from 0.
  ArrayFile open(const std::string& header, size_t bytes) {
    std::string values(bytes, 0);
    std::iota(values.begin(), values.end(), 0);
    std::ofstream(folder / "a.npy") << "\x93NUMPY\1" << '\0' << static_cast<char>(header.size()) << '\0' << header
                                    << values;
    return ArrayFile(folder / "a.npy");
  }

  support::ScratchFolder folder;
};

TEST_F(Npy, GivesSamplesAlongAnyAxisInEitherOrder) {
  constexpr std::array shape{3, 4, 5};
  for (const std::string order : {"False", "True"}) {
    const std::array strides = order == "True" ? std::array{1, 3, 12} : std::array{20, 5, 1};
    for (int axis = 0; axis < 3; ++axis) {
      const int outer = axis == 0 ? 1 : 0;
      const int inner = axis == 2 ? 1 : 2;
      std::vector<uint8_t> wanted(60);
      for (int at = 0; at < 60; ++at) {
        wanted[at] = at / shape[inner] / shape[outer] * strides[axis] +
                     at / shape[inner] % shape[outer] * strides[outer] + at % shape[inner] * strides[inner];
      }
      ArrayFile file = open("{'descr': '|u1', 'fortran_order': " + order + ", 'shape': (3, 4, 5), }\n", 60);
      std::vector<uint8_t> values(60);
      file.read(axis, 1, reinterpret_cast<std::byte*>(values.data()));
      file.read(axis, shape[axis] - 1, reinterpret_cast<std::byte*>(&values[60 / shape[axis]]));
      EXPECT_EQ(values, wanted) << order << axis;
    }
  }
}

TEST_F(Npy, ReadsTheHeadersOfOtherWriters) {
  const ArrayHeader header = open(R"({"shape":(2L,3L),"fortran_order":True , "descr":"=i2"})", 12).header();
  EXPECT_THAT(header.shape, ::testing::ElementsAre(2, 3));
  EXPECT_EQ(header.type, (data::StoredType{data::NumberKind::signed_integer, 2}));
  EXPECT_TRUE(header.fortran_order);
}

TEST_F(Npy, RefusesDamagedHeaders) {
  for (const std::string shape : {"(-1,)", "(1,,)", "(1", "1", "(99999999999999999999,)", "(1,), 'shape': (1,)"}) {
    support::expect_fault(
        support::fault_of([&] { open("{'descr': '|u1', 'fortran_order': False, 'shape': " + shape + "}", 1); }),
        ExitCode::bad_data, {"a.npy", "header is damaged"});
  }
  support::expect_fault(support::fault_of([&] { open("{'descr': '|u1', 'shape': (1,)}", 1); }), ExitCode::bad_data,
                        {"damaged"});
}

}  // namespace
}  // namespace hpctrain::tools::test
