#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "io/data/dataset.hpp"
#include "io/hdf5/objects.hpp"
#include "tests/support/ranks.hpp"
#include "tests/support/scratch_folder.hpp"

namespace hpctrain::data::test {

/// A dataset to write. HDF5 converts the values to `type`.
struct Array {
  std::vector<int64_t> shape;
  std::vector<double> values;  ///< may stop after any whole index of the first axis, leaving the rest unwritten
  hid_t type = H5T_NATIVE_FLOAT;
  std::string axes;
  std::vector<hsize_t> chunk;  ///< shuffled and gzipped, if given
  std::function<void(hid_t creation)> adjust;
};

/// 0, 1, 2 and so on, modulo `period`.
Array counting(const std::vector<int64_t>& shape, int64_t period = 1 << 20);

void add_array(hid_t file, const std::string& name, const Array& array);
void write_shard(const std::string& path, const Array& x, const Array& y);

hdf5::Object half_type(H5T_order_t order);

/// For the files `train-*.h5` in `folder`.
config::DataSettings settings_for(const support::ScratchFolder& folder);

/// Indexed and matched on one rank.
Dataset open_dataset(const config::DataSettings& settings, const Shape& output, TargetKind kind = TargetKind::labels);

struct Samples {
  std::vector<double> inputs;   ///< in N,C,D,H,W order
  std::vector<double> targets;  ///< as delivered
};

/// Reads the samples, and undoes the dataset's InputFormat as a device would.
Samples read_samples(const Dataset& dataset, const std::vector<int64_t>& samples, TargetKind kind = TargetKind::labels);
Samples read_all(const Dataset& dataset, TargetKind kind = TargetKind::labels);

}  // namespace hpctrain::data::test
