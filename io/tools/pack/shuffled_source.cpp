#include "io/tools/pack/shuffled_source.hpp"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <system_error>
#include <utility>

#include "core/shape.hpp"
#include "io/data/sampling/permutation.hpp"
#include "io/tools/pack/shard_set.hpp"

namespace hpctrain::tools {

ShuffledSource::ShuffledSource(SampleSource& source, uint64_t seed, std::filesystem::path scratch, size_t block_bytes,
                               Progress& progress)
    : layout_(source.layout()),
      path_(std::move(scratch)),
      scratch_(path_, std::ios::in | std::ios::out | std::ios::trunc | std::ios::binary),
      bucket_rows_(std::clamp<int64_t>(static_cast<int64_t>(block_bytes / record_bytes()), 1, layout_.samples)) {
  // Consecutive samples are no longer consecutive times.
  if (!layout_.dimensions.empty()) {
    layout_.has_mixed_times |= layout_.dimensions.front().is_time;
    layout_.dimensions.front() = {"sample"};
  }
  check_scratch();
  // The open file is unlinked, so that it goes with the process, however that ends.
  std::error_code ignored;
  std::filesystem::remove(path_, ignored);
  bucket_.resize(bucket_rows_ * layout_.sample_bytes());
  scatter(source, seed, progress);
}

void ShuffledSource::check_scratch() const {
  if (!scratch_) throw write_fault(path_, std::generic_category().message(errno));
}

void ShuffledSource::scatter(SampleSource& source, uint64_t seed, Progress& progress) {
  // No epoch has the number -1. An epoch of training with the same permutation would undo the shuffle.
  const data::Permutation new_position(seed, -1, layout_.samples);
  const size_t bytes = layout_.sample_bytes();
  std::vector<int64_t> filled;
  std::vector<std::pair<int64_t, int64_t>> moves;
  for (int64_t first = 0; first < layout_.samples; first += bucket_rows_) {
    const int64_t count = std::min(bucket_rows_, layout_.samples - first);
    source.read(count, bucket_.data());
    filled.resize(bucket_rows_ > 1 ? ceil_div(layout_.samples, bucket_rows_) : 0);
    moves.resize(count);
    for (int64_t row = 0; row < count; ++row) moves[row] = {new_position[first + row], row};
    std::sort(moves.begin(), moves.end());
    int64_t next_slot = -1;
    for (const auto& [position, row] : moves) {
      const int64_t bucket = position / bucket_rows_;
      const int64_t slot = bucket * bucket_rows_ + (filled.empty() ? 0 : filled[bucket]++);
      if (slot != next_slot) scratch_.seekp(static_cast<std::streamoff>(slot * record_bytes()));
      next_slot = slot + 1;
      scratch_.write(reinterpret_cast<const char*>(&position), sizeof(position));
      scratch_.write(reinterpret_cast<const char*>(&bucket_[row * bytes]), static_cast<std::streamsize>(bytes));
      check_scratch();
    }
    progress.add(count * bytes);
  }
  scratch_.flush().seekp(0);
  check_scratch();
}

void ShuffledSource::load_bucket() {
  const size_t bytes = layout_.sample_bytes();
  const int64_t rows = std::min(bucket_rows_, layout_.samples - next_row_);
  for (int64_t record = 0; record < rows; ++record) {
    int64_t position = 0;
    scratch_.read(reinterpret_cast<char*>(&position), sizeof(position));
    check_scratch();
    if (position < next_row_ || position >= next_row_ + rows) throw write_fault(path_, "it reads back changed");
    scratch_.read(reinterpret_cast<char*>(&bucket_[(position - next_row_) * bytes]),
                  static_cast<std::streamsize>(bytes));
  }
  check_scratch();
}

void ShuffledSource::read(int64_t count, std::byte* values) {
  const size_t bytes = layout_.sample_bytes();
  while (count > 0) {
    const int64_t used = next_row_ % bucket_rows_;
    if (used == 0) load_bucket();
    const int64_t rows = std::min(count, bucket_rows_ - used);
    std::memcpy(values, &bucket_[used * bytes], rows * bytes);
    values += rows * bytes;
    count -= rows;
    next_row_ += rows;
  }
}

}  // namespace hpctrain::tools
