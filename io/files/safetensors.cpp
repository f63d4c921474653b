#include "io/files/safetensors.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cmath>
#include <fstream>
#include <limits>
#include <nlohmann/json.hpp>
#include <system_error>

#include "core/error.hpp"
#include "core/small_floats.hpp"
#include "io/files/atomic_file.hpp"

// The format: the header's length as 8 bytes, a JSON header, then the tensors' bytes with no gaps between them.

namespace hpctrain::files {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

constexpr uint64_t length_bytes = 8;
constexpr uint64_t largest_header = 100'000'000;  // the format's own limit
constexpr size_t longest_prefix = 1024;
constexpr const char* save_advice = "Save the weights with safetensors.torch.save_file(model.state_dict(), FILE).";
constexpr const char* copy_advice = "Copy, download or save the file again.";

struct StoredTensor {
  std::string name;
  std::string type;
  std::vector<int64_t> shape;
  uint64_t begin = 0;
  uint64_t end = 0;
};

class WeightsFile {
 public:
  explicit WeightsFile(const std::filesystem::path& path) : path_(path) {
    std::error_code fault;
    size_ = std::filesystem::file_size(path, fault);
    if (!fault) {
      stream_.open(path, std::ios::binary);
      if (!stream_) fault.assign(errno, std::generic_category());
    }
    if (fault) refuse("cannot be read: " + fault.message(), "Give the path of a safetensors file.");
  }

  std::vector<NamedTensor> read_all(const std::vector<RawTensor>& fixed) {
    std::map<std::string, const RawTensor*> by_name;
    for (const RawTensor& tensor : fixed) by_name[tensor.name] = &tensor;
    std::vector<NamedTensor> tensors;
    for (const StoredTensor& stored : read_index()) {
      const std::string last_word = stored.name.substr(stored.name.rfind('.') + 1);
      if (last_word == "num_batches_tracked" || last_word == "n_averaged") continue;
      auto known = by_name.find(stored.name);
      for (size_t dot = stored.name.find('.'); known == by_name.end() && dot < longest_prefix;
           dot = stored.name.find('.', dot + 1))
        known = by_name.find(stored.name.substr(dot + 1));
      if (known == by_name.end()) tensors.push_back({stored.name, stored.shape, read_values(stored)});
      if (known != by_name.end()) check_same(stored, *known->second);
    }
    return tensors;
  }

  Metadata read_metadata() {
    read_index();
    return metadata_;
  }

 private:
  [[noreturn]] void refuse(const std::string& problem, const std::string& advice) const {
    throw Error(ExitCode::bad_data, fmt::format("{} {}", path_.string(), problem), advice);
  }

  template <typename T>
  std::vector<T> read(uint64_t offset, uint64_t count) {
    std::vector<T> values(count);
    stream_.seekg(static_cast<std::streamoff>(offset));
    stream_.read(reinterpret_cast<char*>(values.data()), static_cast<std::streamsize>(count * sizeof(T)));
    if (!stream_) refuse(fmt::format("cannot be read from byte {}", offset), copy_advice);
    return values;
  }

  void check_format() {
    const auto bytes = read<char>(0, std::min<uint64_t>(size_, 64));
    const std::string_view start(bytes.data(), bytes.size());
    // A safetensors file starts with a length below 4 GiB and a brace. That length may happen to spell another format's
    // signature, so this test comes first.
    if (start.size() > length_bytes && start.substr(4, 5) == std::string_view("\0\0\0\0{", 5)) return;
    if (start.starts_with("version https://git-lfs")) {
      refuse("is a Git LFS pointer, not the weights themselves", "Fetch them with `git lfs pull`.");
    }
    if (start.starts_with("PK\3\4") ||
        (start.size() > length_bytes && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5)) {
      refuse("is a PyTorch pickle or a zip archive, not a safetensors file", save_advice);
    }
    if (start.starts_with("\x89HDF")) refuse("is an HDF5 file, not a safetensors file", save_advice);
    if (size_ <= length_bytes) refuse(size_ == 0 ? "is empty" : "is truncated: it ends before its header", copy_advice);
    refuse("is not a safetensors file", save_advice);
  }

  void require_bytes(uint64_t offset, uint64_t bytes, const std::string& what) const {
    if (bytes <= size_ - offset) return;
    refuse(fmt::format("is truncated: it ends after {} bytes, before the end of {}", size_, what), copy_advice);
  }

  StoredTensor parse_entry(const std::string& name, const nlohmann::json& entry) const {
    const auto holds_sizes = [&](const char* field) {
      const auto found = entry.find(field);
      return found != entry.end() && found->is_array() && std::ranges::all_of(*found, [](const nlohmann::json& size) {
               return size.is_number_unsigned() && size.get<int64_t>() >= 0;
             });
    };
    if (!holds_sizes("shape") || !holds_sizes("data_offsets") || entry["data_offsets"].size() != 2 ||
        !entry.contains("dtype") || !entry["dtype"].is_string()) {
      refuse(fmt::format("is damaged: tensor {} lacks a valid dtype, shape or data_offsets", name), copy_advice);
    }
    const auto offsets = entry["data_offsets"].get<std::array<uint64_t, 2>>();
    return {name, entry["dtype"].get<std::string>(), entry["shape"].get<std::vector<int64_t>>(), offsets[0],
            offsets[1]};
  }

  /// Lists the tensors in stored order, and checks that they fill the rest of the file exactly.
  std::vector<StoredTensor> read_index() {
    check_format();
    const uint64_t header_bytes = read<uint64_t>(0, 1)[0];
    require_bytes(length_bytes, header_bytes, "its header");
    if (header_bytes > largest_header) refuse("is damaged: its header is longer than the format allows", copy_advice);
    const auto header = nlohmann::json::parse(read<char>(length_bytes, header_bytes), nullptr, false);
    if (!header.is_object()) refuse("is damaged: its header is not valid JSON", copy_advice);
    data_start_ = length_bytes + header_bytes;

    std::vector<StoredTensor> index;
    for (const auto& item : header.items()) {
      if (item.key() != "__metadata__") index.push_back(parse_entry(item.key(), item.value()));
    }
    if (const auto texts = header.find("__metadata__"); texts != header.end() && texts->is_object()) {
      for (const auto& item : texts->items()) {
        if (item.value().is_string()) metadata_[item.key()] = item.value().get<std::string>();
      }
    }
    std::ranges::stable_sort(index, {}, [](const StoredTensor& stored) { return std::pair(stored.begin, stored.end); });
    uint64_t used = 0;
    for (const StoredTensor& stored : index) {
      if (stored.begin != used || stored.end < stored.begin) {
        refuse(fmt::format("is damaged: tensor {} overlaps another or leaves a gap", stored.name), copy_advice);
      }
      require_bytes(data_start_, stored.end, "tensor " + stored.name);
      used = stored.end;
    }
    if (data_start_ + used != size_) refuse("is damaged: it goes on after its last tensor", copy_advice);
    return index;
  }

  static std::vector<float> as_floats(std::vector<float> raw) { return raw; }

  template <typename T>
  static std::vector<float> as_floats(const std::vector<T>& raw) {
    std::vector<float> values(raw.size());
    for (size_t index = 0; index < raw.size(); ++index) values[index] = static_cast<float>(raw[index]);
    return values;
  }

  template <typename T>
  std::vector<float> read_as(const StoredTensor& stored) {
    uint64_t bytes = sizeof(T);
    for (const int64_t size : stored.shape) {
      if (__builtin_mul_overflow(bytes, size, &bytes)) bytes = std::numeric_limits<uint64_t>::max();
    }
    if (bytes != stored.end - stored.begin) {
      refuse(fmt::format("is damaged: tensor {} has {} bytes, which is not {} of shape [{}]", stored.name,
                         stored.end - stored.begin, stored.type, fmt::join(stored.shape, ", ")),
             copy_advice);
    }
    std::vector<float> values = as_floats(read<T>(data_start_ + stored.begin, bytes / sizeof(T)));
    for (size_t index = 0; index < values.size(); ++index) {
      if (std::isfinite(values[index])) continue;
      refuse(fmt::format("holds a value that is not a finite float32: element {} of tensor {} is {}", index,
                         stored.name, values[index]),
             "The run that saved these weights probably diverged. Use earlier ones.");
    }
    return values;
  }

  void check_same(const StoredTensor& stored, const RawTensor& fixed) {
    if (stored.type != fixed.type || stored.shape != fixed.shape) return;
    if (std::ranges::equal(read<char>(data_start_ + stored.begin, stored.end - stored.begin), fixed.bytes)) return;
    refuse(fmt::format("holds other values in the buffer {} than model.file does, where they are part of the graph",
                       stored.name),
           "Load these weights into the module in PyTorch, and export that.");
  }

  std::vector<float> read_values(const StoredTensor& stored) {
    if (stored.type == "F32") return read_as<float>(stored);
    if (stored.type == "F16") return read_as<Float16>(stored);
    if (stored.type == "BF16") return read_as<BFloat16>(stored);
    if (stored.type == "F64") return read_as<double>(stored);
    refuse(fmt::format("holds tensor {} as {}, which is not a type for weights", stored.name, stored.type),
           "Save it as F32, F16, BF16 or F64, or leave it out.");
  }

  std::filesystem::path path_;
  std::ifstream stream_;
  uint64_t size_ = 0;
  uint64_t data_start_ = 0;
  Metadata metadata_;
};

uint64_t bytes_by_shape(const NamedTensor& tensor) {
  uint64_t bytes = sizeof(float);
  for (const int64_t size : tensor.shape) bytes *= size;
  return bytes;
}

[[noreturn]] void refuse_to_write(const std::filesystem::path& file, const NamedTensor& tensor) {
  throw Error(ExitCode::failure, fmt::format("cannot write {}: tensor {} is repeated or does not match its shape",
                                             file.string(), tensor.name));
}

std::string header_for(const std::filesystem::path& file, const std::vector<NamedTensor>& tensors, Metadata metadata,
                       const std::vector<RawTensor>& raw) {
  metadata["format"] = "pt";
  nlohmann::json header;
  header["__metadata__"] = metadata;
  uint64_t offset = 0;
  for (const NamedTensor& tensor : tensors) {
    if (header.contains(tensor.name)) refuse_to_write(file, tensor);
    const uint64_t end = offset + bytes_by_shape(tensor);
    header[tensor.name] = {{"dtype", "F32"}, {"shape", tensor.shape}, {"data_offsets", {offset, end}}};
    offset = end;
  }
  for (const RawTensor& tensor : raw) {
    header[tensor.name] = {
        {"dtype", tensor.type}, {"shape", tensor.shape}, {"data_offsets", {offset, offset + tensor.bytes.size()}}};
    offset += tensor.bytes.size();
  }
  std::string text = header.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  text.append(-text.size() % length_bytes, ' ');  // readers that map the file want aligned tensors
  return text;
}

}  // namespace

std::vector<NamedTensor> read_safetensors(const std::filesystem::path& file, const std::vector<RawTensor>& fixed) {
  return WeightsFile(file).read_all(fixed);
}

Metadata read_safetensors_metadata(const std::filesystem::path& file) { return WeightsFile(file).read_metadata(); }

void write_safetensors(const std::filesystem::path& file, const std::vector<NamedTensor>& tensors,
                       const TensorValues& values_of, const Metadata& metadata, const std::vector<RawTensor>& raw) {
  std::string header = header_for(file, tensors, metadata, raw);
  const auto length = std::bit_cast<std::array<char, length_bytes>>(uint64_t{header.size()});
  header.insert(0, length.data(), length.size());
  write_file(file, 1 + tensors.size() + raw.size(), [&](size_t piece) -> std::string_view {
    if (piece == 0) return header;
    if (piece > tensors.size()) return raw[piece - 1 - tensors.size()].bytes;
    const NamedTensor& tensor = tensors[piece - 1];
    const std::span values = values_of(tensor);
    if (values.size_bytes() != bytes_by_shape(tensor)) refuse_to_write(file, tensor);
    return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
  });
}

}  // namespace hpctrain::files
