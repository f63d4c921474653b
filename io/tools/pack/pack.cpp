#include "io/tools/pack/pack.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <memory>
#include <set>
#include <utility>

#include "core/log.hpp"
#include "core/text.hpp"
#include "io/data/conventions/dimensions.hpp"
#include "io/data/conventions/file_pairing.hpp"
#include "io/data/index/file_patterns.hpp"
#include "io/data/index/survey.hpp"
#include "io/hdf5/objects.hpp"
#include "io/tools/inspect/names.hpp"
#include "io/tools/named_files.hpp"
#include "io/tools/pack/sample_files.hpp"
#include "io/tools/pack/shard_marks.hpp"
#include "io/tools/pack/shard_set.hpp"
#include "io/tools/pack/shard_writer.hpp"
#include "io/tools/pack/shuffled_source.hpp"

namespace hpctrain::tools {
namespace {

/// One dataset of every shard.
struct PackedPart {
  const char* name;
  std::unique_ptr<SampleSource> source;
  ShardStorage storage;
};

void warn_of_shell_order(const std::vector<std::string>& files) {
  const auto odd = data::first_in_shell_order(files);
  if (odd == files.end()) return;
  log::warning(fmt::format("{} is packed before {}, as it was given", *odd, *(odd + 1)),
               "Put a glob in quotes to have its files in the order of their numbers, as training takes them.");
}

/// netCDF's `y` is often an axis.
bool has_default_targets(const std::string& path) {
  if (!is_hdf5_file(path) || !data::SurveyedFile(path).has("y")) return false;
  const hdf5::Lock lock;
  const hdf5::Object file = hdf5::open_read_only(path);
  const hid_t id = H5Dopen2(file.get(), data::stored_path(file.get(), "y").c_str(), H5P_DEFAULT);
  if (id < 0) return true;  // The survey will say what is wrong with it.
  const hdf5::Object dataset(id);
  return !data::is_netcdf_variable(id) || !data::is_dimension_scale(id) ||
         hdf5::shape_of(hdf5::own(H5Dget_space(id)).get()).size() > 1;
}

std::vector<std::string>::const_iterator first_out_of_order(const std::vector<std::string>& files) {
  return std::ranges::adjacent_find(
      files, [](const std::string& one, const std::string& next) { return data::naturally_before(next, one); });
}

/// Where only the order of the files pairs the samples, it must not be in doubt.
void refuse_doubtful_order(const std::vector<std::string>& files, std::string_view option, bool both_are_lists) {
  const auto odd = both_are_lists ? first_out_of_order(files) : data::first_in_shell_order(files);
  if (odd == files.end()) return;
  throw Error(ExitCode::usage,
              fmt::format("{} has {} before {}, so it is not clear in which order samples and targets belong together",
                          option, *odd, *(odd + 1)),
              "Put a glob in quotes to have its files in the order of their numbers. If the order given is right, "
              "rename or link the files so that their numbers follow it.");
}

Error unpaired_names(const std::vector<std::string>& inputs, const std::vector<std::string>& targets) {
  return {ExitCode::usage,
          fmt::format("the names of the inputs, {} to {}, do not tell which of the targets, {} to {}, are theirs, nor "
                      "in which order",
                      inputs.front(), inputs.back(), targets.front(), targets.back()),
          "Check that no file is missing. Rename or link the files so that each pair has the same number or stem."};
}

/// Puts as many files of targets as of inputs in the inputs' order. Gives false if neither their names nor their order
/// pairs them.
bool pair_files(const std::vector<std::string>& inputs, std::vector<std::string>& targets) {
  if (inputs.size() != targets.size()) {
    const bool both_are_lists = inputs.size() > 1 && targets.size() > 1;
    refuse_doubtful_order(inputs, "--inputs", both_are_lists);
    refuse_doubtful_order(targets, "--targets", both_are_lists);
    return true;
  }
  // The names of pipes carry no information.
  if (std::error_code ignored;
      std::filesystem::is_fifo(inputs.front(), ignored) || std::filesystem::is_fifo(targets.front(), ignored))
    return true;
  const std::optional<std::vector<std::string>> paired = data::paired_by_name(inputs, targets);
  if (!paired && data::names_contradict(inputs, targets)) throw unpaired_names(inputs, targets);
  if (!paired) return first_out_of_order(inputs) == inputs.end() && first_out_of_order(targets) == targets.end();
  if (*paired != targets) log::info("the targets are taken in the order of the inputs, paired by their names");
  targets = *paired;
  return true;
}

/// The lists may be split into files differently, but their first files must match, and so must their last.
void refuse_other_roles(const std::vector<std::string>& inputs, const std::vector<std::string>& targets) {
  const auto check = [](const std::string& input, const std::string& target) {
    const std::vector<NamedRole> roles =
        roles_among({std::filesystem::path(input).filename(), std::filesystem::path(target).filename()});
    if (!roles[0].role || !roles[1].role || roles[0].role == roles[1].role) return;
    throw Error(ExitCode::usage, fmt::format("{} and {} are named for different splits", input, target),
                "Give the inputs and the targets of one split. If they do belong together, rename or link one.");
  };
  for (size_t file = 0; file < (inputs.size() == targets.size() ? inputs.size() : 1); ++file)
    check(inputs[file], targets[file]);
  check(inputs.back(), targets.back());
}

/// Training could not tell the copies from other samples, and might hold out one of a pair.
void refuse_repeated_inputs(const std::vector<data::StoredArray>& arrays) {
  std::map<std::string, const data::StoredArray*> seen;
  for (const data::StoredArray& array : arrays) {
    // Links lead to the same values under other names.
    const std::string values = array.offset ? fmt::format("{} {}", identity_of(array.path_of_values()), *array.offset)
                                            : identity_of(array.file);
    const auto [earlier, is_new] = seen.try_emplace(values, &array);
    if (is_new) continue;
    throw Error(ExitCode::usage,
                fmt::format("--inputs has the same data twice: {} and {}", earlier->second->file, array.file),
                "Give each file once.");
  }
}

/// The result is empty if there are no targets.
std::vector<std::string> find_target_files(const PackOptions& options, const std::vector<std::string>& inputs) {
  if (!options.targets.empty()) return files_named_by(options.targets, "--targets");
  const bool asked = options.target_dataset || options.target_axes;
  if (asked && !is_hdf5_file(inputs.front())) {
    throw Error(ExitCode::usage, inputs.front() + " is not an HDF5 file, so it cannot hold the targets too",
                "Name their files with --targets.");
  }
  return asked || has_default_targets(inputs.front()) ? inputs : std::vector<std::string>{};
}

/// The inputs in `files`, and their targets if there are any, whose files it adds.
std::vector<PackedPart> open_parts(const PackOptions& options, std::vector<std::string>& files) {
  std::vector<std::string> target_files = find_target_files(options, files);
  const bool paired = target_files.empty() || pair_files(files, target_files);
  if (!target_files.empty()) refuse_other_roles(files, target_files);
  warn_of_shell_order(files);
  auto inputs = std::make_unique<SampleFiles>(files, options.input_dataset, "--input-dataset");
  refuse_repeated_inputs(inputs->arrays());
  const auto arrange = [&](const std::vector<data::StoredArray>& targets) {
    inputs->arrange(arrange_inputs(inputs->arrays(), options.input_axes, targets));
  };
  // Faults of the inputs come first, unless their format needs the targets to tell which axis is N.
  const bool needs_targets = std::ranges::any_of(
      inputs->arrays(), [](const data::StoredArray& array) { return array.from_matlab || !array.dimensions.empty(); });
  if (!needs_targets) arrange({});
  std::unique_ptr<SampleFiles> targets;
  std::vector<data::StoredArray> target_arrays;
  if (!target_files.empty()) {
    targets = std::make_unique<SampleFiles>(target_files, options.target_dataset.value_or("y"), "--target-dataset");
    target_arrays = targets->arrays();
  }
  if (needs_targets) arrange(target_arrays);
  if (targets) targets->arrange(arrange_targets(std::move(target_arrays), options.target_axes, inputs->arrangement()));
  // Files that all differ in length can be paired in only one way.
  const std::vector<int64_t>& rows = inputs->arrangement().rows;
  if (!paired && std::set(rows.begin(), rows.end()).size() < rows.size()) throw unpaired_names(files, target_files);
  files.insert(files.end(), target_files.begin(), target_files.end());
  std::vector<PackedPart> parts;
  parts.push_back({"x", std::move(inputs)});
  if (targets) parts.push_back({"y", std::move(targets)});
  return parts;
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
    // While shuffling, each part holds a block, and scattering or writing takes up to two more.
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
      mark_as_shard(file.get());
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
  log::info(fmt::format("wrote {} of {} {}{} in {}: {}{}", counted(inputs.samples, "sample"),
                        data::shape_text(inputs.shape), data::type_name(inputs.type),
                        parts.size() > 1 ? "" : ", without targets,", counted(shards, "shard"),
                        set.final_path(0).string(), last));
  if (!inputs.axes) {
    log::warning("the inputs' shape does not tell which axis holds the channels",
                 "Set data.input_axes to train on them, or pack them with --input-axes.");
  }
}

}  // namespace

void pack(const PackOptions& options) {
  std::vector<std::string> files = files_named_by(options.inputs, "--inputs");
  std::vector<PackedPart> parts = open_parts(options, files);
  const SampleLayout inputs = parts.front().source->layout();
  check_packing(options, inputs.samples);
  choose_storage(parts, options);

  ShardSet set(options.prefix, options.shards, options.overwrite, files);
  if (options.shuffle_seed) shuffle_parts(parts, *options.shuffle_seed, set, options.memory);
  write_shards(parts, set, options);
  set.publish();
  report_packing(parts, set, options.shards);
  if (options.shuffle_seed && !inputs.dimensions.empty() && inputs.dimensions.front().is_time) {
    log::warning("the samples were times, and --shuffle has mixed neighbouring ones",
                 "Validate on other files: data.validation_fraction is refused, as it would hold out near copies.");
  }
}

}  // namespace hpctrain::tools
