#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "core/error.hpp"
#include "core/options.hpp"
#include "core/shape.hpp"

namespace hpctrain::models {

enum class Element {
  activation,  ///< the compute type: BFloat16, Float16 or float
  float32,
  float64,
  int32,        ///< or any four bytes that are only moved or looked up
  pool_choice,  ///< PoolChoice
  byte,
  // The records of records.hpp.
  input_channel,
  step_statistics,
  clip_state,
};

size_t size_of(Element element, Precision precision);

/// What turns a type into a number of bytes. Graphs and steps are the same for every size of pass.
struct PassSize {
  int64_t samples = 1;
  int64_t micro_batch = 1;
  Precision precision = Precision::fp32;
};

/// The length of an axis: a constant, or a multiple of the samples or the micro-batches in the pass.
struct Axis {
  enum class Per { fixed, sample, micro_batch };

  int64_t size = 1;
  Per per = Per::fixed;

  int64_t length(const PassSize& pass) const {
    if (per == Per::fixed) return size;
    return size * (per == Per::sample ? pass.samples : ceil_div(pass.samples, pass.micro_batch));
  }
  /// The two as one axis. At least one of them is fixed, as in every Type of a graph.
  Axis operator*(const Axis& other) const { return {size * other.size, per == Per::fixed ? other.per : per}; }
  bool operator==(const Axis&) const = default;
};
using Axes = std::vector<Axis>;

inline constexpr Axis sample_axis{1, Axis::Per::sample};
inline constexpr size_t max_axes = 8;

/// The numbers of a value's axes as they nest in memory, outermost first. Values are always dense.
using Layout = std::vector<int>;

Layout row_major(size_t axes);
/// Row-major, but with `axis` innermost.
Layout with_innermost(size_t axes, int axis);
Layout channels_last(size_t axes);

struct Type {
  Element element = Element::activation;
  Axes axes;      ///< in PyTorch's order, such as N,C,H,W
  Layout layout;  ///< empty until `choose_layouts` has run

  /// All the axes as one.
  Axis flat() const;
  size_t bytes(const PassSize& pass) const { return flat().length(pass) * size_of(element, pass.precision); }
  /// Whether `other` would leave every element where it is, as it does if only axes of length 1 move.
  bool lies_as(const Layout& other) const;
};
using Types = std::vector<Type>;

/// A value's memory as [outer][one of its axes][inner].
struct AroundAxis {
  AroundAxis() = default;
  AroundAxis(Axis before, Axis after) : outer(before), inner(after) {}
  AroundAxis(const Type& type, int axis);

  Axis outer, inner;
};

/// The precision in which a kernel that is made for activations can move or compute these elements.
inline Precision precision_of(Element element, Precision precision) {
  return element == Element::activation ? precision : Precision::fp32;
}

/// As in "Nx3x224x224".
std::string to_string(const Axes& axes);

/// Activations of N,C and then the spatial axes, which is what layers read and write.
Type batch_of(const Shape& sample, Element element = Element::activation);
bool is_batch(const Type& type);
/// Throws a TypeError unless the elements are activations or float32.
void require_real(const Type& type);
/// Throws a TypeError unless `is_batch`.
Shape sample_shape(const Type& type);

/// An op does not fit its inputs or attributes. `problem` lacks its subject, which the front end puts before it.
class TypeError : public Error {
 public:
  TypeError(const std::string& problem, const std::string& advice) : Error(ExitCode::bad_config, problem, advice) {}
};

/// Throws a TypeError for a size that no memory could hold. `what` is as in "weights".
void refuse_huge(double elements, const char* what);

}  // namespace hpctrain::models
