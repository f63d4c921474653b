#include "models/ir/type.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "core/small_floats.hpp"
#include "core/text.hpp"
#include "models/ir/geometry.hpp"
#include "models/ir/records.hpp"

namespace hpctrain::models {

size_t size_of(Element element, Precision precision) {
  switch (element) {
    case Element::activation: return is_narrow(precision) ? sizeof(uint16_t) : sizeof(float);
    case Element::float32:
    case Element::int32: return 4;
    case Element::float64: return sizeof(double);
    case Element::pool_choice: return sizeof(PoolChoice);
    case Element::input_channel: return sizeof(InputChannel);
    case Element::step_statistics: return sizeof(StepStatistics);
    case Element::clip_state: return sizeof(ClipState);
    case Element::byte: break;
  }
  return 1;
}

Layout row_major(size_t axes) {
  Layout layout(axes);
  std::iota(layout.begin(), layout.end(), 0);
  return layout;
}

Layout with_innermost(size_t axes, int axis) {
  Layout layout = row_major(axes);
  std::rotate(layout.begin() + axis, layout.begin() + axis + 1, layout.end());
  return layout;
}

Layout channels_last(size_t axes) { return axes < 2 ? row_major(axes) : with_innermost(axes, 1); }

Axis Type::flat() const { return std::accumulate(axes.begin(), axes.end(), Axis{}, std::multiplies()); }

bool Type::lies_as(const Layout& other) const {
  const auto without_ones = [this](Layout order) {
    std::erase_if(order, [this](int axis) { return axes[axis] == Axis{}; });
    return order;
  };
  return without_ones(layout) == without_ones(other);
}

AroundAxis::AroundAxis(const Type& type, int axis) {
  Axis* side = &outer;
  for (const int each : type.layout) {
    if (each == axis) side = &inner;
    if (each != axis) *side = *side * type.axes[each];
  }
}

std::string to_string(const Axes& axes) {
  std::vector<std::string> lengths;
  for (const auto& [size, per] : axes) {
    const char* unit = per == Axis::Per::sample ? "N" : per == Axis::Per::micro_batch ? "M" : "";
    lengths.push_back((size == 1 && per != Axis::Per::fixed ? "" : std::to_string(size)) + unit);
  }
  return join(lengths, "x");
}

Type batch_of(const Shape& sample, Element element) {
  Type type{element, {sample_axis, {sample.channels}}};
  for (const int64_t size : spatial_sizes(sample.extent, sample.rank)) type.axes.push_back({size});
  return type;
}

bool is_batch(const Type& type) {
  const Axes& axes = type.axes;
  return type.element == Element::activation && axes.size() >= 2 && axes.size() <= 5 && axes[0] == sample_axis &&
         std::all_of(axes.begin() + 1, axes.end(), [](const Axis& axis) { return axis.per == Axis::Per::fixed; });
}

void require_real(const Type& type) {
  if (type.element == Element::activation || type.element == Element::float32) return;
  throw TypeError("computes with values that are neither activations nor float32", "");
}

Shape sample_shape(const Type& type) {
  if (!is_batch(type)) {
    throw TypeError(fmt::format("reads a value of {}", to_string(type.axes)),
                    "Give it activations with the samples first, then the channels, and up to three more axes.");
  }
  Shape shape{.channels = type.axes[1].size, .rank = static_cast<int>(type.axes.size()) - 2};
  for (int axis = 0; axis < shape.rank; ++axis) shape.extent[3 - shape.rank + axis] = type.axes[2 + axis].size;
  return shape;
}

void refuse_huge(double elements, const char* what) {
  // This is far beyond any memory, and low enough that the bytes of a whole batch cannot overflow.
  constexpr double most_elements = 0x1p36;
  if (elements <= most_elements) return;
  throw TypeError(fmt::format("would have {:.3g} {}", elements, what), "Check its sizes, or pool its input first.");
}

}  // namespace hpctrain::models
