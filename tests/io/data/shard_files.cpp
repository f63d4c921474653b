#include "tests/io/data/shard_files.hpp"

#include <numeric>

#include "io/data/index/stored_array.hpp"

namespace hpctrain::data::test {

Array counting(const std::vector<int64_t>& shape, int64_t period) {
  Array array{shape};
  for (int64_t index = 0; index < product(shape); ++index) array.values.push_back(static_cast<double>(index % period));
  return array;
}

void add_array(hid_t file, const std::string& name, const Array& array) {
  const hdf5::Lock lock;
  const hdf5::Object creation = hdf5::own(H5Pcreate(H5P_DATASET_CREATE));
  if (!array.chunk.empty()) {
    hdf5::check(H5Pset_chunk(creation.get(), static_cast<int>(array.chunk.size()), array.chunk.data()));
    hdf5::check(H5Pset_shuffle(creation.get()));
    hdf5::check(H5Pset_deflate(creation.get(), 1));
  }
  if (array.adjust) array.adjust(creation.get());
  const hdf5::Object space = hdf5::make_space(array.shape);
  const hdf5::Object dataset =
      hdf5::own(H5Dcreate2(file, name.c_str(), array.type, space.get(), H5P_DEFAULT, creation.get(), H5P_DEFAULT));
  if (!array.axes.empty()) hdf5::write_text_attribute(dataset.get(), "axes", array.axes);
  if (array.values.empty()) return;
  const hdf5::Object memory =
      array.shape.empty()
          ? hdf5::make_space({})
          : hdf5::select_slab(space.get(), 0, 0, array.shape[0] * std::ssize(array.values) / product(array.shape));
  hdf5::check(H5Dwrite(dataset.get(), H5T_NATIVE_DOUBLE, memory.get(), space.get(), H5P_DEFAULT, array.values.data()));
}

void write_shard(const std::string& path, const Array& x, const Array& y) {
  const hdf5::Object file = hdf5::create_file(path);
  add_array(file.get(), "y", y);
  add_array(file.get(), "x", x);
}

hdf5::Object half_type(H5T_order_t order) {
  hdf5::Object type = hdf5::own(H5Tcopy(H5T_IEEE_F32LE));
  hdf5::check(H5Tset_fields(type.get(), 15, 10, 5, 0, 10));
  hdf5::check(H5Tset_size(type.get(), 2));
  hdf5::check(H5Tset_ebias(type.get(), 15));
  hdf5::check(H5Tset_order(type.get(), order));
  return type;
}

config::DataSettings settings_for(const support::ScratchFolder& folder) {
  return {.train = {folder / "train-*.h5"},
          .input = "x",
          .target = "y",
          .transform = {.scale = 1, .mean = {0}, .std = {1}}};
}

Dataset open_dataset(const config::DataSettings& settings, const Shape& output, TargetKind kind) {
  SingleRank ranks;
  Dataset dataset(settings, Split::train, kind, ranks);
  dataset.match_targets(output, ranks);
  return dataset;
}

namespace {

template <typename T>
void append_in_model_order(const T* sample, const InputFormat& format, std::vector<double>& values) {
  const auto [depth, height, width] = format.shape.extent;
  for (const int64_t channel : format.channel_offsets) {
    for (int64_t at = 0; at < depth * height * width; ++at) {
      const T value = sample[channel + at / (height * width) * format.strides.d +
                             at / width % height * format.strides.h + at % width * format.strides.w];
      values.push_back(static_cast<std::conditional_t<std::is_same_v<T, Float16>, float, double>>(value));
    }
  }
}

template <typename T>
void read_into(const Dataset& dataset, const std::vector<int64_t>& samples, Samples& result) {
  const InputFormat& format = dataset.input_format();
  std::vector<std::byte> inputs(samples.size() * format.sample_bytes());
  std::vector<T> targets(samples.size() * dataset.target_bytes() / sizeof(T));
  dataset.read(samples, inputs.data(), reinterpret_cast<std::byte*>(targets.data()));
  result.targets.assign(targets.begin(), targets.end());
  visit_element_type(format.type, [&]<typename Stored>(std::type_identity<Stored>) {
    for (size_t start = 0; start < inputs.size(); start += format.sample_bytes()) {
      append_in_model_order(reinterpret_cast<const Stored*>(&inputs[start]), format, result.inputs);
    }
  });
}

}  // namespace

Samples read_samples(const Dataset& dataset, const std::vector<int64_t>& samples, TargetKind kind) {
  Samples result;
  (kind == TargetKind::labels ? read_into<int32_t> : read_into<float>)(dataset, samples, result);
  return result;
}

Samples read_all(const Dataset& dataset, TargetKind kind) {
  std::vector<int64_t> samples(dataset.size());
  std::iota(samples.begin(), samples.end(), 0);
  return read_samples(dataset, samples, kind);
}

}  // namespace hpctrain::data::test
