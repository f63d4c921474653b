#include "io/predictions/netcdf_view.hpp"

#include <fmt/core.h>
#include <hdf5_hl.h>

#include <algorithm>
#include <limits>

#include "core/text.hpp"
#include "io/hdf5/objects.hpp"

namespace hpctrain::predictions {
namespace {

class ViewWriter {
 public:
  ViewWriter(hid_t file, const PredictionLayout& layout, const NetcdfView& view)
      : file_(file), layout_(layout), view_(view) {}

  void write() {
    add_sample_dimensions();
    const std::vector<int64_t> sizes = spatial_sizes(layout_.sources.front().extent, layout_.rank);
    Dimensions grid;
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      const data::Coordinate unnamed{std::string(1, "dhw"[3 - sizes.size() + axis])};
      grid.push_back(dimension(view_.grid.size() == sizes.size() ? view_.grid[axis] : unnamed, sizes[axis]));
    }
    int64_t channels = 0;
    for (const config::Variable& variable : view_.variables) channels += std::ssize(variable.labels);
    int64_t first = 0;
    for (size_t number = 0; channels == layout_.channels && number < view_.variables.size(); ++number) {
      add_variable(view_.variables[number], first, grid);
      first += std::ssize(view_.variables[number].labels);
    }
    if (layout_.has_channel_axis) grid.insert(grid.begin(), dimension({"channel"}, layout_.channels));
    attach(open(layout_.name).get(), grid);
    for (const PredictionLayout& head : layout_.heads) {
      const hdf5::Object dataset = open(head.name);
      const std::vector<int64_t> shape = hdf5::shape_of(hdf5::own(H5Dget_space(dataset.get())).get());
      Dimensions own;
      for (size_t axis = leading_.size(); axis < shape.size(); ++axis)
        own.push_back(dimension({fmt::format("{}_{}", head.name, own.size())}, shape[axis]));
      attach(dataset.get(), own);
    }
  }

 private:
  using Dimensions = std::vector<std::string>;

  hdf5::Object open(const std::string& name) const { return hdf5::own(H5Dopen2(file_, name.c_str(), H5P_DEFAULT)); }

  std::string unused_name(std::string name) const {
    std::ranges::replace(name, '/', '_');
    while (name == "." || hdf5::check(H5Lexists(file_, name.c_str(), H5P_DEFAULT)) > 0) name += '_';
    return name;
  }

  hdf5::Object create(const std::string& name, const data::Coordinate& coordinate,
                      const std::vector<int64_t>& shape) const {
    hdf5::Object dataset =
        hdf5::own(H5Dcreate2(file_, name.c_str(), H5T_NATIVE_DOUBLE, hdf5::make_space(shape).get(), H5P_DEFAULT,
                             hdf5::creation_list(H5P_DATASET_CREATE).get(), H5P_DEFAULT));
    if (!coordinate.values.empty())
      hdf5::check(H5Dwrite(dataset.get(), H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, coordinate.values.data()));
    for (const auto& [key, text] : coordinate.attributes) hdf5::write_text_attribute(dataset.get(), key.c_str(), text);
    return dataset;
  }

  /// Returns its name in the file. Variables that have the same levels share it.
  std::string dimension(const data::Coordinate& coordinate, int64_t length) {
    const auto same = std::ranges::find_if(made_, [&](const auto& made) {
      return made.second.name == coordinate.name && !coordinate.values.empty() &&
             made.second.values == coordinate.values;
    });
    if (same != made_.end()) return same->first;
    std::string name = made_.emplace_back(unused_name(coordinate.name), coordinate).first;
    const std::string without_values =
        fmt::format("This is a netCDF dimension but not a netCDF variable.{:10}", length);
    hdf5::check(H5DSset_scale(create(name, coordinate, {length}).get(),
                              (coordinate.values.empty() ? without_values : name).c_str()));
    return name;
  }

  void attach_all(hid_t dataset, const Dimensions& dimensions) const {
    for (unsigned axis = 0; axis < dimensions.size(); ++axis)
      hdf5::check(H5DSattach_scale(dataset, open(dimensions[axis]).get(), axis));
  }

  void attach(hid_t dataset, Dimensions dimensions) const {
    dimensions.insert(dimensions.begin(), leading_.begin(), leading_.end());
    attach_all(dataset, dimensions);
    if (!auxiliary_.empty()) hdf5::write_text_attribute(dataset, "coordinates", join(auxiliary_, " "));
  }

  void add_sample_dimensions() {
    const data::Coordinate* along = !view_.is_one_series                     ? nullptr
                                    : layout_.steps && view_.reference_times ? &*view_.reference_times
                                    : !layout_.steps && view_.times          ? &*view_.times
                                                                             : nullptr;
    leading_.push_back(dimension(along ? *along : data::Coordinate{"sample"}, layout_.rows()));
    data::Coordinate steps{"step"};
    while (std::ssize(steps.values) < layout_.steps.value_or(0))
      steps.values.push_back(static_cast<double>(steps.values.size() + 1));
    if (layout_.steps) leading_.push_back(dimension(steps, *layout_.steps));
    for (const auto* times : {&view_.reference_times, &view_.times}) {
      if (!*times || &**times == along) continue;
      const bool has_steps = layout_.steps && times == &view_.times;
      const std::string& name = auxiliary_.emplace_back(unused_name((*times)->name));
      const std::vector shape = has_steps ? std::vector{layout_.rows(), *layout_.steps} : std::vector{layout_.rows()};
      attach_all(create(name, **times, shape).get(), has_steps ? leading_ : Dimensions{leading_.front()});
    }
  }

  void add_variable(const config::Variable& variable, int64_t first_channel, Dimensions dimensions) {
    const auto channel_axis = static_cast<int>(leading_.size());
    const int64_t channels = std::ssize(variable.labels);
    const hdf5::Object source = hdf5::own(H5Dget_space(open(layout_.name).get()));
    std::vector<int64_t> shape =
        hdf5::shape_of(hdf5::select_slab(source.get(), channel_axis, first_channel, channels).get());
    if (variable.dimension.empty()) {
      shape.erase(shape.begin() + channel_axis);
    } else {
      data::Coordinate levels{variable.dimension};
      for (const std::string& label : variable.labels) {
        if (const std::optional<double> number = parse_finite(label)) levels.values.push_back(*number);
      }
      if (std::ssize(levels.values) < channels) levels.values.clear();
      dimensions.insert(dimensions.begin(), dimension(levels, channels));
    }
    const hdf5::Object space = hdf5::make_space(shape), creation = hdf5::creation_list(H5P_DATASET_CREATE);
    constexpr float missing = std::numeric_limits<float>::quiet_NaN();
    hdf5::check(H5Pset_fill_value(creation.get(), H5T_NATIVE_FLOAT, &missing));
    hdf5::check(H5Pset_virtual(creation.get(), space.get(), ".", layout_.name.c_str(), source.get()));
    const hdf5::Object dataset = hdf5::own(H5Dcreate2(file_, unused_name(variable.name).c_str(), H5T_NATIVE_FLOAT,
                                                      space.get(), H5P_DEFAULT, creation.get(), H5P_DEFAULT));
    const hdf5::Object mark = hdf5::own(H5Acreate2(dataset.get(), "_FillValue", H5T_NATIVE_FLOAT,
                                                   hdf5::make_space({1}).get(), H5P_DEFAULT, H5P_DEFAULT));
    hdf5::check(H5Awrite(mark.get(), H5T_NATIVE_FLOAT, &missing));
    if (!variable.units.empty()) hdf5::write_text_attribute(dataset.get(), "units", variable.units);
    if (!variable.long_name.empty()) hdf5::write_text_attribute(dataset.get(), "long_name", variable.long_name);
    attach(dataset.get(), dimensions);
  }

  hid_t file_;
  const PredictionLayout& layout_;
  const NetcdfView& view_;
  Dimensions leading_, auxiliary_;
  std::vector<std::pair<std::string, data::Coordinate>> made_;
};

}  // namespace

void add_netcdf_view(hid_t file, const PredictionLayout& layout, const NetcdfView& view) {
  ViewWriter(file, layout, view).write();
}

}  // namespace hpctrain::predictions
