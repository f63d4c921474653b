#include "io/data/integrity/fingerprint.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

#include <algorithm>
#include <bit>

#include "io/data/index/stored_array.hpp"
#include "io/data/shared_work.hpp"

namespace hpctrain::data {
namespace {

static_assert(std::endian::native == std::endian::little);

struct SampleRun {
  int64_t first;
  int64_t count;
};

int64_t affordable_samples(int64_t sample_values) { return std::max<int64_t>(2, (1 << 26) / sample_values); }

/// A small column is hashed whole. Of a large one only a few runs are, since each may cost the decoding of a chunk.
std::vector<SampleRun> runs_to_hash(int64_t samples, int64_t sample_values) {
  constexpr int64_t run_values = 1 << 16;
  const int64_t length = std::max<int64_t>(1, run_values / sample_values);
  const int64_t affordable = affordable_samples(sample_values);
  std::vector<SampleRun> runs;
  if (samples <= affordable) {
    for (int64_t first = 0; first < samples; first += length)
      runs.push_back({first, std::min(length, samples - first)});
  } else {
    const int64_t count = std::min<int64_t>(affordable, 256);
    for (int64_t run = 0; run < count; ++run) runs.push_back({run * (samples - length) / (count - 1), length});
  }
  return runs;
}

std::string column_fingerprint(int64_t samples, const HashedColumn& column, RankGroup& ranks) {
  const std::vector<SampleRun> runs = runs_to_hash(samples, product(column.shape));
  const std::vector<uint64_t> hashes = share_work(ranks, std::ssize(runs), [&](int64_t run) {
    ValueHash hash;
    column.add_samples(runs[run].first, runs[run].count, hash);
    return hash.finish();
  });
  return fmt::format("({}) {:016x}", fmt::join(column.shape, ","),
                     XXH3_64bits(hashes.data(), hashes.size() * sizeof(uint64_t)));
}

}  // namespace

ValueHash::ValueHash() : state_(std::make_unique<XXH3_state_t>()) { XXH3_64bits_reset(state_.get()); }

ValueHash::~ValueHash() = default;

void ValueHash::flush() {
  XXH3_64bits_update(state_.get(), pending_.data(), used_ * sizeof(double));
  used_ = 0;
}

uint64_t ValueHash::finish() {
  flush();
  return XXH3_64bits_digest(state_.get());
}

bool is_hashed_whole(int64_t samples, int64_t sample_values) { return samples <= affordable_samples(sample_values); }

std::string without_order(const std::string& fingerprint) {
  return fingerprint.substr(0, fingerprint.find(", blocks "));
}

std::string of_inputs_alone(const std::string& fingerprint) {
  return fingerprint.substr(0, fingerprint.find(", targets "));
}

std::string without_values(const std::string& fingerprint) {
  constexpr size_t hash_digits = 16;
  std::string text = fingerprint;
  for (size_t at = text.find(") "); at != std::string::npos; at = text.find(") ", at + 1))
    text.erase(at + 1, 1 + hash_digits);
  return text;
}

std::string fingerprint_samples(int64_t samples, const HashedColumn& inputs, const HashedColumn& targets,
                                RankGroup& ranks) {
  const std::string of_inputs = column_fingerprint(samples, inputs, ranks);
  return fmt::format("{} samples, inputs {}, targets {}", samples, of_inputs,
                     column_fingerprint(samples, targets, ranks));
}

}  // namespace hpctrain::data
