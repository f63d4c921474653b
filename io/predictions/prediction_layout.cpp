#include "io/predictions/prediction_layout.hpp"

#include <numeric>
#include <utility>

#include "io/hdf5/objects.hpp"

namespace hpctrain::predictions {
namespace {

std::string axes_of_predictions(size_t spatial_axes) { return "NC" + std::string("DHW").substr(3 - spatial_axes); }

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
  const hdf5::Object group =
      hdf5::own(H5Gcreate2(file, "source", H5P_DEFAULT, hdf5::creation_list(H5P_GROUP_CREATE).get(), H5P_DEFAULT));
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

}  // namespace

int64_t count_rows(const PredictionSources& sources) {
  return std::transform_reduce(sources.begin(), sources.end(), int64_t{0}, std::plus(),
                               [](const PredictionSource& source) { return source.rows; });
}

uint64_t create_prediction_file(const std::filesystem::path& path, const PredictionSources& sources,
                                const Shape& output, const std::function<void()>& heartbeat) {
  std::vector<int64_t> sizes = spatial_sizes(output.extent, output.rank);
  sizes.insert(sizes.begin(), {count_rows(sources), output.channels});
  const hdf5::Lock lock;
  const hdf5::Object creation = hdf5::creation_list(H5P_DATASET_CREATE);
  hdf5::check(H5Pset_alloc_time(creation.get(), H5D_ALLOC_TIME_EARLY));
  hdf5::check(H5Pset_fill_time(creation.get(), H5D_FILL_TIME_NEVER));
  hdf5::Object file = hdf5::create_file(path);
  hdf5::Object dataset = hdf5::own(H5Dcreate2(file.get(), "predictions", H5T_NATIVE_FLOAT,
                                              hdf5::make_space(sizes).get(), H5P_DEFAULT, creation.get(), H5P_DEFAULT));
  hdf5::write_text_attribute(dataset.get(), "axes", axes_of_predictions(output.rank));
  const haddr_t offset = H5Dget_offset(dataset.get());
  if (offset == HADDR_UNDEF) hdf5::throw_failure();
  hdf5::check(H5Dclose(dataset.release()));
  write_sources(file.get(), sources, heartbeat);
  hdf5::close_file(std::move(file));
  return offset;
}

bool holds_only_predictions(const std::filesystem::path& path) try {
  const hdf5::Lock lock;
  const hdf5::Object file = hdf5::open_read_only(path);
  const bool has_sources = hdf5::check(H5Lexists(file.get(), "source", H5P_DEFAULT)) > 0;
  if (count_links(file.get(), "/") != (has_sources ? 2 : 1) || (has_sources && count_links(file.get(), "source") != 3))
    return false;
  const hdf5::Object dataset = hdf5::own(H5Dopen2(file.get(), "predictions", H5P_DEFAULT));
  const size_t rank = hdf5::shape_of(hdf5::own(H5Dget_space(dataset.get())).get()).size();
  return rank >= 2 && rank <= 5 && hdf5::read_text_attribute(dataset.get(), "axes") == axes_of_predictions(rank - 2) &&
         H5Tequal(hdf5::own(H5Dget_type(dataset.get())).get(), H5T_NATIVE_FLOAT) > 0;
} catch (const Error&) {
  return false;
}

}  // namespace hpctrain::predictions
