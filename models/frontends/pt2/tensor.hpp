#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "models/ops/elementwise.hpp"
#include "models/ops/resample.hpp"

// The few operations in which ATen's ops are written. They have PyTorch's broadcasting, fold constants on the host, and
// follow the samples through reshapes. An axis that is passed in counts from the front. Every fault is a TypeError.

namespace hpctrain::models::pt2 {

/// What the tensors of one import share.
struct Scope {
  /// Counts a constant or a table against the limit on all of them together, and gives its size.
  size_t charge(const Axes& axes);
  std::vector<float> allocate(const Axes& axes) { return std::vector<float>(charge(axes)); }

  Graph graph;
  double folded = 0;
  bool has_minus_infinity = false;  ///< among the graph's constants
};

/// `from` plus a draw of `torch.rand`.
struct Uniform {
  float from = 0;
  uint32_t stream = 0;
};

struct Tensor {
  int rank() const { return static_cast<int>(axes.size()); }
  /// Of an axis that does not hold the samples.
  int64_t size(int axis) const;
  /// The axis that holds them, or -1.
  int sample_axis() const;
  bool has_samples() const { return sample_axis() >= 0; }
  bool is_empty() const;
  Graph& graph() const { return scope->graph; }

  Scope* scope = nullptr;
  Axes axes;
  // A tensor is one of these three.
  Value value;                                        ///< with one axis, if it is a scalar
  std::shared_ptr<const std::vector<float>> numbers;  ///< a constant, in row-major order
  std::optional<Uniform> uniform;                     ///< until it is compared
  /// Along the samples' axis, a sample has this many indices in a row. So the axis is [rest][samples][run].
  int64_t run = 1;
};
using Tensors = std::vector<Tensor>;

TypeError mixes_samples();

Tensor constant(Scope& scope, const Axes& axes, const std::function<double(int64_t index)>& element);
Tensor scalar(Scope& scope, double number);
/// A value that an op has made from `like`, and in which the samples lie as they do there.
Tensor made_from(const Tensor& like, Value value);

Value value_of(const Tensor& x);
Value activation_of(const Tensor& x);

/// If `x` is a permutation of activations in the order N,C,..., that permutation. The fused kernels work only in that
/// order, so elementwise ops are applied beneath it.
std::optional<std::vector<int>> pending_permutation(const Tensor& x);

Tensor reshape(const Tensor& x, const Axes& axes);
/// Merges the axes from `first` to `last`.
Tensor flatten(const Tensor& x, int first, int last);
Tensor unsqueeze(const Tensor& x, int axis);
/// Puts axes of length 1 in front.
Tensor with_rank(const Tensor& x, int rank);
Tensor permute(const Tensor& x, const std::vector<int>& order);
Tensor transpose(const Tensor& x, int first, int second);
Tensor expand(const Tensor& x, const Axes& axes);

Tensor slice(const Tensor& x, int axis, int64_t first, int64_t count);
Tensor concat(Tensors parts, int axis);
Tensor resample(const Tensor& x, int axis, const Taps& taps);
/// Index i of the result is index `source(i)` of the axis, or zero where that is negative.
Tensor take(const Tensor& x, int axis, int64_t count, const std::function<int64_t(int64_t)>& source);

/// These keep the axes, with the length 1.
Tensor sum(const Tensor& x, const std::vector<int>& axes);
Tensor mean(const Tensor& x, const std::vector<int>& axes);

/// The run that both have, where both have samples.
int64_t joint_run(const Tensor& a, const Tensor& b);
/// Both must be constants.
Tensor fold(const Tensor& a, const Tensor& b, const std::function<double(float, float)>& function);
/// `other` is null for a formula of one value.
Tensor apply_formula(const ops::Formula& formula, float (*on_host)(Arguments), const Tensor& x, const Tensor* other,
                     float attribute);

template <typename Kind>
Tensor map(const Tensor& x, double attribute = 0) {
  return apply_formula(ops::formula_of<Kind>(), &Kind::value, x, nullptr, static_cast<float>(attribute));
}
template <typename Kind>
Tensor combine(const Tensor& x, const Tensor& other, float attribute = 0) {
  return apply_formula(ops::formula_of<Kind>(), &Kind::value, x, &other, attribute);
}

Tensor operator+(const Tensor& a, const Tensor& b);
Tensor operator-(const Tensor& a, const Tensor& b);
Tensor operator*(const Tensor& a, const Tensor& b);
Tensor operator/(const Tensor& a, const Tensor& b);
Tensor operator+(const Tensor& a, double b);
Tensor operator*(const Tensor& a, double b);
// A mask is 0 or 1, or in evaluation the mean of a drawn one. So these are linear in it.
Tensor logical_not(const Tensor& mask);
Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b);

/// The number, if the tensor is a constant of one.
std::optional<float> single_number(const Tensor& x);

}  // namespace hpctrain::models::pt2
