#include "io/predictions/prediction_layout.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "io/hdf5/objects.hpp"
#include "io/predictions/netcdf_view.hpp"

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
  if (layout.steps) sizes.insert(sizes.begin(), *layout.steps);
  if (rows) sizes.insert(sizes.begin(), *rows);
  const hdf5::Object creation = hdf5::creation_list(H5P_DATASET_CREATE);
  hdf5::check(H5Pset_alloc_time(creation.get(), H5D_ALLOC_TIME_EARLY));
  hdf5::check(H5Pset_fill_time(creation.get(), H5D_FILL_TIME_NEVER));
  hdf5::Object dataset = hdf5::own(H5Dcreate2(group, name.c_str(), native_type(layout.type),
                                              hdf5::make_space(sizes).get(), H5P_DEFAULT, creation.get(), H5P_DEFAULT));
  hdf5::write_text_attribute(dataset.get(), "axes",
                             std::string(rows ? "N" : "") + (layout.steps ? "T" : "") +
                                 (layout.has_channel_axis ? "C" : "") + spatial_axes(layout.rank));
  const haddr_t offset = H5Dget_offset(dataset.get());
  if (offset == HADDR_UNDEF) hdf5::throw_failure();
  hdf5::check(H5Dclose(dataset.release()));
  return offset;
}

hdf5::Object create_list(hid_t group, const char* name, hid_t type, int64_t length) {
  return hdf5::own(H5Dcreate2(group, name, type, hdf5::make_space({length}).get(), H5P_DEFAULT,
                              hdf5::creation_list(H5P_DATASET_CREATE).get(), H5P_DEFAULT));
}

hdf5::Object text_type() {
  hdf5::Object text = hdf5::own(H5Tcopy(H5T_C_S1));
  hdf5::check(H5Tset_size(text.get(), H5T_VARIABLE));
  hdf5::check(H5Tset_cset(text.get(), H5T_CSET_UTF8));
  return text;
}

/// Writes a list of numbers or of texts, a piece at a time.
template <typename T>
class ListWriter {
 public:
  ListWriter(hid_t group, const char* name, int64_t length, const std::function<void()>& heartbeat)
      : type_(std::is_integral_v<T> ? hdf5::own(H5Tcopy(H5T_NATIVE_INT64)) : text_type()),
        dataset_(create_list(group, name, type_.get(), length)),
        length_(length),
        heartbeat_(heartbeat) {}

  void add(T value) {
    constexpr size_t piece_rows = 1 << 16;
    piece_.push_back(std::move(value));
    if (piece_.size() == piece_rows || written_ + std::ssize(piece_) == length_) flush();
  }

 private:
  void flush() {
    std::vector<const char*> texts;
    if constexpr (!std::is_integral_v<T>)
      std::ranges::transform(piece_, std::back_inserter(texts), [](const T& text) { return text.c_str(); });
    const hdf5::Object space = hdf5::own(H5Dget_space(dataset_.get()));
    const hdf5::Object memory = hdf5::select_slab(space.get(), 0, written_, std::ssize(piece_));
    const void* values = texts.empty() ? static_cast<const void*>(piece_.data()) : texts.data();
    hdf5::check(H5Dwrite(dataset_.get(), type_.get(), memory.get(), space.get(), H5P_DEFAULT, values));
    written_ += std::ssize(piece_);
    piece_.clear();
    if (written_ == length_) hdf5::check(H5Dclose(dataset_.release()));
    heartbeat_();
  }

  hdf5::Object type_, dataset_;
  int64_t length_, written_ = 0;
  std::vector<T> piece_;
  const std::function<void()>& heartbeat_;
};

void write_sources(hid_t file, const PredictionLayout& layout, const std::function<void()>& heartbeat) {
  const hdf5::Object group = create_group(file, "source");
  std::vector<std::string> paths = layout.files;
  for (size_t source = 0; !layout.origins && source < layout.sources.size(); ++source)
    paths.push_back(layout.sources[source].file);
  ListWriter<std::string> names(group.get(), "files", std::ssize(paths), heartbeat);
  for (const std::string& path : paths) names.add(path);

  const int64_t count = layout.rows();
  ListWriter<int64_t> files(group.get(), "file", count, heartbeat), rows(group.get(), "row", count, heartbeat);
  std::optional<ListWriter<int64_t>> steps;
  std::optional<ListWriter<std::string>> datasets;
  const auto add = [&](const data::SampleOrigin& origin) {
    files.add(origin.file);
    rows.add(origin.row);
    if (origin.step) (steps ? *steps : steps.emplace(group.get(), "step", count, heartbeat)).add(*origin.step);
    if (!origin.dataset.empty())
      (datasets ? *datasets : datasets.emplace(group.get(), "dataset", count, heartbeat)).add(origin.dataset);
  };
  if (layout.origins) return layout.origins(add);
  for (int64_t source = 0; source < std::ssize(layout.sources); ++source) {
    for (int64_t row = 0; row < layout.sources[source].rows; ++row) add({source, row});
  }
}

hsize_t count_links(hid_t file, const char* group) {
  H5G_info_t info{};
  hdf5::check(H5Gget_info_by_name(file, group, &info, H5P_DEFAULT));
  return info.nlinks;
}

/// A file with more than the usual datasets says how many it was written with.
constexpr const char* contents_attribute = "hpctrain";

std::string describe_contents(hid_t file) {
  return "predictions in " + std::to_string(count_links(file, "/") + count_links(file, "source")) + " datasets";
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
    for (const PredictionLayout& head : layout.heads)
      offsets.push_back(create_values(file.get(), head.name, head, head.sources.front().extent, head.rows()));
  } else {
    const hdf5::Object group = create_group(file.get(), "predictions");
    for (const PredictionSource& source : layout.sources) {
      for (int64_t row = 0; row < source.rows; ++row) {
        offsets.push_back(create_values(group.get(), std::to_string(offsets.size()), layout, source.extent, {}));
        heartbeat();
      }
    }
  }
  write_sources(file.get(), layout, heartbeat);
  if (layout.view) add_netcdf_view(file.get(), layout, *layout.view);
  if (layout.origins) hdf5::write_text_attribute(file.get(), contents_attribute, describe_contents(file.get()));
  hdf5::close_file(std::move(file));
  return offsets;
}

bool holds_only_predictions(const std::filesystem::path& path) try {
  const hdf5::Lock lock;
  const hdf5::Object file = hdf5::open_read_only(path);
  if (const auto contents = hdf5::read_text_attribute(file.get(), contents_attribute))
    return contents == describe_contents(file.get());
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
