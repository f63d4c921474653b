#include "io/data/conventions/the_well.hpp"

#include "io/data/axes.hpp"
#include "io/hdf5/objects.hpp"

namespace hpctrain::data {

std::string axes_in_the_well(hid_t dataset, size_t rank) {
  const std::vector<double> by_time = hdf5::read_numbers(dataset, "time_varying");
  if (by_time.size() != 1) return "";
  const std::vector<double> by_sample = hdf5::read_numbers(dataset, "sample_varying");
  const std::vector<double> by_axis = hdf5::read_numbers(dataset, "dim_varying");
  if (by_sample.size() != 1 || by_axis.size() > 3) return "";
  std::string letters = std::string(by_sample[0] != 0 ? "N" : "") + (by_time[0] != 0 ? "T" : "");
  const std::vector<int64_t> shape = hdf5::shape_of(hdf5::own(H5Dget_space(dataset)).get());
  for (size_t axis = 0; axis < by_axis.size() && letters.size() < shape.size(); ++axis) {
    const bool is_repeated = by_axis[axis] == 0 && shape[letters.size()] == 1;
    letters += is_repeated ? repeated_axis : spatial_letters(by_axis.size())[axis];
  }
  if (letters.size() > rank) return "";
  letters.resize(rank, 'C');
  return letters;
}

}  // namespace hpctrain::data
