#include "io/hdf5/attributes.hpp"

#include <cstring>
#include <filesystem>

#include "core/text.hpp"
#include "io/hdf5/objects.hpp"

namespace hpctrain::hdf5 {
namespace {

size_t count_values(hid_t attribute) { return check(H5Sget_simple_extent_npoints(own(H5Aget_space(attribute)).get())); }

/// `read(buffer)` delivers the values as their stored type.
template <typename Read>
std::vector<std::string> read_variable_texts(size_t count, Read read) {
  std::vector<char*> pieces(count);
  check(read(pieces.data()));
  std::vector<std::string> texts;
  for (char* piece : pieces) {
    texts.emplace_back(piece == nullptr ? "" : trim(piece));
    H5free_memory(piece);
  }
  return texts;
}

template <typename Read>
std::vector<std::string> read_any_texts(hid_t type, size_t count, Read read) {
  if (H5Tget_class(type) != H5T_STRING || count == 0) return {};
  if (check(H5Tis_variable_str(type)) > 0) return read_variable_texts(count, read);
  const size_t width = H5Tget_size(type);
  std::string stored(count * width, '\0');
  check(read(stored.data()));
  std::vector<std::string> texts;
  for (size_t start = 0; start < stored.size(); start += width) {
    texts.emplace_back(trim(std::string_view(&stored[start], strnlen(&stored[start], width))));
  }
  return texts;
}

/// Writes strings of variable length, which h5py reads as str rather than bytes.
void write_strings(hid_t object, const char* name, const std::vector<int64_t>& shape, const char* const* strings) {
  const Lock lock;
  const Object type = own(H5Tcopy(H5T_C_S1));
  check(H5Tset_size(type.get(), H5T_VARIABLE));
  check(H5Tset_cset(type.get(), H5T_CSET_UTF8));
  const Object attribute = own(H5Acreate2(object, name, type.get(), make_space(shape).get(), H5P_DEFAULT, H5P_DEFAULT));
  check(H5Awrite(attribute.get(), type.get(), strings));
}

}  // namespace

bool has_attribute(hid_t object, const char* name) {
  const Lock lock;
  return check(H5Aexists(object, name)) > 0;
}

bool parent_has_attribute(hid_t object, const char* name) {
  const Lock lock;
  const std::string parent = std::filesystem::path(path_in_file(object)).parent_path();
  return H5Aexists_by_name(object, parent.c_str(), name, H5P_DEFAULT) > 0;
}

std::vector<std::string> read_texts(hid_t object, const char* name) {
  const Lock lock;
  if (!has_attribute(object, name)) return {};
  const Object attribute = own(H5Aopen(object, name, H5P_DEFAULT));
  const Object type = own(H5Aget_type(attribute.get()));
  return read_any_texts(type.get(), count_values(attribute.get()),
                        [&](void* buffer) { return H5Aread(attribute.get(), type.get(), buffer); });
}

std::vector<std::string> read_parent_texts(hid_t object, const char* name) {
  const Lock lock;
  if (!parent_has_attribute(object, name)) return {};
  const std::string parent = std::filesystem::path(path_in_file(object)).parent_path();
  return read_texts(own(H5Oopen(object, parent.c_str(), H5P_DEFAULT)).get(), name);
}

std::vector<std::string> read_text_dataset(hid_t dataset) {
  const Lock lock;
  const Object type = own(H5Dget_type(dataset));
  return read_any_texts(
      type.get(), check(H5Sget_simple_extent_npoints(own(H5Dget_space(dataset)).get())),
      [&](void* buffer) { return H5Dread(dataset, type.get(), H5S_ALL, H5S_ALL, H5P_DEFAULT, buffer); });
}

std::vector<double> read_numbers(hid_t object, const char* name) {
  const Lock lock;
  if (!has_attribute(object, name)) return {};
  const Object attribute = own(H5Aopen(object, name, H5P_DEFAULT));
  std::vector<double> numbers(count_values(attribute.get()));
  if (numbers.empty() || H5Aread(attribute.get(), H5T_NATIVE_DOUBLE, numbers.data()) < 0) return {};
  return numbers;
}

void write_texts(hid_t object, const char* name, const std::vector<std::string>& texts) {
  std::vector<const char*> strings;
  strings.reserve(texts.size());
  for (const std::string& text : texts) strings.push_back(text.c_str());
  write_strings(object, name, {std::ssize(texts)}, strings.data());
}

std::optional<std::string> read_text_attribute(hid_t object, const char* name) {
  const std::vector<std::string> pieces = read_texts(object, name);
  return pieces.empty() ? std::nullopt : std::optional(join(pieces, ""));
}

void write_text_attribute(hid_t object, const char* name, const std::string& text) {
  const char* characters = text.c_str();
  write_strings(object, name, {}, &characters);
}

}  // namespace hpctrain::hdf5
