#include "io/checkpoint/layout.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <string>
#include <utility>

#include "io/checkpoint/integrity_header.hpp"
#include "io/hdf5/objects.hpp"

namespace hpctrain::checkpoint {
namespace {

static_assert(std::endian::native == std::endian::little, "values go between memory and the file as they are");

constexpr std::array tensor_groups{
    std::pair("model", &Checkpoint::model), std::pair("first_moments", &Checkpoint::first_moments),
    std::pair("second_moments", &Checkpoint::second_moments), std::pair("average", &Checkpoint::average)};

/// Version 0.1.0 did not write these.
constexpr std::array optional_texts{std::pair("train_hashes", &Checkpoint::train_hashes),
                                    std::pair("validation_hashes", &Checkpoint::validation_hashes)};

template <typename Whole, typename Visit>
void visit_attributes(Whole& checkpoint, Visit visit) {
  visit("step", checkpoint.position.step);
  visit("validated_step", checkpoint.position.validated_step);
  visit("best_step", checkpoint.position.best_step);
  visit("best_score", checkpoint.position.best_score);
  visit("validations_since_best", checkpoint.position.validations_since_best);
  visit("settings", checkpoint.settings);
  visit("train_fingerprint", checkpoint.train_fingerprint);
  visit("validation_fingerprint", checkpoint.validation_fingerprint);
}

hid_t type_of(int64_t) { return H5T_STD_I64LE; }
hid_t type_of(uint64_t) { return H5T_STD_U64LE; }
hid_t type_of(double) { return H5T_IEEE_F64LE; }

template <typename Number>
void write_attribute(hid_t object, const char* name, Number value) {
  const hdf5::Object attribute =
      hdf5::own(H5Acreate2(object, name, type_of(value), hdf5::make_space({}).get(), H5P_DEFAULT, H5P_DEFAULT));
  hdf5::check(H5Awrite(attribute.get(), type_of(value), &value));
}

void write_attribute(hid_t object, const char* name, const std::string& text) {
  hdf5::write_text_attribute(object, name, text);
}

hdf5::Object open_scalar(hid_t object, const char* name) {
  hdf5::Object attribute = hdf5::own(H5Aopen(object, name, H5P_DEFAULT));
  if (hdf5::shape_of(hdf5::own(H5Aget_space(attribute.get())).get()).empty()) return attribute;
  throw Corruption(std::string("its attribute ") + name + " is not one value");
}

template <typename Number>
void read_attribute(hid_t object, const char* name, Number& value) {
  hdf5::check(H5Aread(open_scalar(object, name).get(), type_of(value), &value));
}

void read_attribute(hid_t object, const char* name, std::string& text) {
  const hdf5::Object type = hdf5::own(H5Tcopy(H5T_C_S1));
  hdf5::check(H5Tset_size(type.get(), H5T_VARIABLE));
  hdf5::check(H5Tset_cset(type.get(), H5T_CSET_UTF8));
  char* characters = nullptr;
  hdf5::check(H5Aread(open_scalar(object, name).get(), type.get(), &characters));
  const Handle<void*, H5free_memory> owner(characters);
  text = characters == nullptr ? "" : characters;
}

/// Escapes slashes. HDF5 would take them for groups, and a name such as `a//b` would not read back the same.
std::string link_name(const std::string& tensor) {
  std::string link;
  for (const char letter : tensor) link += letter == '/' ? "%2F" : letter == '%' ? "%25" : std::string(1, letter);
  return link;
}

std::string tensor_name(const std::string& link) {
  std::string tensor;
  for (size_t at = 0; at < link.size(); at += link[at] == '%' ? 3 : 1) {
    tensor += link.compare(at, 3, "%2F") == 0 ? '/' : link[at];
  }
  return tensor;
}

constexpr std::pair<const char*, int64_t LossScaling::*> scaling_numbers[] = {
    {"loss_scale", &LossScaling::scale},
    {"steps_at_loss_scale", &LossScaling::clean_steps},
    {"updates", &LossScaling::updates}};

/// Makes HDF5 keep the file in `image`, which outlives its closing.
void keep_in_memory(hid_t access, std::vector<std::byte>& image) {
  H5FD_file_image_callbacks_t callbacks{.udata = &image};
  callbacks.image_realloc = [](void*, size_t size, H5FD_file_image_op_t, void* owner) noexcept -> void* {
    auto& bytes = *static_cast<std::vector<std::byte>*>(owner);
    try {
      bytes.resize(size);
    } catch (const std::bad_alloc&) {
      return nullptr;
    }
    return bytes.data();
  };
  callbacks.image_free = [](void*, H5FD_file_image_op_t, void*) { return 0; };
  callbacks.udata_copy = [](void* owner) { return owner; };
  callbacks.udata_free = [](void*) { return 0; };
  hdf5::check(H5Pset_fapl_core(access, 1, false));
  hdf5::check(H5Pset_file_image_callbacks(access, &callbacks));
}

/// Estimates the room that puts all metadata before the values. With too little the file is still right, but its image
/// in memory grows to the file's whole size.
size_t room_for_metadata(const Checkpoint& checkpoint) {
  size_t bytes = 12 << 10;
  for (const auto& [name, tensors] : tensor_groups) {
    for (const NamedTensor& tensor : checkpoint.*tensors) bytes += 640 + 6 * tensor.name.size();
  }
  return bytes;
}

hdf5::Object create_image(const Checkpoint& checkpoint, std::vector<std::byte>& image) {
  const hdf5::Lock lock;
  const hdf5::Object creation = hdf5::creation_list(H5P_FILE_CREATE);
  hdf5::check(H5Pset_userblock(creation.get(), integrity_header_bytes));
  const hdf5::Object access = hdf5::own(H5Pcreate(H5P_FILE_ACCESS));
  keep_in_memory(access.get(), image);
  hdf5::check(H5Pset_meta_block_size(access.get(), room_for_metadata(checkpoint)));
  // Every supported HDF5 release reads the 1.8 format.
  hdf5::check(H5Pset_libver_bounds(access.get(), H5F_LIBVER_V18, H5F_LIBVER_V18));
  // HDF5 tries to open a file of this name and tells images apart by it, so it must be unique and unable to exist.
  const std::string label = "/dev/null/" + std::to_string(reinterpret_cast<uintptr_t>(&image));
  hdf5::Object file = hdf5::own(H5Fcreate(label.c_str(), H5F_ACC_TRUNC, creation.get(), access.get()));
  write_attribute(file.get(), "format_version", format_version);
  visit_attributes(checkpoint, [&](const char* name, const auto& value) { write_attribute(file.get(), name, value); });
  for (const auto& [name, text] : optional_texts) write_attribute(file.get(), name, checkpoint.*text);
  if (checkpoint.clean_step) {
    write_attribute(file.get(), "clean_step", *checkpoint.clean_step);
    write_attribute(file.get(), "touch_times", checkpoint.touch_times);
  }
  if (const auto& scaling = checkpoint.loss_scaling) {
    for (const auto& [name, number] : scaling_numbers) write_attribute(file.get(), name, (*scaling).*number);
  }
  return file;
}

hdf5::Object create_ordered_group(hid_t file, const char* name) {
  const hdf5::Lock lock;
  const hdf5::Object creation = hdf5::creation_list(H5P_GROUP_CREATE);
  hdf5::check(H5Pset_link_creation_order(creation.get(), H5P_CRT_ORDER_TRACKED | H5P_CRT_ORDER_INDEXED));
  return hdf5::own(H5Gcreate2(file, name, H5P_DEFAULT, creation.get(), H5P_DEFAULT));
}

Placed<const NamedTensor> reserve_tensor(hid_t group, const NamedTensor& tensor, std::span<const float> values) {
  const uint64_t checksum = checksum_of(std::as_bytes(values));
  const hdf5::Lock lock;
  const hdf5::Object naming = hdf5::own(H5Pcreate(H5P_LINK_CREATE));
  hdf5::check(H5Pset_char_encoding(naming.get(), H5T_CSET_UTF8));
  const hdf5::Object creation = hdf5::creation_list(H5P_DATASET_CREATE);
  hdf5::check(H5Pset_alloc_time(creation.get(), H5D_ALLOC_TIME_EARLY));
  hdf5::check(H5Pset_fill_time(creation.get(), H5D_FILL_TIME_NEVER));
  const hdf5::Object dataset =
      hdf5::own(H5Dcreate2(group, link_name(tensor.name).c_str(), H5T_IEEE_F32LE, hdf5::make_space(tensor.shape).get(),
                           naming.get(), creation.get(), H5P_DEFAULT));
  write_attribute(dataset.get(), "xxh3", checksum);
  const uint64_t bytes = H5Dget_storage_size(dataset.get());
  if (bytes != values.size_bytes()) {
    throw Error(ExitCode::failure, "the values of tensor " + tensor.name + " do not fit its shape");
  }
  return {&tensor, bytes == 0 ? integrity_header_bytes : H5Dget_offset(dataset.get()), bytes, checksum};
}

std::string link_in_order(hid_t group, size_t index) {
  return hdf5::fetch_text([&](char* name, size_t room) {
    return H5Lget_name_by_idx(group, ".", H5_INDEX_CRT_ORDER, H5_ITER_INC, index, name, room, H5P_DEFAULT);
  });
}

Placed<NamedTensor> locate_tensor(hid_t group, const std::string& link, uint64_t file_bytes, NamedTensor& tensor) {
  const hdf5::Object dataset = hdf5::own(H5Dopen2(group, link.c_str(), H5P_DEFAULT));
  const hdf5::Object space = hdf5::own(H5Dget_space(dataset.get()));
  tensor.name = tensor_name(link);
  tensor.shape = hdf5::shape_of(space.get());
  const uint64_t count = hdf5::check(H5Sget_simple_extent_npoints(space.get()));
  const uint64_t offset = count == 0 ? integrity_header_bytes : H5Dget_offset(dataset.get());
  if (hdf5::check(H5Tequal(hdf5::own(H5Dget_type(dataset.get())).get(), H5T_IEEE_F32LE)) == 0 || offset > file_bytes ||
      count > (file_bytes - offset) / sizeof(float)) {
    throw Corruption("its tensor " + tensor.name + " is not one piece of float32");
  }
  Placed<NamedTensor> placed{&tensor, offset, count * sizeof(float)};
  read_attribute(dataset.get(), "xxh3", placed.checksum);
  return placed;
}

}  // namespace

Layout lay_out(const Checkpoint& checkpoint, const Heartbeat& heartbeat, const files::TensorValues& values_of) {
  Layout layout;
  hdf5::Object file = create_image(checkpoint, layout.start);
  for (const auto& [name, tensors] : tensor_groups) {
    if (tensors == &Checkpoint::average && checkpoint.average.empty()) continue;
    const hdf5::Object group = create_ordered_group(file.get(), name);
    for (const NamedTensor& tensor : checkpoint.*tensors) {
      layout.places.push_back(reserve_tensor(group.get(), tensor, values_of(tensor)));
      heartbeat();
    }
  }
  const hdf5::Lock lock;
  hsize_t allocated = 0;
  hdf5::check(H5Fget_filesize(file.get(), &allocated));
  hdf5::close_file(std::move(file));
  layout.file_bytes = std::max<uint64_t>(allocated, layout.start.size());
  std::ranges::sort(layout.places, {}, &Placed<const NamedTensor>::offset);
  return layout;
}

std::vector<Placed<NamedTensor>> read_layout(const std::filesystem::path& path, Checkpoint& checkpoint) {
  const hdf5::Lock lock;
  const hdf5::Object file = hdf5::open_read_only(path);
  const uint64_t file_bytes = hdf5::size_on_storage(file.get());
  visit_attributes(checkpoint, [&](const char* name, auto& value) { read_attribute(file.get(), name, value); });
  for (const auto& [name, text] : optional_texts) {
    if (hdf5::check(H5Aexists(file.get(), name)) > 0) read_attribute(file.get(), name, checkpoint.*text);
  }
  if (hdf5::check(H5Aexists(file.get(), "clean_step")) > 0) {
    read_attribute(file.get(), "clean_step", checkpoint.clean_step.emplace());
    read_attribute(file.get(), "touch_times", checkpoint.touch_times);
  }
  if (hdf5::check(H5Aexists(file.get(), scaling_numbers[0].first)) > 0) {
    LossScaling& scaling = checkpoint.loss_scaling.emplace();
    for (const auto& [name, number] : scaling_numbers) read_attribute(file.get(), name, scaling.*number);
  }
  std::vector<Placed<NamedTensor>> places;
  for (const auto& [name, member] : tensor_groups) {
    if (member == &Checkpoint::average && hdf5::check(H5Lexists(file.get(), name, H5P_DEFAULT)) == 0) continue;
    const hdf5::Object group = hdf5::own(H5Gopen2(file.get(), name, H5P_DEFAULT));
    H5G_info_t info{};
    hdf5::check(H5Gget_info(group.get(), &info));
    std::vector<NamedTensor>& tensors = checkpoint.*member;
    tensors.resize(info.nlinks);
    for (size_t index = 0; index < tensors.size(); ++index) {
      places.push_back(locate_tensor(group.get(), link_in_order(group.get(), index), file_bytes, tensors[index]));
    }
  }
  return places;
}

}  // namespace hpctrain::checkpoint
