#include "tests/models/operators/bench.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <thread>

namespace hpctrain::models::test {
namespace {

/// Ends the device before static destructors take its libraries away.
struct DeviceOwner : testing::Environment {
  void TearDown() override { owned.reset(); }
  std::unique_ptr<Device> owned;
};
auto* const device_owner = static_cast<DeviceOwner*>(testing::AddGlobalTestEnvironment(new DeviceOwner));

/// NaN in every floating-point type.
constexpr std::byte nan_byte{0xff};

size_t element_bytes(Stored stored) {
  if (stored == Stored::float64) return 8;
  return stored == Stored::float32 || stored == Stored::int32 ? 4 : 2;
}

uint64_t encode(Stored stored, double value) {
  if (stored == Stored::float64) return std::bit_cast<uint64_t>(value);
  if (stored == Stored::int32 || stored == Stored::pool_choice) return static_cast<int32_t>(value);
  if (stored == Stored::float16) return Float16(static_cast<float>(value)).bits;
  return std::bit_cast<uint32_t>(static_cast<float>(value)) >> (stored == Stored::bfloat16 ? 16 : 0);
}

double decode(Stored stored, uint64_t bits) {
  if (stored == Stored::float64) return std::bit_cast<double>(bits);
  if (stored == Stored::int32 || stored == Stored::pool_choice) return static_cast<int32_t>(bits);
  if (stored == Stored::float16) return widen_bits<Float16>(bits);
  return std::bit_cast<float>(static_cast<uint32_t>(bits) << (stored == Stored::bfloat16 ? 16 : 0));
}

bool same_value(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

}  // namespace

Device& device() {
  if (!device_owner->owned) device_owner->owned = make_device_under_test();
  return *device_owner->owned;
}

void finish_work() {
  const auto event = device().make_event();
  event->record();
  while (!event->query()) std::this_thread::yield();
}

testing::AssertionResult is_close(const Values& actual, const Values& expected, const Values& sizes, double rounding) {
  if (actual.size() != expected.size() || actual.empty()) {
    return testing::AssertionFailure() << actual.size() << " values for " << expected.size();
  }
  // fp16's subnormal numbers are as far apart as its smallest normal ones, and tests reach them.
  const double smallest_normal = rounding == fp16_rounding ? 0x1p-14 : 0;
  const auto allowed = [&](size_t i) {
    return rounding * std::max(std::abs(expected[i]), smallest_normal) + arithmetic_error * sizes.at(i);
  };
  std::vector<size_t> wrong;
  for (size_t i = 0; i < actual.size(); ++i) {
    const bool near = std::isfinite(expected[i]) && std::abs(actual[i] - expected[i]) <= allowed(i);
    if (!near && !same_value(actual[i], expected[i])) wrong.push_back(i);
  }
  if (wrong.empty()) return testing::AssertionSuccess();
  const size_t first = wrong.front();
  return testing::AssertionFailure() << wrong.size() << " of " << actual.size() << " values are wrong, from " << first
                                     << " to " << wrong.back() << "; the first is " << actual[first] << ", not "
                                     << expected[first] << " within " << allowed(first);
}

testing::AssertionResult is_exactly(const Values& actual, const Values& expected) {
  return is_close(actual, expected, Values(expected.size()));
}

Buffer Bench::add(Stored stored) {
  slots_.push_back({stored});
  return {static_cast<int>(slots_.size()) - 1};
}

void Bench::set(Buffer buffer, const Values& values) {
  if (!buffer) return;
  const Stored stored = slots_.at(buffer.id).stored;
  Bytes bytes(values.size() * element_bytes(stored));
  for (size_t i = 0; i < values.size(); ++i) {
    const uint64_t bits = encode(stored, values[i]);
    ASSERT_TRUE(same_value(decode(stored, bits), values[i])) << "the buffer cannot hold " << values[i];
    std::memcpy(&bytes[i * element_bytes(stored)], &bits, element_bytes(stored));
  }
  set_bytes(buffer, bytes);
}

void Bench::set_to_nan(Buffer buffer, size_t count) {
  if (buffer) set_bytes(buffer, Bytes(count * element_bytes(slots_.at(buffer.id).stored), nan_byte));
}

void Bench::set_bytes(Buffer buffer, std::span<const std::byte> bytes) {
  Slot& slot = slots_.at(buffer.id);
  if (slot.image.size() != bytes.size()) slot.memory = device().allocate(bytes.size());
  slot.image.assign(bytes.begin(), bytes.end());
}

Values Bench::get(Buffer buffer) const {
  const Slot& slot = slots_.at(buffer.id);
  Values values(slot.image.size() / element_bytes(slot.stored));
  for (size_t i = 0; i < values.size(); ++i) {
    uint64_t bits = 0;
    std::memcpy(&bits, &slot.image[i * element_bytes(slot.stored)], element_bytes(slot.stored));
    values[i] = decode(slot.stored, bits);
  }
  return values;
}

Buffer Bench::keys(const std::vector<SampleKey>& keys) {
  const Buffer buffer = record();
  set_bytes(buffer, std::as_bytes(std::span(keys)));
  return buffer;
}

std::unique_ptr<Operator> Bench::make(const Step& step, int64_t micro_batch,
                                      const std::vector<int64_t>& pass_sizes) const {
  return device().make_operator(step, {.precision = precision_, .micro_batch = micro_batch, .pass_sizes = pass_sizes});
}

std::vector<Bench::Bytes> Bench::run_once(Operator& op, const Pass& pass, std::byte rubbish) {
  size_t total = op.workspace_bytes();
  for (const Slot& slot : slots_) total += 2 * slot.image.size();
  const Memory staging = device().allocate_host(total);
  std::byte* next = staging.get();

  Addresses addresses;
  for (const Slot& slot : slots_) {
    addresses.add(slot.memory.get() + slot.skipped);
    std::ranges::copy(slot.image, next);
    device().upload(slot.memory.get(), next, slot.image.size());
    next += slot.image.size();
  }
  Memory workspace;
  if (op.workspace_bytes() > 0) {
    workspace = device().allocate(op.workspace_bytes());
    std::fill_n(next, op.workspace_bytes(), rubbish);
    device().upload(workspace.get(), next, op.workspace_bytes());
    next += op.workspace_bytes();
  }

  op.run(pass, addresses, workspace.get());

  std::vector<std::span<std::byte>> downloads;
  for (const Slot& slot : slots_) {
    device().download(next, slot.memory.get(), slot.image.size());
    downloads.emplace_back(next, slot.image.size());
    next += slot.image.size();
  }
  finish_work();
  std::vector<Bytes> images;
  images.reserve(downloads.size());
  for (const auto& bytes : downloads) images.emplace_back(bytes.begin(), bytes.end());
  return images;
}

void Bench::run(Operator& op, const Pass& pass, std::initializer_list<Buffer> written) {
  const std::vector<Bytes> first = run_once(op, pass, nan_byte);
  const std::vector<Bytes> second = run_once(op, pass, std::byte{0x42});
  for (int id = 0; id < std::ssize(slots_); ++id) {
    EXPECT_TRUE(first[id] == second[id]) << "buffer " << id << " differs between two runs";
    const bool may_change = std::ranges::find(written, Buffer{id}) != written.end();
    EXPECT_TRUE(may_change || first[id] == slots_[id].image) << "buffer " << id << " is only to be read";
    slots_[id].image = first[id];
  }
}

std::string PrecisionTest::name_of(const testing::TestParamInfo<Precision>& info) {
  if (info.param == Precision::fp16) return "fp16";
  return info.param == Precision::bf16 ? "bf16" : info.param == Precision::tf32 ? "tf32" : "fp32";
}

void PrecisionTest::SetUp() {
  if (!device().supports(GetParam())) GTEST_SKIP() << device().name() << " lacks this precision";
}

}  // namespace hpctrain::models::test
