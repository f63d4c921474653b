#pragma once

#include <map>
#include <span>
#include <vector>

#include "io/files/tensor_values.hpp"
#include "models/plan/tensor_layout.hpp"

namespace hpctrain::checkpoint {

/// Presents the flat state as named tensors for writing to files. It converts one tensor at a time to PyTorch's layout.
class SavedTensors {
 public:
  /// Fills `tensors` with the names and shapes of those in `flat`, which may be empty. Neither may change afterwards.
  /// An `average` takes the place of the trained ones.
  void list(const models::TensorLayout& layout, std::span<const float> flat, std::vector<NamedTensor>& tensors,
            std::span<const float> average = {});
  /// Appends the other names of tied tensors to those that `list` has given.
  void list_aliases(const models::TensorLayout& layout, std::vector<NamedTensor>& tensors);
  /// Gives the values of any tensor that has been listed.
  files::TensorValues values();

 private:
  struct Source {
    models::TensorSpec spec;
    const float* values;
  };

  std::map<const NamedTensor*, Source> sources_;
  std::vector<float> reordered_;
};

}  // namespace hpctrain::checkpoint
