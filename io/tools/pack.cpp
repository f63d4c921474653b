#include "io/tools/pack.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "core/log.hpp"
#include "core/text.hpp"
#include "io/data/file_patterns.hpp"
#include "io/data/survey.hpp"
#include "io/hdf5/objects.hpp"
#include "io/tools/named_files.hpp"
#include "io/tools/sample_files.hpp"
#include "io/tools/shard_set.hpp"
#include "io/tools/shard_writer.hpp"
#include "io/tools/shuffled_source.hpp"

namespace hpctrain {
namespace {

/// One dataset of every shard.
struct PackedPart {
  const char* name;
  std::unique_ptr<SampleSource> source;
  ShardStorage storage;
};

void warn_of_shell_order(const std::vector<std::string>& words) {
  const auto odd = std::is_sorted_until(words.begin(), words.end(), naturally_before);
  if (odd == words.end() || !std::is_sorted(words.begin(), words.end())) return;
  log::warning(fmt::format("{} is packed before {}, as it was given", *(odd - 1), *odd),
               "Put a glob in quotes to have its files in the order of their numbers, as training takes them.");
}

bool has_default_targets(const std::string& path) { return is_hdf5_file(path) && SurveyedFile(path).has("y"); }

/// Empty if there are no targets.
std::vector<std::string> find_target_files(const PackOptions& options, const std::vector<std::string>& inputs) {
  if (!options.targets.empty()) return files_named_by(options.targets, "--targets");
  const bool asked = options.target_dataset || options.target_axes;
  if (asked && !is_hdf5_file(inputs.front())) {
    throw Error(ExitCode::usage, inputs.front() + " is not an HDF5 file, so it cannot hold the targets too",
                "Name their files with --targets.");
  }
  return asked || has_default_targets(inputs.front()) ? inputs : std::vector<std::string>{};
}

void check_packing(const PackOptions& options, int64_t samples) {
  if (options.shards < 1 || options.shards > samples) {
    throw Error(ExitCode::usage,
                fmt::format("cannot cut {} into {} shards", counted(samples, "sample"), options.shards),
                fmt::format("Give --shards from 1 to {}.", samples));
  }
  if (!options.prefix.has_filename()) {
    throw Error(ExitCode::usage,
                fmt::format("--output {} lacks the start of the shards' names", options.prefix.string()),
                fmt::format("Give a prefix such as {}.", (options.prefix / "train").string()));
  }
}

void choose_storage(std::vector<PackedPart>& parts, const PackOptions& options) {
  constexpr size_t usual_chunk_bytes = 16 << 10;
  constexpr size_t largest_chunk_bytes = 1 << 30;
  constexpr size_t smallest_chunked_target = 256;
  const SampleLayout& inputs = parts.front().source->layout();
  const int64_t wanted =
      options.chunk == 0 && options.gzip > 0 ? inputs.samples_within(usual_chunk_bytes) : options.chunk;
  const int64_t chunk = std::min(wanted, (inputs.samples - 1) / options.shards + 1);
  for (PackedPart& part : parts) {
    const SampleLayout& layout = part.source->layout();
    const bool chunked = &part == &parts.front() || layout.sample_bytes() >= smallest_chunked_target;
    // While shuffling, each part holds a block, and dealing or writing takes up to two more.
    part.storage = {chunked ? chunk : 0, options.gzip, options.memory / 4};
    if (const int64_t most = layout.samples_within(largest_chunk_bytes); chunk > most) {
      throw Error(ExitCode::usage, fmt::format("a chunk of {} would take over 1 GiB", counted(chunk, "sample")),
                  fmt::format("Give --chunk from 1 to {}.", most));
    }
  }
}

double bytes_to_pack(const std::vector<PackedPart>& parts) {
  double bytes = 0;
  for (const PackedPart& part : parts) {
    const SampleLayout& layout = part.source->layout();
    bytes += static_cast<double>(layout.samples) * static_cast<double>(layout.sample_bytes());
  }
  if (bytes <= 0x1p60) return bytes;
  throw Error(ExitCode::bad_data, "the shapes of the files to pack are impossibly large", "A file is damaged.");
}

void shuffle_parts(std::vector<PackedPart>& parts, uint64_t seed, const ShardSet& set, size_t memory) {
  Progress progress("shuffled", bytes_to_pack(parts), memory);
  for (PackedPart& part : parts) {
    part.source = std::make_unique<ShuffledSource>(*part.source, seed, set.scratch_path(part.name),
                                                   part.storage.block_bytes, progress);
  }
}

void write_shards(const std::vector<PackedPart>& parts, const ShardSet& set, const PackOptions& options) {
  Progress progress("written", bytes_to_pack(parts), options.memory);
  const int64_t samples = parts.front().source->layout().samples;
  for (int64_t number = 0; number < options.shards; ++number) {
    const int64_t rows = samples / options.shards + (number < samples % options.shards ? 1 : 0);
    try {
      hdf5::Object file = hdf5::create_file(set.staged_path(number));
      for (const PackedPart& part : parts) {
        write_samples(file.get(), part.name, *part.source, rows, part.storage, progress);
      }
      hdf5::close_file(std::move(file));
    } catch (const hdf5::Failure& failure) {
      throw write_fault(set.final_path(number), failure.what());
    }
  }
}

void report_packing(const std::vector<PackedPart>& parts, const ShardSet& set, int64_t shards) {
  const SampleLayout& inputs = parts.front().source->layout();
  const std::string last = shards > 1 ? " to " + set.final_path(shards - 1).filename().string() : "";
  log::info(fmt::format("wrote {} of {} {}{} in {}: {}{}", counted(inputs.samples, "sample"), shape_text(inputs.shape),
                        type_name(inputs.type), parts.size() > 1 ? "" : ", without targets,", counted(shards, "shard"),
                        set.final_path(0).string(), last));
  if (!inputs.axes) {
    log::warning("the inputs' shape does not tell which axis holds the channels",
                 "Set data.input_axes to train on them, or pack them with --input-axes.");
  }
}

}  // namespace

void pack(const PackOptions& options) {
  warn_of_shell_order(options.inputs);
  std::vector<std::string> files = files_named_by(options.inputs, "--inputs");
  auto inputs = std::make_unique<SampleFiles>(files, options.input_dataset, options.input_axes, nullptr);
  const SampleFiles* const samples = inputs.get();
  std::vector<PackedPart> parts;
  parts.push_back({"x", std::move(inputs)});
  if (const std::vector<std::string> targets = find_target_files(options, files); !targets.empty()) {
    parts.push_back({"y", std::make_unique<SampleFiles>(targets, options.target_dataset.value_or("y"),
                                                        options.target_axes, samples)});
    files.insert(files.end(), targets.begin(), targets.end());
  }
  check_packing(options, samples->layout().samples);
  choose_storage(parts, options);

  ShardSet set(options.prefix, options.shards, options.overwrite, files);
  if (options.shuffle_seed) shuffle_parts(parts, *options.shuffle_seed, set, options.memory);
  write_shards(parts, set, options);
  set.publish();
  report_packing(parts, set, options.shards);
}

}  // namespace hpctrain
