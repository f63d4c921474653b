#pragma once

#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "models/backends/cuda/conv/descriptor.hpp"

namespace hpctrain::models::cuda {

/// Builds a cuDNN graph of several operations on batches of matrices. It computes in float.
class OperationGraph {
 public:
  using Sizes = std::array<int64_t, 4>;

  struct Tensor {
    cudnnBackendDescriptor_t descriptor;  ///< the graph owns it
    Sizes sizes, strides;
  };

  static Sizes dense_strides(const Sizes& sizes);

  /// A tensor in device memory. `id` is from 1 to `most_ids`, and names it in the variant pack.
  Tensor in_memory(int64_t id, cudnnDataType_t type, const Sizes& sizes, const Sizes& strides);
  /// A float that the variant pack points to on the host.
  Tensor by_value(int64_t id);

  // Each operation's result is a virtual tensor, unless `into` is given.

  /// `b` is broadcast to `x`.
  Tensor pointwise(cudnnPointwiseMode_t mode, const Tensor& x, const std::optional<Tensor>& b = {},
                   const std::optional<Tensor>& into = {});
  Tensor matmul(const Tensor& a, const Tensor& b, const std::optional<Tensor>& into = {});
  Tensor row_sums(const Tensor& x);
  Tensor transposed(const Tensor& x, cudnnDataType_t type);

  using Ports = std::vector<std::pair<Descriptor::Name, cudnnBackendDescriptor_t>>;
  /// Adds an operation whose attributes are all descriptors.
  void add_operation(cudnnBackendDescriptorType_t type, const Ports& ports);

  /// Those that a variant pack must give.
  const std::vector<int64_t>& ids() const { return ids_; }
  Descriptor finalize(cudnnHandle_t handle) const;

 private:
  static constexpr int64_t most_ids = 100;

  Tensor add_tensor(int64_t id, cudnnDataType_t type, const Sizes& sizes, const Sizes& strides, bool is_by_value);
  Tensor intermediate(cudnnDataType_t type, const Sizes& sizes, const Sizes& strides);
  Tensor result(const Sizes& sizes, const std::optional<Tensor>& into);

  std::vector<Descriptor> parts_;  // the tensors, and the operations' settings
  std::vector<Descriptor> operations_;
  std::vector<int64_t> ids_;
  int64_t last_virtual_id_ = most_ids;
};

}  // namespace hpctrain::models::cuda
