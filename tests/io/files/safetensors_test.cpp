#include "io/files/safetensors.hpp"

#include <fmt/core.h>

#include <limits>

#include "tests/io/files/scratch.hpp"

namespace hpctrain::files {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

template <typename T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

std::string framed(const std::string& header, const std::string& data) {
  return bytes_of<uint64_t>({header.size()}) + header + data;
}

std::string one_tensor(const std::string& type, const std::string& shape, const std::string& data) {
  return framed(
      fmt::format(R"({{"fc.weight":{{"dtype":"{}","shape":[{}],"data_offsets":[0,{}]}}}})", type, shape, data.size()),
      data);
}

class SafetensorsTest : public scratch::FolderTest {
 protected:
  std::vector<NamedTensor> read(const std::string& bytes) const {
    return read_safetensors(put("w.safetensors", bytes));
  }
  std::string refused(const std::string& bytes) const {
    std::string message = scratch::refusal(ExitCode::bad_data, [&] { read(bytes); });
    EXPECT_THAT(message, HasSubstr("w.safetensors"));
    return message;
  }
  std::string written(const std::vector<NamedTensor>& tensors) const {
    write_safetensors(folder / "out", tensors);
    return scratch::contents(folder / "out");
  }
};

TEST_F(SafetensorsTest, WritesExactlyTheseBytes) {
  EXPECT_EQ(written({{"w", {2}, {1, -2}}}),
            framed(R"({"__metadata__":{"format":"pt"},"w":{"data_offsets":[0,8],"dtype":"F32","shape":[2]}}   )",
                   bytes_of<float>({1, -2})));
}

TEST_F(SafetensorsTest, RoundTripsMatricesScalarsAndEmptyTensorsInOrder) {
  EXPECT_THAT(
      read(written({{"z", {2, 1}, {0.1F, 1e-40F}}, {"empty", {3, 0}, {}}, {"a \"b\"", {}, {7}}})),
      ElementsAre(FieldsAre("z", ElementsAre(2, 1), ElementsAre(0.1F, 1e-40F)),
                  FieldsAre("empty", ElementsAre(3, 0), IsEmpty()), FieldsAre("a \"b\"", IsEmpty(), ElementsAre(7))));
  EXPECT_THAT(read(written({})), IsEmpty());
}

// A header of 0x280 bytes starts the file like a pickle.
TEST_F(SafetensorsTest, AHeaderLengthIsNotTakenForASignature) {
  EXPECT_THAT(read(framed("{}" + std::string(0x280 - 2, ' '), "")), IsEmpty());
}

TEST_F(SafetensorsTest, ConvertsOtherFloats) {
  EXPECT_THAT(read(one_tensor("F16", "3", bytes_of<uint16_t>({0x3c00, 0xc100, 1})))[0].values,
              ElementsAre(1, -2.5, 0x1p-24));
  EXPECT_THAT(read(one_tensor("BF16", "2", bytes_of<uint16_t>({0x3f80, 0xc020})))[0].values, ElementsAre(1, -2.5));
  EXPECT_THAT(read(one_tensor("F64", "1", bytes_of<double>({0.1})))[0].values, ElementsAre(0.1F));
}

TEST_F(SafetensorsTest, SkipsCountersButRefusesOtherIntegers) {
  const std::string counter = bytes_of<int64_t>({5});
  EXPECT_THAT(read(framed(R"({"bn.num_batches_tracked":{"dtype":"I64","shape":[],"data_offsets":[0,8]}})", counter)),
              IsEmpty());
  EXPECT_THAT(refused(one_tensor("I64", "1", counter)), HasSubstr("fc.weight as I64"));
}

TEST_F(SafetensorsTest, RefusesNonFiniteValuesByName) {
  for (const std::string& bytes :
       {one_tensor("F32", "2", bytes_of<float>({0, std::numeric_limits<float>::quiet_NaN()})),
        one_tensor("F16", "2", bytes_of<uint16_t>({0, 0x7c00})),
        one_tensor("F64", "2", bytes_of<double>({0, 1e300}))}) {
    EXPECT_THAT(refused(bytes), AllOf(HasSubstr("not a finite"), HasSubstr("element 1 of tensor fc.weight")));
  }
}

TEST_F(SafetensorsTest, EveryTruncationSaysSo) {
  const std::string whole = written({{"a", {2}, {1, 2}}, {"b", {1}, {3}}});
  for (size_t size = 1; size < whole.size(); ++size)
    EXPECT_THAT(refused(whole.substr(0, size)), HasSubstr("truncated")) << size;
  EXPECT_THAT(refused(""), HasSubstr("is empty"));
}

TEST_F(SafetensorsTest, NamesOtherKindsOfFile) {
  EXPECT_THAT(refused("version https://git-lfs.github.com/spec/v1\noid sha256:00\n"), HasSubstr("git lfs pull"));
  EXPECT_THAT(refused("PK\3\4 archive/data.pkl"), HasSubstr("PyTorch pickle"));
  EXPECT_THAT(refused("\x80\x02\x8a\x0al\xfc\x9c\x46\xf9 j"), HasSubstr("PyTorch pickle"));
  EXPECT_THAT(refused("\x89HDF\r\n\x1a\n...."), HasSubstr("HDF5"));
  EXPECT_THAT(refused("<!DOCTYPE html><html>"), HasSubstr("not a safetensors file"));
  for (const auto& path : {folder, folder / "absent"}) {
    EXPECT_THAT(scratch::refusal(ExitCode::bad_data, [&] { read_safetensors(path); }), HasSubstr("cannot be read"));
  }
}

TEST_F(SafetensorsTest, ChecksSizesBeforeTakingMemory) {
  const std::string four = bytes_of<float>({1});
  for (const char* shape : {"2", "0", "-1", "1.5", "1000000000000", "4611686018427387905", "18446744073709551615"}) {
    EXPECT_THAT(refused(one_tensor("F32", shape, four)), HasSubstr("damaged")) << shape;
  }
  EXPECT_THAT(
      refused(framed(R"({"a":{"dtype":"F32","shape":[1000000000000],"data_offsets":[0,4000000000000]}})", four)),
      HasSubstr("truncated"));
}

TEST_F(SafetensorsTest, RefusesDamagedHeaders) {
  for (
      const char* header :
      {"{oops", R"({"a":3})", R"({"a":{"shape":[1],"data_offsets":[0,4]}})", "{}",
       R"({"a":{"dtype":"F32","shape":[1],"data_offsets":[4]}})",
       R"({"a":{"dtype":"F32","shape":[1],"data_offsets":[4,0]}})",
       R"({"a":{"dtype":"F32","shape":[1],"data_offsets":[0,4]},"b":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}})"}) {
    EXPECT_THAT(refused(framed(header, "1234")), HasSubstr("damaged")) << header;
  }
}

TEST_F(SafetensorsTest, NeverWritesAFileThatWouldNotLoad) {
  EXPECT_THAT(scratch::refusal(ExitCode::failure, [&] { written({{"a", {2}, {1}}}); }), HasSubstr("tensor a"));
  EXPECT_THAT(scratch::refusal(ExitCode::failure,
                               [&] {
                                 written({{"a", {}, {1}}, {"a", {}, {1}}});
                               }),
              HasSubstr("tensor a"));
  EXPECT_TRUE(std::filesystem::is_empty(folder));
}

}  // namespace
}  // namespace hpctrain::files
