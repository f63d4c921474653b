#include "io/tools/pack.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <set>
#include <vector>

#include "core/log.hpp"
#include "core/text.hpp"
#include "io/data/axes.hpp"
#include "io/files/atomic_file.hpp"
#include "io/hdf5/objects.hpp"
#include "io/tools/idx_file.hpp"

namespace hpctrain {
namespace {

hid_t native_idx_type(ElementType type) {
  switch (type) {
    case ElementType::uint8: return H5T_NATIVE_UINT8;
    case ElementType::int8: return H5T_NATIVE_INT8;
    case ElementType::int16: return H5T_NATIVE_INT16;
    case ElementType::int32: return H5T_NATIVE_INT32;
    case ElementType::float32: return H5T_NATIVE_FLOAT;
    default: return H5T_NATIVE_DOUBLE;
  }
}

/// Nothing where they depend on the model, so that they are matched to its output when it is trained.
std::optional<std::string> packed_target_axes(const IdxFile& targets, const IdxFile& inputs) {
  if (targets.shape().size() == 1) return "N";
  std::optional<std::string> axes = guess_axes(inputs.shape());
  if (axes && targets.shape() == inputs.shape()) return axes;
  if (targets.shape().size() == 2 && sample_axes(axes.value_or("W")).find_first_of("DH") != std::string::npos) {
    return "NC";
  }
  return std::nullopt;
}

void copy_rows(IdxFile& source, int64_t rows, hid_t file, const char* name, const std::optional<std::string>& axes) {
  const hdf5::Lock lock;
  std::vector<int64_t> shape = source.shape();
  shape.front() = rows;
  const hdf5::Object space = hdf5::make_space(shape);
  const hid_t type = native_idx_type(source.type());
  hdf5::Object dataset = hdf5::own(H5Dcreate2(file, name, type, space.get(), H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
  if (axes) hdf5::write_text_attribute(dataset.get(), "axes", *axes);
  const int64_t piece = std::clamp<int64_t>(static_cast<int64_t>((size_t{4} << 20) / source.sample_bytes()), 1, rows);
  std::vector<std::byte> values(piece * source.sample_bytes());
  for (int64_t first = 0; first < rows; first += piece) {
    const int64_t count = std::min(piece, rows - first);
    source.read({values.data(), count * source.sample_bytes()});
    const hdf5::Object memory = hdf5::select_slab(space.get(), 0, first, count);
    hdf5::check(H5Dwrite(dataset.get(), type, memory.get(), space.get(), H5P_DEFAULT, values.data()));
  }
  // Closing writes what HDF5 has buffered.
  hdf5::check(H5Dclose(dataset.release()));
}

Error write_fault(const std::filesystem::path& path, const std::string& reason) {
  return {ExitCode::cannot_write, fmt::format("cannot write {}: {}", path.string(), reason),
          "Check the folder's permissions and free space, or choose another --output."};
}

void write_shard(const AtomicFile& shard, const std::filesystem::path& name, int64_t rows, IdxFile& inputs,
                 IdxFile& targets) {
  try {
    hdf5::Object file = hdf5::create_file(shard.temporary_path());
    copy_rows(inputs, rows, file.get(), "x", guess_axes(inputs.shape()));
    copy_rows(targets, rows, file.get(), "y", packed_target_axes(targets, inputs));
    hdf5::close_file(std::move(file));
  } catch (const hdf5::Failure& failure) {
    throw write_fault(name, failure.what());
  }
}

/// Creates the prefix's folder, and lists the shards that an earlier packing left there.
std::set<std::filesystem::path> prepare_folder(const std::filesystem::path& prefix) {
  const std::filesystem::path folder = prefix.has_parent_path() ? prefix.parent_path() : ".";
  const std::string start = prefix.filename().string() + "-";
  std::set<std::filesystem::path> shards;
  try {
    std::filesystem::create_directories(folder);
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
      const std::string stem = entry.path().stem();
      if (entry.path().extension() == ".h5" && stem.starts_with(start) && stem.size() >= start.size() + 3 &&
          stem.find_first_not_of("0123456789", start.size()) == std::string::npos) {
        shards.insert(prefix.parent_path() / entry.path().filename());
      }
    }
  } catch (const std::filesystem::filesystem_error& error) {
    throw write_fault(folder, error.code().message());
  }
  return shards;
}

void check_packing(const PackOptions& options, const IdxFile& inputs, const IdxFile& targets) {
  const int64_t samples = inputs.shape().front();
  if (targets.shape().front() != samples) {
    throw Error(ExitCode::bad_data,
                fmt::format("{} has {}, but {} has {}", options.inputs.string(), counted(samples, "sample"),
                            options.targets.string(), counted(targets.shape().front(), "target")),
                "Give the inputs and the targets of one data set.");
  }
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

std::filesystem::path shard_name(const PackOptions& options, int64_t number) {
  return fmt::format("{}-{:03}.h5", options.prefix.string(), number);
}

void report_packing(const PackOptions& options, const IdxFile& inputs) {
  const std::string last =
      options.shards > 1 ? " to " + shard_name(options, options.shards - 1).filename().string() : "";
  const std::vector<int64_t> sample(inputs.shape().begin() + 1, inputs.shape().end());
  log::info(fmt::format("wrote {} of {} {} in {}: {}{}", counted(inputs.shape().front(), "sample"), shape_text(sample),
                        type_name(inputs.type()), counted(options.shards, "shard"), shard_name(options, 0).string(),
                        last));
  if (!guess_axes(inputs.shape())) {
    log::warning("the inputs' shape does not tell which axis holds the channels",
                 "Set data.input_axes to train on them.");
  }
}

}  // namespace

void pack(const PackOptions& options) {
  IdxFile inputs(options.inputs);
  IdxFile targets(options.targets);
  check_packing(options, inputs, targets);
  const std::set<std::filesystem::path> earlier = prepare_folder(options.prefix);
  if (!earlier.empty() && !options.overwrite) {
    throw Error(ExitCode::cannot_write, earlier.begin()->string() + " exists already",
                "Add --overwrite to replace all shards of this prefix, or choose another --output.");
  }

  // No shard gets its name until both sources have proved whole.
  std::deque<AtomicFile> shards;
  const int64_t samples = inputs.shape().front();
  for (int64_t number = 0; number < options.shards; ++number) {
    const int64_t rows = samples / options.shards + (number < samples % options.shards ? 1 : 0);
    const std::filesystem::path name = shard_name(options, number);
    write_shard(shards.emplace_back(name), name, rows, inputs, targets);
  }
  inputs.finish();
  targets.finish();
  // Removed first, so that old and new shards are never mixed.
  for (const std::filesystem::path& stale : earlier) {
    std::error_code error;
    std::filesystem::remove(stale, error);
    if (error) throw write_fault(stale, error.message());
  }
  for (AtomicFile& shard : shards) shard.commit();
  report_packing(options, inputs);
}

}  // namespace hpctrain
