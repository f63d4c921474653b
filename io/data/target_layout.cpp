#include "io/data/target_layout.hpp"

#include <algorithm>

#include "io/data/axes.hpp"

namespace hpctrain::data {
namespace {

constexpr std::string_view walk_order = "DHWC";

/// The letters of the axes longer than 1, in the input's stored order. An input without C counts as channels first,
/// which for a file with reversed axes is last.
std::string in_stored_order(const std::array<int64_t, 4>& sizes, const std::string& input_axes) {
  const bool reversed = input_axes.size() > 1 && input_axes.back() == 'N';
  std::string order = sample_axes(input_axes);
  for (const char letter : std::string_view("WHDC")) {
    if (!find_axis(order, letter)) order.insert(reversed ? order.size() : 0, 1, letter);
  }
  std::erase_if(order, [&](char letter) { return sizes[walk_order.find(letter)] == 1; });
  return order;
}

}  // namespace

std::optional<Walk> fit_target(const TargetShape& target, TargetKind kind, const Shape& output,
                               const std::string& input_axes) {
  const Extent& extent = output.extent;
  Walk walk{.sizes = {extent.d, extent.h, extent.w, kind == TargetKind::values ? output.channels : 1}};
  const std::string wanted = in_stored_order(walk.sizes, input_axes);
  if (wanted.size() != target.sizes.size()) return std::nullopt;
  // With axes of length 1 gone, spatial axes are matched by their order, not by their letters.
  const std::string stored = sample_axes(target.axes.empty() ? wanted : target.axes);
  const std::string renamed = sample_axes(wanted);
  int64_t stride = product(target.sizes);
  for (size_t axis = 0; axis < stored.size(); ++axis) {
    stride /= target.sizes[axis];
    const std::optional<int> found = find_axis(renamed, stored[axis]);
    if (!found) return std::nullopt;
    const size_t walked = walk_order.find(wanted[*found]);
    if (walk.sizes[walked] != target.sizes[axis]) return std::nullopt;
    walk.strides[walked] = stride;
  }
  return walk;
}

int64_t target_channels(const TargetShape& target, const Shape& positions, const std::string& input_axes) {
  std::string axes = target.axes;
  if (axes.empty()) {
    if (fit_target(target, TargetKind::labels, positions, input_axes)) return 1;
    const Extent& extent = positions.extent;
    axes = target.sizes.size() == 1 ? "C" : in_stored_order({extent.d, extent.h, extent.w, 2}, input_axes);
  }
  const std::optional<int> channels = find_axis(axes, 'C');
  return channels && axes.size() == target.sizes.size() ? target.sizes[*channels] : 1;
}

}  // namespace hpctrain::data
