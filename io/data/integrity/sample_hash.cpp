#include "io/data/integrity/sample_hash.hpp"

#include <xxhash.h>

#include <algorithm>
#include <type_traits>
#include <utility>

#include "core/error.hpp"
#include "io/data/volumes/volumes.hpp"

namespace hpctrain::data {
namespace {

constexpr int64_t values_in_a_link = 4096;

/// Calls `take(values, count)` for the kept channels' values in C,D,H,W order, as float64 and a link at a time.
template <typename T, typename Take>
void for_each_link(const T* input, const InputFormat& format, double* link, Take take) {
  using Real = std::conditional_t<sizeof(T) == 2, float, double>;
  const Extent& extent = format.shape.extent;
  int64_t used = 0;
  for (const int64_t channel : format.channel_offsets) {
    for (int64_t line = 0; line < extent.d * extent.h; ++line) {
      const T* values = input + channel + line / extent.h * format.strides.d + line % extent.h * format.strides.h;
      for (int64_t w = 0; w < extent.w;) {
        const int64_t count = std::min(extent.w - w, values_in_a_link - used);
        // Adding 0 turns -0 into 0.
        for (int64_t at = 0; at < count; ++at)
          link[used + at] = static_cast<double>(static_cast<Real>(values[(w + at) * format.strides.w])) + 0.0;
        w += count;
        used += count;
        if (used == values_in_a_link) take(link, std::exchange(used, 0));
      }
    }
  }
  if (used > 0) take(link, used);
}

}  // namespace

void SampleHash::append(const SampleHash& later) {
  sum += later.sum;
  for (const SampleRange& range : later.refused) {
    if (!refused.empty() && refused.back().first + refused.back().count == range.first) {
      refused.back().count += range.count;
    } else {
      refused.push_back(range);
    }
  }
}

std::optional<SampleHash> SampleHasher::hash(const ShardRange& range, const std::function<bool()>& after_piece) {
  SampleHash hash;
  const int64_t step = dataset_.volumes() ? 1 : reader_.samples_at_once(range.shard);
  for (int64_t first = range.samples.first, end = first + range.samples.count; first < end; first += step) {
    if (!add_piece({first, std::min(step, end - first)}, hash, after_piece)) return std::nullopt;
  }
  return hash;
}

// Bisection finds a few bad samples among many in few reads.
bool SampleHasher::add_piece(SampleRange samples, SampleHash& hash, const std::function<bool()>& after_piece) {
  try {
    if (dataset_.volumes()) {
      const std::optional<uint64_t> sum = dataset_.volumes()->hash(samples.first, after_piece);
      hash.sum += sum.value_or(0);
      return sum.has_value();
    }
    reader_.read(samples);
  } catch (const Error& fault) {
    if (fault.code() != ExitCode::bad_data) throw;
    if (samples.count == 1) {
      hash.append({0, {samples}});
      return after_piece();
    }
    const int64_t half = samples.count / 2;
    return add_piece({samples.first, half}, hash, after_piece) &&
           add_piece({samples.first + half, samples.count - half}, hash, after_piece);
  }
  for (int64_t index = 0; index < samples.count; ++index)
    hash.sum += hash_of(samples.first + index, reader_.input(index), reader_.target(index));
  return after_piece();
}

uint64_t SampleHasher::hash_of(int64_t sample, const std::byte* input, const std::byte* target) {
  values_.resize(values_in_a_link);
  auto chain = static_cast<uint64_t>(sample);
  const InputFormat& format = dataset_.input_format();
  visit_element_type(format.type, [&]<typename T>(std::type_identity<T>) {
    for_each_link(reinterpret_cast<const T*>(input), format, values_.data(), [&](const double* link, int64_t count) {
      chain = XXH3_64bits_withSeed(link, count * sizeof(double), chain);
    });
  });
  return XXH3_64bits_withSeed(target, dataset_.target_bytes(), chain);
}

}  // namespace hpctrain::data
