#include "io/predictions/prediction_layout.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "io/hdf5/objects.hpp"

namespace hpctrain::predictions {
namespace {

using PredictionSources = std::vector<PredictionSource>;

int64_t count_rows(const PredictionSources& sources) {
  return std::transform_reduce(sources.begin(), sources.end(), int64_t{0}, std::plus(),
                               [](const PredictionSource& source) { return source.rows; });
}

std::string spatial_axes(size_t rank) { return std::string("DHW").substr(3 - rank); }

hid_t native_type(ValueType type) {
  switch (type) {
    case ValueType::uint8: return H5T_NATIVE_UINT8;
    case ValueType::int16: return H5T_NATIVE_INT16;
    case ValueType::int32: return H5T_NATIVE_INT32;
    case ValueType::int64: return H5T_NATIVE_INT64;
    case ValueType::float32: break;
  }
  return H5T_NATIVE_FLOAT;
}

hdf5::Object create_group(hid_t file, const char* name) {
  return hdf5::own(H5Gcreate2(file, name, H5P_DEFAULT, hdf5::creation_list(H5P_GROUP_CREATE).get(), H5P_DEFAULT));
}

/// Makes room for the values of one sample, or with `rows` of that many, and returns where it starts.
uint64_t create_values(hid_t group, const std::string& name, const PredictionLayout& layout, const Extent& extent,
                       std::optional<int64_t> rows) {
  std::vector<int64_t> sizes = spatial_sizes(extent, layout.rank);
  if (layout.has_channel_axis) sizes.insert(sizes.begin(), layout.channels);
  if (rows) sizes.insert(sizes.begin(), *rows);
  const hdf5::Object creation = hdf5::creation_list(H5P_DATASET_CREATE);
  hdf5::check(H5Pset_alloc_time(creation.get(), H5D_ALLOC_TIME_EARLY));
  hdf5::check(H5Pset_fill_time(creation.get(), H5D_FILL_TIME_NEVER));
  hdf5::Object dataset = hdf5::own(H5Dcreate2(group, name.c_str(), native_type(layout.type),
                                              hdf5::make_space(sizes).get(), H5P_DEFAULT, creation.get(), H5P_DEFAULT));
  hdf5::write_text_attribute(
      dataset.get(), "axes",
      std::string(rows ? "N" : "") + (layout.has_channel_axis ? "C" : "") + spatial_axes(layout.rank));
  const haddr_t offset = H5Dget_offset(dataset.get());
  if (offset == HADDR_UNDEF) hdf5::throw_failure();
  hdf5::check(H5Dclose(dataset.release()));
  return offset;
}

hdf5::Object create_list(hid_t group, const char* name, hid_t type, int64_t length) {
  return hdf5::own(H5Dcreate2(group, name, type, hdf5::make_space({length}).get(), H5P_DEFAULT,
                              hdf5::creation_list(H5P_DATASET_CREATE).get(), H5P_DEFAULT));
}

void write_file_names(hid_t group, const PredictionSources& sources) {
  const hdf5::Object text = hdf5::own(H5Tcopy(H5T_C_S1));
  hdf5::check(H5Tset_size(text.get(), H5T_VARIABLE));
  hdf5::check(H5Tset_cset(text.get(), H5T_CSET_UTF8));
  std::vector<const char*> names;
  names.reserve(sources.size());
  for (const PredictionSource& source : sources) names.push_back(source.file.c_str());
  hdf5::Object files = create_list(group, "files", text.get(), std::ssize(names));
  hdf5::check(H5Dwrite(files.get(), text.get(), H5S_ALL, H5S_ALL, H5P_DEFAULT, names.data()));
  hdf5::check(H5Dclose(files.release()));
}

/// Writes `value(file, row)` for each row, a piece at a time.
template <typename Value>
void write_for_each_row(hid_t group, const char* name, const PredictionSources& sources, Value value,
                        const std::function<void()>& heartbeat) {
  constexpr size_t piece_rows = 1 << 16;
  hdf5::Object dataset = create_list(group, name, H5T_STD_I64LE, count_rows(sources));
  const hdf5::Object space = hdf5::own(H5Dget_space(dataset.get()));
  std::vector<int64_t> piece;
  int64_t written = 0;
  const auto flush = [&] {
    const hdf5::Object memory = hdf5::select_slab(space.get(), 0, written, std::ssize(piece));
    hdf5::check(H5Dwrite(dataset.get(), H5T_NATIVE_INT64, memory.get(), space.get(), H5P_DEFAULT, piece.data()));
    written += std::ssize(piece);
    piece.clear();
    heartbeat();
  };
  for (int64_t file = 0; file < std::ssize(sources); ++file) {
    for (int64_t row = 0; row < sources[file].rows; ++row) {
      if (piece.size() == piece_rows) flush();
      piece.push_back(value(file, row));
    }
  }
  flush();
  hdf5::check(H5Dclose(dataset.release()));
}

void write_sources(hid_t file, const PredictionSources& sources, const std::function<void()>& heartbeat) {
  const hdf5::Object group = create_group(file, "source");
  write_file_names(group.get(), sources);
  write_for_each_row(
      group.get(), "file", sources, [](int64_t number, int64_t) { return number; }, heartbeat);
  write_for_each_row(
      group.get(), "row", sources, [](int64_t, int64_t row) { return row; }, heartbeat);
}

hsize_t count_links(hid_t file, const char* group) {
  H5G_info_t info{};
  hdf5::check(H5Gget_info_by_name(file, group, &info, H5P_DEFAULT));
  return info.nlinks;
}

std::vector<int64_t> shape_of_dataset(hid_t dataset) { return hdf5::shape_of(hdf5::own(H5Dget_space(dataset)).get()); }

}  // namespace

int64_t PredictionLayout::rows() const { return count_rows(sources); }

bool PredictionLayout::is_uniform() const {
  return std::ranges::count(sources, sources.front().extent, &PredictionSource::extent) == std::ssize(sources);
}

std::vector<uint64_t> create_prediction_file(const std::filesystem::path& path, const PredictionLayout& layout,
                                             const std::function<void()>& heartbeat) {
  const hdf5::Lock lock;
  hdf5::Object file = hdf5::create_file(path);
  std::vector<uint64_t> offsets;
  if (layout.is_uniform()) {
    offsets = {create_values(file.get(), "predictions", layout, layout.sources.front().extent, layout.rows())};
  } else {
    const hdf5::Object group = create_group(file.get(), "predictions");
    for (const PredictionSource& source : layout.sources) {
      for (int64_t row = 0; row < source.rows; ++row) {
        offsets.push_back(create_values(group.get(), std::to_string(offsets.size()), layout, source.extent, {}));
        heartbeat();
      }
    }
  }
  write_sources(file.get(), layout.sources, heartbeat);
  hdf5::close_file(std::move(file));
  return offsets;
}

bool holds_only_predictions(const std::filesystem::path& path) try {
  const hdf5::Lock lock;
  const hdf5::Object file = hdf5::open_read_only(path);
  const bool has_sources = hdf5::check(H5Lexists(file.get(), "source", H5P_DEFAULT)) > 0;
  if (count_links(file.get(), "/") != (has_sources ? 2 : 1) || (has_sources && count_links(file.get(), "source") != 3))
    return false;
  const hdf5::Object values = hdf5::own(H5Oopen(file.get(), "predictions", H5P_DEFAULT));
  if (H5Iget_type(values.get()) == H5I_GROUP) {
    const auto samples = static_cast<int64_t>(count_links(values.get(), "."));
    return shape_of_dataset(hdf5::own(H5Dopen2(file.get(), "source/row", H5P_DEFAULT)).get()) == std::vector{samples};
  }
  const hdf5::Object type = hdf5::own(H5Dget_type(values.get()));
  const bool of_labels = has_sources && H5Tget_class(type.get()) == H5T_INTEGER;
  if (!of_labels && H5Tequal(type.get(), H5T_NATIVE_FLOAT) <= 0) return false;
  const size_t rank = shape_of_dataset(values.get()).size();
  const auto has_axes = [&](const std::string& first) {
    return rank >= first.size() && rank <= first.size() + 3 &&
           hdf5::read_text_attribute(values.get(), "axes") == first + spatial_axes(rank - first.size());
  };
  return has_axes("NC") || (of_labels && has_axes("N"));
} catch (const Error&) {
  return false;
}

}  // namespace hpctrain::predictions
