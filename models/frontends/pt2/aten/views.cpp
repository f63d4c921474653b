#include "models/ops/views.hpp"

#include <algorithm>

#include "models/frontends/pt2/aten/rules.hpp"

// The ops whose results share their input's memory in PyTorch, so that a write through one must reach the other.

namespace hpctrain::models::pt2 {
namespace {

Tensor as_view(Call& call) {
  call.write_back = [](const Tensor& base, const Tensor& view) { return reshape(view, base.axes); };
  return reshape(call.self(), call.result());
}

/// PyTorch copies only where it must, and a copy is contiguous unless another memory format was asked for.
Tensor as_view_or_copy(Call& call) {
  const bool from = call.info_of("self").is_contiguous, to = call.result_info().is_contiguous;
  const bool copies = call.node.op == "contiguous" ? from != to : !from && to;
  return copies ? reshape(call.self(), call.result()) : as_view(call);
}

Tensor permuted(Call& call, const std::vector<int>& order) {
  call.write_back = [order](const Tensor& /*base*/, const Tensor& view) {
    return permute(view, ops::inverse_order(order));
  };
  return permute(call.self(), order);
}

Tensor swapped(Call& call, int64_t first, int64_t second) {
  const int rank = call.self().rank();
  std::vector<int> order = row_major(rank);
  if (rank > 1) std::swap(order[wrap_axis(first, rank)], order[wrap_axis(second, rank)]);
  return permuted(call, order);
}

Tensor swapped_as_given(Call& call) {
  return swapped(call, call.integer(call.node.arguments.at(1).first), call.integer(call.node.arguments.at(2).first));
}

Tensor moved(Call& call) {
  const int rank = call.self().rank();
  const std::vector<int> from = call.axes("source", rank), to = call.axes("destination", rank);
  std::vector<int> order(rank, -1);
  for (size_t index = 0; index < from.size(); ++index) order[to.at(index)] = from[index];
  for (int axis = 0; axis < rank; ++axis) {
    const auto vacant = std::ranges::find(order, -1);
    if (std::ranges::count(from, axis) == 0 && vacant != order.end()) *vacant = axis;
  }
  return permuted(call, order);
}

/// `x` with `part` in place of the indices first, first + step and so on.
Tensor overwritten(const Tensor& x, int axis, int64_t first, int64_t step, const Tensor& part) {
  const int64_t length = x.size(axis), count = part.size(axis);
  if (step == 1)
    return concat({slice(x, axis, 0, first), part, slice(x, axis, first + count, length - first - count)}, axis);
  return take(concat({x, part}, axis), axis, length, [=](int64_t index) {
    const int64_t place = (index - first) / step;
    return index >= first && (index - first) % step == 0 && place < count ? length + place : index;
  });
}

/// The result may lack the axis, if it takes one index of it.
Tensor sliced(Call& call, int axis, int64_t first, int64_t count, int64_t step = 1) {
  const Tensor x = call.self();
  if (step < 1) throw unsupported("with a step below 1");
  const Tensor part = step == 1 ? slice(x, axis, first, count)
                                : take(x, axis, count, [=](int64_t index) { return first + index * step; });
  call.write_back = [=, axes = part.axes](const Tensor& base, const Tensor& view) {
    return overwritten(base, axis, first, step, reshape(view, axes));
  };
  return reshape(part, call.result());
}

Tensor slice_from(Call& call, const char* start_name) {
  const Tensor x = call.self();
  if (call.result() == x.axes) return as_view(call);
  const int axis = call.axis("dim", x.rank(), 0);
  const int64_t length = x.size(axis), start = call.integer(start_name, 0);
  const int64_t first = std::clamp<int64_t>(start < 0 ? start + length : start, 0, length);
  return sliced(call, axis, first, x.rank() == std::ssize(call.result()) ? call.result()[axis].size : 1,
                call.integer("step", 1));
}

/// One of the pieces that lie side by side along an axis.
Tensor piece(Call& call) {
  const int axis = call.axis("dim", call.self().rank(), 0);
  if (call.node.outputs.size() == 1) return as_view(call);
  int64_t first = 0;
  for (size_t earlier = 0; earlier < call.output; ++earlier) first += call.result(earlier).at(axis).size;
  return sliced(call, axis, first, call.result().at(axis).size);
}

Tensor expanded(Call& call) {
  if (call.self().axes == call.result()) return as_view(call);
  call.write_back = refuse_write;
  return expand(call.self(), call.result());
}

}  // namespace

Tensor refuse_write(const Tensor& /*base*/, const Tensor& /*view*/) {
  throw unsupported("on a view that repeats elements");
}

Rules view_rules() {
  Rules rules{
      {"permute", [](Call& call) { return permuted(call, call.axes("dims", call.self().rank())); }},
      {"t", [](Call& call) { return swapped(call, 0, -1); }},
      {"numpy_T",
       [](Call& call) {
         const Layout order = row_major(call.self().rank());
         return permuted(call, {order.rbegin(), order.rend()});
       }},
      {"mT", [](Call& call) { return swapped(call, -2, -1); }},
      {"slice", [](Call& call) { return slice_from(call, "start"); }},
      {"narrow", [](Call& call) { return slice_from(call, "start"); }},
      {"select", [](Call& call) { return slice_from(call, "index"); }},
      {"unbind",
       [](Call& call) {
         return sliced(call, call.axis("dim", call.self().rank(), 0), static_cast<int64_t>(call.output), 1);
       }},
  };
  for (const char* name : {"alias", "view", "view_as", "_unsafe_view", "squeeze", "unsqueeze", "unflatten"})
    rules[name] = as_view;
  for (const char* name : {"reshape", "reshape_as", "flatten", "ravel", "contiguous"}) rules[name] = as_view_or_copy;
  for (const char* name : {"transpose", "swapaxes", "swapdims"}) rules[name] = swapped_as_given;
  for (const char* name : {"movedim", "moveaxis"}) rules[name] = moved;
  for (const char* name : {"split", "split_with_sizes", "chunk", "tensor_split", "unsafe_split", "unsafe_chunk"})
    rules[name] = piece;
  for (const char* name : {"expand", "expand_as", "broadcast_to"}) rules[name] = expanded;
  return rules;
}

}  // namespace hpctrain::models::pt2
