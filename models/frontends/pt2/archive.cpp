#include "models/frontends/pt2/archive.hpp"

#include <fmt/core.h>
#include <zip.h>

#include <cstring>
#include <tuple>

#include "core/small_floats.hpp"
#include "core/text.hpp"

namespace hpctrain::models::pt2 {
namespace {

constexpr uint64_t most_text_bytes = uint64_t{256} << 20;
/// An expanded tensor has more elements than its entry, but a model has no use for a huge one.
constexpr double most_repeated_elements = 0x1p24;

template <typename T>
std::vector<float> floats_from(const std::string& bytes) {
  std::vector<float> numbers(bytes.size() / sizeof(T));
  for (size_t index = 0; index < numbers.size(); ++index) {
    T element;
    std::memcpy(&element, &bytes[index * sizeof(T)], sizeof(T));
    numbers[index] = static_cast<float>(element);
  }
  return numbers;
}

struct StoredType {
  ScalarType type;
  const char* name;
  int64_t bytes;
  std::vector<float> (*convert)(const std::string&);
};

template <typename T>
constexpr StoredType stored_as(ScalarType type, const char* name) {
  return {type, name, sizeof(T), floats_from<T>};
}

const StoredType& stored_type(const StoredTensor& tensor, const Archive& archive) {
  using enum ScalarType;
  static constexpr StoredType types[] = {stored_as<uint8_t>(uint8, "U8"),     stored_as<int8_t>(int8, "I8"),
                                         stored_as<int16_t>(int16, "I16"),    stored_as<int32_t>(int32, "I32"),
                                         stored_as<int64_t>(int64, "I64"),    stored_as<Float16>(float16, "F16"),
                                         stored_as<float>(float32, "F32"),    stored_as<double>(float64, "F64"),
                                         stored_as<uint8_t>(boolean, "BOOL"), stored_as<BFloat16>(bfloat16, "BF16")};
  for (const StoredType& each : types) {
    if (each.type == tensor.type) return each;
  }
  throw archive.fault(
      fmt::format("holds {} in a type that hpctrain lacks, such as a complex or an 8-bit float", tensor.name),
      "Convert the model with model.float(), and export it again.");
}

/// The elements of a tensor, and how many stored ones they span. They are doubles so that they cannot overflow.
struct Reach {
  explicit Reach(const StoredTensor& tensor) {
    for (size_t axis = tensor.shape.size(); axis-- > 0; elements *= tensor.shape[axis]) {
      is_dense = is_dense && (tensor.shape[axis] == 1 || tensor.strides[axis] == elements);
      span += (tensor.shape[axis] - 1.0) * tensor.strides[axis];
    }
  }

  double elements = 1, span = 1;
  bool is_dense = true;
};

}  // namespace

bool is_floating(ScalarType type) { return type >= ScalarType::float16 && type != ScalarType::boolean; }

bool StoredTensor::is_tied_to(const StoredTensor& other) const {
  return std::tie(entry, type, shape, strides, offset) ==
         std::tie(other.entry, other.type, other.shape, other.strides, other.offset);
}

Archive::Archive(const std::filesystem::path& file) : file_(file) {
  std::error_code unreadable;
  file_bytes_ = std::filesystem::file_size(file, unreadable);
  if (unreadable) throw fault("cannot be read: " + unreadable.message(), "Give model.file the path of a .pt2 file.");
  int code = 0;
  zip* opened = zip_open(file.c_str(), ZIP_RDONLY, &code);
  if (code == ZIP_ER_OPEN) throw fault("cannot be opened", "Check your rights to it.");
  if (opened == nullptr) throw fault("is no archive of torch.export, or has been cut short", export_advice);
  zip_ = decltype(zip_)(opened);
  const char* first = zip_get_name(opened, 0, ZIP_FL_ENC_RAW);
  root_ = first != nullptr ? first : "";
  root_.resize(root_.find('/') + 1);
  check_kind();
}

void Archive::check_kind() const {
  if (has("constants.pkl"))
    throw fault("is a TorchScript file, which holds a program that hpctrain cannot run", export_advice);
  if (has("data.pkl")) throw fault("is a pickle from torch.save, which holds no graph", export_advice);
  if (has("serialized_exported_program.json") || has("data/weights/model.pt"))
    throw fault("is from a PyTorch before 2.9, which pickled the weights", export_advice);
  if (!has("archive_version") || !has("models/model.json")) throw fault("holds no exported program", export_advice);
  if (trim(text("archive_version")) != "0")
    throw fault("is in a newer archive format than this hpctrain reads",
                "Update hpctrain, or export with PyTorch 2.9 to 2.13.");
  if (has("byteorder") && text("byteorder") != "little")
    throw fault("is big-endian", "Export it on a little-endian machine.");
}

std::string Archive::text(const std::string& entry) const {
  const uint64_t size = size_of(entry);
  if (size > most_text_bytes) throw fault(fmt::format("has a {} of over 256 MiB", entry), "Export a smaller graph.");
  return read(entry, 0, size);
}

double Archive::check(const StoredTensor& tensor) const {
  const Reach reach(tensor);
  const double bytes = stored_type(tensor, *this).bytes;
  if (reach.elements == 0) return 0;
  if ((tensor.offset + reach.span) * bytes > size_of(tensor.entry) ||
      reach.elements > std::max(reach.span, most_repeated_elements))
    throw damaged(fmt::format("{} is larger than the bytes that are stored for it", tensor.name));
  return reach.span + reach.elements;
}

// Tied tensors share their bytes, so a sound file may hold several times fewer than its tensors have.
void Archive::check_total(double elements) const {
  if (elements > 16.0 * file_bytes_ + 4 * most_repeated_elements)
    throw damaged("its tensors are far larger than the file");
}

std::string Archive::bytes(const StoredTensor& tensor) const {
  check(tensor);
  const Reach reach(tensor);
  const int64_t size = stored_type(tensor, *this).bytes;
  if (reach.elements == 0) return {};
  std::string stored = read(tensor.entry, tensor.offset * size, static_cast<int64_t>(reach.span) * size);
  if (reach.is_dense) return stored;
  std::string ordered(static_cast<int64_t>(reach.elements) * size, '\0');
  for (int64_t index = 0; index < reach.elements; ++index) {
    int64_t place = 0, rest = index;
    for (size_t axis = tensor.shape.size(); axis-- > 0; rest /= tensor.shape[axis])
      place += rest % tensor.shape[axis] * tensor.strides[axis];
    std::memcpy(&ordered[index * size], &stored[place * size], size);
  }
  return ordered;
}

std::vector<float> Archive::floats(const StoredTensor& tensor) const {
  return stored_type(tensor, *this).convert(bytes(tensor));
}

const char* Archive::type_name(const StoredTensor& tensor) const { return stored_type(tensor, *this).name; }

Error Archive::fault(const std::string& problem, const std::string& advice) const {
  return {ExitCode::bad_data, fmt::format("{} {}", file_.string(), problem), advice};
}

Error Archive::damaged(const std::string& how) const { return fault("is damaged: " + how, "Copy or export it again."); }

void Archive::discard(zip* archive) { zip_discard(archive); }

bool Archive::has(const std::string& entry) const {
  return zip_name_locate(zip_.get(), (root_ + entry).c_str(), ZIP_FL_ENC_RAW) >= 0;
}

// PyTorch compresses nothing, so the file's own size bounds the memory that reading it takes.
uint64_t Archive::size_of(const std::string& entry) const {
  zip_stat_t facts;
  if (zip_stat(zip_.get(), (root_ + entry).c_str(), ZIP_FL_ENC_RAW, &facts) != 0) throw damaged("it lacks " + entry);
  if (facts.comp_method != ZIP_CM_STORE)
    throw fault("has been zipped again", "Use the file as torch.export.save wrote it.");
  if (facts.size > file_bytes_) throw damaged(entry + " is larger than the whole file");
  return facts.size;
}

std::string Archive::read(const std::string& entry, uint64_t start, uint64_t count) const {
  zip_file_t* opened = zip_fopen(zip_.get(), (root_ + entry).c_str(), ZIP_FL_ENC_RAW);
  if (opened == nullptr) throw damaged(fmt::format("{} cannot be opened: {}", entry, zip_strerror(zip_.get())));
  const Handle<zip_file_t*, zip_fclose> file(opened);
  // Asking for one byte more takes libzip to the end of a whole entry, where it compares the checksum.
  std::string bytes(count + 1, '\0');
  const bool is_there = start == 0 || zip_fseek(opened, static_cast<int64_t>(start), SEEK_SET) == 0;
  if (!is_there || zip_fread(opened, bytes.data(), count) != static_cast<int64_t>(count) ||
      zip_fread(opened, &bytes[count], 1) < 0)
    throw damaged(fmt::format("{} cannot be read: {}", entry, zip_file_strerror(opened)));
  bytes.pop_back();
  return bytes;
}

}  // namespace hpctrain::models::pt2
