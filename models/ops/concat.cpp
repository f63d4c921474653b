#include "models/ops/concat.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace hpctrain::models::ops {
namespace {

Type with_length(const Type& type, int axis, int64_t length) {
  require_real(type);
  if (axis >= std::ssize(type.axes) || type.axes[axis].per != Axis::Per::fixed)
    throw TypeError(fmt::format("cuts or joins {} along axis {}", to_string(type.axes), axis),
                    "Choose another axis than that of the samples.");
  Type result{type.element, type.axes};
  result.axes[axis] = {length};
  return result;
}

}  // namespace

Types SliceOp::infer_types(const Types& inputs) const {
  const Type part = with_length(inputs[0], axis, count);
  if (first >= 0 && count > 0 && first + count <= inputs[0].axes[axis].size) return {part};
  throw TypeError("takes a slice that lies outside " + to_string(inputs[0].axes), "");
}

void SliceOp::gradient(Backward& backward) const {
  Graph& graph = backward.graph();
  const ConcatOp padded(axis, {first}, graph.type(backward.input(0)).axes[axis].size);
  backward.set_gradient(0, graph.add(padded, {backward.dy()}));
}

void SliceOp::lower(Lowering& out) const {
  const Type& whole = out.input_type(0);
  out.emit(CopySlice{
      {whole, axis}, count, whole.axes[axis].size, first, count, 0, out.input(0), out.output(0), whole.element});
}

Types ConcatOp::infer_types(const Types& inputs) const {
  const Type whole = with_length(inputs.at(0), axis, length);
  for (const Type& input : inputs) {
    if (with_length(input, axis, length).axes != whole.axes || input.element != whole.element)
      throw TypeError(
          fmt::format("joins {} and {} along axis {}", to_string(inputs[0].axes), to_string(input.axes), axis), "");
  }
  if (!gaps(inputs)) throw TypeError("joins parts that overlap", "");
  return {whole};
}

void ConcatOp::gradient(Backward& backward) const {
  Graph& graph = backward.graph();
  for (size_t part = 0; part < starts.size(); ++part) {
    if (!backward.needs_gradient(part)) continue;
    const SliceOp slice(axis, starts[part], graph.type(backward.input(part)).axes[axis].size);
    backward.set_gradient(part, graph.add(slice, {backward.dy()}));
  }
}

void ConcatOp::lower(Lowering& out) const {
  const Type& whole = out.output_type(0);
  const auto copy = [&](Buffer from, int64_t first, int64_t count) {
    out.emit(CopySlice{{whole, axis}, count, count, 0, length, first, from, out.output(0), whole.element});
  };
  Types parts;
  for (const int64_t start : starts) {
    const size_t part = parts.size();
    copy(out.input(part), start, parts.emplace_back(out.input_type(part)).axes[axis].size);
  }
  const std::vector<Gap> zeros = gaps(parts).value();
  for (const auto& [first, count] : zeros) copy({}, first, count);
}

Layout ConcatOp::output_layout(const Types& inputs, const Type& /*output*/) const {
  return std::ranges::max_element(inputs, {}, [this](const Type& input) { return input.axes[axis].size; })->layout;
}

std::optional<std::vector<ConcatOp::Gap>> ConcatOp::gaps(const Types& inputs) const {
  std::vector<std::pair<int64_t, int64_t>> parts{{length, 0}};
  for (size_t part = 0; part < inputs.size(); ++part) parts.emplace_back(starts.at(part), inputs[part].axes[axis].size);
  std::ranges::sort(parts);
  std::vector<Gap> found;
  int64_t end = 0;
  for (const auto& [start, count] : parts) {
    if (start < end) return std::nullopt;
    if (start > end) found.push_back({end, start - end});
    end = start + count;
  }
  return end == length ? std::optional(found) : std::nullopt;
}

Value concatenate(Graph& graph, const Values& parts, int axis) {
  ConcatOp op(axis, {}, 0);
  for (const Value part : parts) {
    op.starts.push_back(op.length);
    op.length += graph.type(part).axes.at(axis).size;
  }
  return graph.add(op, parts);
}

Value Concat::define(LayerSpec& layer) {
  const Values& parts = layer.several_inputs("join");
  const Shape first = sample_shape(layer.graph().type(parts.front()));
  for (const Value value : parts) {
    const Shape part = sample_shape(layer.graph().type(value));
    if (part.extent == first.extent && part.rank == first.rank) continue;
    throw TypeError(fmt::format("joins the shapes {} and {}", to_string(first), to_string(part)),
                    "They may differ only in their channels, which come first. After pooling an odd size, a "
                    "deconv needs output_padding=1 to bring it back.");
  }
  return concatenate(layer.graph(), parts, 1);
}

}  // namespace hpctrain::models::ops
