#pragma once

#include <gtest/gtest.h>

#include <cstring>
#include <span>

#include "core/small_floats.hpp"
#include "models/backends/device.hpp"
#include "models/ops/registry.hpp"
#include "tests/models/operators/values.hpp"

namespace hpctrain::models::test {

/// Each test program defines this for its back end.
std::unique_ptr<Device> make_device_under_test();
/// The program's one device.
Device& device();
/// Returns when all queued work has finished.
void finish_work();

/// The error allowed to float32 arithmetic, relative to the sum of the magnitudes of a result's terms.
inline constexpr double arithmetic_error = 4e-6;
inline constexpr double fp16_rounding = 0x1p-11;

/// Each element may be off by `rounding` times its value, and `arithmetic_error` times its size. What is not finite
/// must match.
testing::AssertionResult is_close(const Values& actual, const Values& expected, const Values& sizes,
                                  double rounding = 0);
testing::AssertionResult is_exactly(const Values& actual, const Values& expected);

enum class Stored { float64, float32, bfloat16, float16, int32, pool_choice, record };

/// Holds a step's buffers, each in an allocation of exactly its size so that memory checkers see an overrun.
class Bench {
 public:
  explicit Bench(Precision precision) : precision_(precision) {}

  Buffer add(Stored stored);
  Buffer tensor() {
    if (precision_ == Precision::fp16) return add(Stored::float16);
    return add(precision_ == Precision::bf16 ? Stored::bfloat16 : Stored::float32);
  }
  Buffer floats() { return add(Stored::float32); }
  Buffer record() { return add(Stored::record); }

  /// These do nothing to an absent buffer. Values must be exact in the buffer's type.
  void set(Buffer buffer, const Values& values);
  void set_to_nan(Buffer buffer, size_t count);
  void set_bytes(Buffer buffer, std::span<const std::byte> bytes);
  template <typename Record>
  void set_record(Buffer buffer, const Record& record) {
    set_bytes(buffer, std::as_bytes(std::span(&record, 1)));
  }

  Values get(Buffer buffer) const;
  template <typename Record>
  Record get_record(Buffer buffer) const {
    Record record;
    std::memcpy(&record, slots_.at(buffer.id).image.data(), sizeof record);
    return record;
  }
  /// A buffer that holds these keys.
  Buffer keys(const std::vector<SampleKey>& keys);
  /// Makes steps see the buffer from this many bytes on, so that it is not aligned.
  void skip(Buffer buffer, size_t bytes) { slots_.at(buffer.id).skipped = bytes; }

  std::unique_ptr<Operator> make(const Step& step, int64_t micro_batch = 1,
                                 const std::vector<int64_t>& pass_sizes = {1}) const;
  /// Runs twice from the same start, on different rubbish in the workspace. It expects the same bits from both, and no
  /// change outside `written`.
  void run(Operator& op, const Pass& pass, std::initializer_list<Buffer> written);

 private:
  using Bytes = std::vector<std::byte>;
  struct Slot {
    Stored stored;
    Bytes image;  ///< what the host last set or read
    Memory memory;
    size_t skipped = 0;
  };

  std::vector<Bytes> run_once(Operator& op, const Pass& pass, std::byte rubbish);

  Precision precision_;
  std::vector<Slot> slots_;
};

/// A test that runs in each precision of its suite.
class PrecisionTest : public testing::TestWithParam<Precision> {
 public:
  static std::string name_of(const testing::TestParamInfo<Precision>& info);

 protected:
  void SetUp() override;
  static Values exact(Values values) { return rounded(std::move(values), GetParam()); }
  /// The relative error of rounding once to the activations' type.
  static double rounding() {
    return GetParam() == Precision::bf16 ? 0x1p-8 : GetParam() == Precision::fp16 ? fp16_rounding : 0x1p-24;
  }
};

}  // namespace hpctrain::models::test
