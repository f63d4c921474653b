#pragma once

#include <cstdint>
#include <vector>

#include "models/ir/tensor_spec.hpp"

namespace hpctrain::models {

/// Where a model's tensors lie in one flat array of floats, channels last: the trained ones in the order of the layers,
/// then the running statistics, and then all that is frozen. The gaps that align them hold zeros.
class TensorLayout {
 public:
  explicit TensorLayout(std::vector<TensorSpec> specs);

  const std::vector<TensorSpec>& specs() const { return specs_; }
  int64_t offset(size_t tensor) const { return offsets_[tensor]; }

  int64_t trained_size() const { return trained_size_; }
  int64_t running_size() const { return running_size_; }
  int64_t size() const { return size_; }
  /// The offsets of the trained tensors, and then `trained_size()`.
  std::vector<int64_t> trained_starts() const;
  /// The trained tensors alone, which is how the optimizer's moments lie.
  TensorLayout trained_part() const;
  /// The weights and biases, frozen or not, without the gaps.
  int64_t parameter_count() const;

 private:
  std::vector<TensorSpec> specs_;
  std::vector<int64_t> offsets_;
  int64_t trained_size_ = 0;
  int64_t running_size_ = 0;
  int64_t size_ = 0;
};

}  // namespace hpctrain::models
