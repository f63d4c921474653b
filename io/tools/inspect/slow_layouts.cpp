#include "io/tools/inspect/slow_layouts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/log.hpp"
#include "core/shape.hpp"
#include "core/text.hpp"
#include "io/data/axes.hpp"
#include "io/data/storage/chunk_codec.hpp"
#include "io/tools/named_files.hpp"

namespace hpctrain::tools {
namespace {

std::optional<std::string> chunking_fault(const data::Shard& shard, int64_t sample_bytes) {
  const data::StoredArray& array = shard.array;
  const int64_t samples = shard.sample_axis ? std::min(array.chunk[*shard.sample_axis], shard.rows()) : 1;
  int64_t pieces = 1;
  for (int axis = 0; axis < std::ssize(array.shape); ++axis) {
    if (axis != shard.sample_axis) pieces *= ceil_div(array.shape[axis], array.chunk[axis]);
  }
  const int64_t block_bytes = samples * sample_bytes;
  const bool coarse = samples > 1 && block_bytes > (samples > 256 ? 256 << 10 : 16 << 20);
  const bool scattered = pieces >= 4 && (samples >= 16 || data::product(array.chunk) * array.type.bytes < 1024);
  if (!coarse && !scattered) return std::nullopt;
  return fmt::format("a sample of {} lies in {}, which {} {} and {}", format_bytes(sample_bytes),
                     counted(pieces, "chunk"), pieces > 1 ? "hold" : "holds", counted(samples, "sample"),
                     format_bytes(block_bytes));
}

std::optional<std::string> layout_fault(const data::Shard& shard, const DatasetFacts& facts, size_t files) {
  for (const NamedFilter& filter : facts.filters) {
    if (data::can_decode(std::array{data::Filter{filter.id}})) continue;
    return "HDF5 decodes " + filter.name + " on one thread only";
  }
  const int64_t sample_bytes = data::product(shard.sample_shape()) * shard.array.type.bytes;
  if (files > 1000 && shard.rows() * sample_bytes < 256 << 10) {
    return fmt::format("it is cut into {} files of only {}", files, format_bytes(shard.rows() * sample_bytes));
  }
  if (!shard.array.chunk.empty()) return chunking_fault(shard, sample_bytes);
  if (shard.rows() == 1 || shard.has_whole_rows()) return std::nullopt;
  return "N is not its first axis, so each sample is scattered through the whole file";
}

std::string shell_word(const std::string& word) {
  constexpr auto plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./";
  if (word.find_first_not_of(plain) == std::string::npos) return word;
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  return quoted + "'";
}

std::string file_words(const std::string& option, const std::vector<std::string>& files) {
  if (files.empty()) return "";
  std::string words = " " + option;
  // A plain name needs none of the escapes of a pattern.
  const std::vector<std::string> patterns = patterns_for(files);
  for (const std::string& word : patterns.size() < files.size() ? patterns : files) words += " " + shell_word(word);
  return words;
}

std::string pack_command(const Choice& choice) {
  const SplitChoice& split = choice.training;
  const data::StoredArray& array = choice.input->arrays.front();
  const double bytes = static_cast<double>(data::product(array.shape) * array.type.bytes) * std::ssize(split.files);
  return fmt::format("hpctrain pack{}{} --input-dataset {}{} --input-axes {} --output packed/train --shards {:.0f}",
                     file_words("--inputs", split.files), file_words("--targets", split.target_files),
                     shell_word(split.input), choice.target ? " --target-dataset " + shell_word(split.target) : "",
                     choice.readings.front().axes, std::ceil(bytes / 0x1p32));
}

}  // namespace

void warn_of_slow_layout(const Choice& choice) {
  const data::Shard shard{choice.input->arrays.front(), data::find_axis(choice.readings.front().axes, 'N')};
  if (const auto fault = layout_fault(shard, choice.input->facts, choice.training.files.size())) {
    log::warning(fmt::format("{} is slow to read in a shuffled order: {}", data::place_of(shard.array), *fault),
                 "Copy it into contiguous shards, with --gzip if space is short:\n  " + pack_command(choice));
  }
}

}  // namespace hpctrain::tools
