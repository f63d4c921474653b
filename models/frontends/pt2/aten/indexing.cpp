#include <algorithm>

#include "models/frontends/pt2/aten/rules.hpp"
#include "models/ops/concat.hpp"

// The ops that copy elements to other places.

namespace hpctrain::models::pt2 {
namespace {

int64_t modulo(int64_t number, int64_t size) { return size == 0 ? -1 : (number % size + size) % size; }

Tensor joined(Call& call, bool stacks) {
  Tensors parts = call.tensors("tensors");
  const int axis = call.axis("dim", static_cast<int>(call.result().size()), 0);
  for (Tensor& part : parts) part = stacks ? unsqueeze(part, axis) : part;
  return reshape(concat(parts, axis), call.result());
}

/// Indexes neighbouring axes from `first` on. The result has one axis for all the indices.
Tensor indexed(const Tensor& x, int first, const Tensors& indices) {
  Tensor flat = scalar(*x.scope, 0);
  for (int index = 0; index < std::ssize(indices); ++index) {
    if (!indices[index].numbers) throw unsupported("with indices that depend on the data or the batch");
    const auto size = static_cast<double>(x.size(first + index));
    flat = fold(flat, indices[index], [=](float outer, float own) {
      // Constants are floats, which hold whole numbers up to this.
      const double place = outer * size + (own < 0 ? own + size : own);
      if (!(own >= -size && own < size && place < 0x1p24)) throw TypeError("has an index that is out of range", "");
      return place;
    });
  }
  const Tensor merged = flatten(x, first, first + static_cast<int>(indices.size()) - 1);
  return take(merged, first, std::ssize(*flat.numbers),
              [&](int64_t index) { return static_cast<int64_t>((*flat.numbers)[index]); });
}

Tensor advanced_index(Call& call) {
  const Tensor x = call.self();
  const std::vector<std::string>& names = call.argument("indices").tensors;
  std::vector<int> order, others;
  Tensors indices;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool is_indexed = axis < std::ssize(names) && !names[axis].empty();
    (is_indexed ? order : others).push_back(axis);
    if (is_indexed && call.environment.info(names[axis]).type == ScalarType::boolean) throw unsupported("with a mask");
    if (is_indexed) indices.push_back(call.environment.read(names[axis]));
  }
  if (order.at(order.size() - 1) - order[0] + 1 == std::ssize(order))
    return reshape(indexed(x, order[0], indices), call.result());
  // As in NumPy, indices that are not neighbours give the first axes.
  order.insert(order.end(), others.begin(), others.end());
  return reshape(indexed(permute(x, order), 0, indices), call.result());
}

Tensor repeated(Call& call) {
  const Axes& result = call.result();
  Tensor x = with_rank(call.self(), static_cast<int>(result.size()));
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.axes[axis] == result.at(axis) || x.axes[axis] == Axis{}) continue;
    const int64_t size = x.size(axis);
    if (result[axis].per == Axis::Per::fixed) {
      x = take(x, axis, result[axis].size, [=](int64_t index) { return modulo(index, size); });
    } else {
      Axes copies = unsqueeze(x, axis).axes;
      copies[axis] = {result[axis].size / std::max<int64_t>(size, 1), Axis::Per::sample};
      x = flatten(expand(unsqueeze(x, axis), copies), axis, axis + 1);
    }
  }
  return expand(x, result);
}

Tensor interleaved(Call& call) {
  const Tensor x = call.has("dim") ? call.self() : flatten(call.self(), 0, call.self().rank());
  const int axis = call.axis("dim", x.rank(), 0);
  Axes copies = unsqueeze(x, axis + 1).axes;
  copies[axis + 1] = {std::max<int64_t>(call.integer("repeats"), 0)};
  return flatten(expand(unsqueeze(x, axis + 1), copies), axis, axis + 1);
}

Tensor rolled(Call& call) {
  Tensor x = call.integers("dims").empty() ? flatten(call.self(), 0, call.self().rank()) : call.self();
  const std::vector<int> axes = call.axes("dims", x.rank());
  for (size_t index = 0; index < axes.size(); ++index) {
    const int64_t size = x.size(axes[index]), shift = call.integers("shifts").at(index);
    if (modulo(shift, size) > 0)
      x = take(x, axes[index], size, [=](int64_t place) { return modulo(place - shift, size); });
  }
  return reshape(x, call.result());
}

Tensor flipped(Call& call) {
  Tensor x = call.self();
  for (const int64_t each : call.integers("dims")) {
    const int axis = wrap_axis(each, x.rank());
    x = take(x, axis, x.size(axis), [last = x.size(axis) - 1](int64_t index) { return last - index; });
  }
  return x;
}

Tensor padded_with(const Tensor& x, int axis, int64_t before, int64_t after, double fill) {
  if (fill == 0 && x.value) {
    const ops::ConcatOp op(axis, {before}, before + x.size(axis) + after);
    return made_from(x, x.graph().add(op, {x.value}));
  }
  const auto border = [&](int64_t count) {
    Axes axes = x.axes;
    axes[axis] = {count};
    Tensor filled = expand(scalar(*x.scope, fill), axes);
    filled.run = x.run;
    return filled;
  };
  return concat({border(before), x, border(after)}, axis);
}

Tensor padded(Call& call, const std::string& mode) {
  Tensor x = call.self();
  const std::vector<int64_t> amounts = call.integers(call.has("pad") ? "pad" : "padding");
  for (int pair = 0; pair < std::ssize(amounts) / 2; ++pair) {
    const int64_t before = amounts[2 * pair], after = amounts[2 * pair + 1];
    if (before == 0 && after == 0) continue;
    const int axis = wrap_axis(-1 - pair, x.rank());
    const int64_t size = x.size(axis), last = std::max<int64_t>(size - 1, 0);
    if (mode == "constant") {
      const int64_t cut = std::max<int64_t>(-before, 0);
      x = slice(x, axis, cut, size - cut + std::min<int64_t>(after, 0));
      if (before > 0 || after > 0)
        x = padded_with(x, axis, before + cut, std::max<int64_t>(after, 0), call.number("value", 0));
      continue;
    }
    x = take(x, axis, before + size + after, [&](int64_t place) {
      const int64_t index = place - before;
      if (mode == "circular") return modulo(index, size);
      return mode == "reflect" ? last - std::abs(last - std::abs(index)) : std::clamp<int64_t>(index, 0, last);
    });
  }
  return x;
}

/// Lays the windows over an axis of `length` side by side.
Taps window_taps(int64_t length, int64_t size, int64_t stride, int64_t dilation = 1, int64_t padding = 0) {
  const int64_t room = length + 2 * padding - (size - 1) * dilation - 1;
  if (size < 1 || stride < 1 || room < 0) throw TypeError("has a window that does not fit", "");
  Taps taps{length};
  for (int64_t start = -padding; start <= room - padding; start += stride) {
    for (int64_t index = start; index < start + size * dilation; taps.end_row(), index += dilation) {
      if (index >= 0 && index < length) taps.add(index, 1);
    }
  }
  return taps;
}

/// The same for `unfold` and `fold` of images, along an axis of an Extent.
Taps window_taps(const Call& call, int axis, int64_t length) {
  return window_taps(length, call.extent("kernel_size", 2, 1)[axis], call.extent("stride", 2, 1)[axis],
                     call.extent("dilation", 2, 1)[axis], call.extent("padding", 2, 0)[axis]);
}

/// Makes an axis two: [windows][size].
Tensor windows_along(const Tensor& x, int axis, int64_t size, const Taps& taps) {
  Axes axes = unsqueeze(x, axis).axes;
  axes[axis] = {taps.rows() / size};
  axes[axis + 1] = {size};
  return reshape(resample(x, axis, taps), axes);
}

Tensor unfolded(Call& call) {
  const Tensor x = call.self();
  const int axis = call.axis("dimension", x.rank());
  const Taps taps = window_taps(x.size(axis), call.integer("size"), call.integer("step"));
  call.write_back = refuse_write;
  return permute(windows_along(x, axis, call.integer("size"), taps), with_innermost(x.rank() + 1, axis + 1));
}

Tensor as_columns(Call& call) {
  Tensor x = with_rank(call.self(), 4);
  const Extent kernel = call.extent("kernel_size", 2, 1);
  for (const int axis : {2, 1}) x = windows_along(x, axis + 1, kernel[axis], window_taps(call, axis, x.size(axis + 1)));
  return reshape(permute(x, {0, 1, 3, 5, 2, 4}), call.result());
}

Tensor from_columns(Call& call) {
  const Axes& image = call.result();
  const Extent kernel = call.extent("kernel_size", 2, 1);
  const Taps rows = window_taps(call, 1, image.at(2).size), columns = window_taps(call, 2, image.at(3).size);
  refuse_huge(static_cast<double>(image[1].size) * rows.rows() * columns.rows(), "values a sample");
  const Axes split{image[0], image[1], {kernel.h}, {kernel.w}, {rows.rows() / kernel.h}, {columns.rows() / kernel.w}};
  const Tensor x = flatten(flatten(permute(reshape(call.self(), split), {0, 1, 4, 2, 5, 3}), 4, 5), 2, 3);
  return resample(resample(x, 2, rows.transposed()), 3, columns.transposed());
}

Tensor channels_shuffled(Call& call) {
  const int64_t channels = call.self().size(1), groups = call.extent("groups", 1, 1).w;
  return take(call.self(), 1, channels,
              [=](int64_t index) { return index % groups * (channels / groups) + index / groups; });
}

Tensor pixels_shuffled(Call& call, bool spreads) {
  const Tensor x = with_rank(call.self(), 4);
  const Axes &coarse = spreads ? x.axes : call.result(), &fine = spreads ? call.result() : x.axes;
  const Axis factor{call.extent(spreads ? "upscale_factor" : "downscale_factor", 1, 1).w};
  const Tensor split = spreads ? reshape(x, {x.axes[0], fine.at(1), factor, factor, coarse.at(2), coarse.at(3)})
                               : reshape(x, {x.axes[0], fine.at(1), coarse.at(2), factor, coarse.at(3), factor});
  return reshape(permute(split, spreads ? Layout{0, 1, 4, 2, 5, 3} : Layout{0, 1, 3, 5, 2, 4}), call.result());
}

Tensor triangle(Call& call, int side) {
  const Tensor x = call.self();
  const int64_t rows = x.size(x.rank() - 2), columns = x.size(x.rank() - 1), diagonal = call.integer("diagonal", 0);
  const Tensor kept = constant(call.scope, {{rows}, {columns}}, [=](int64_t index) {
    return side * (index % columns - index / columns - diagonal) >= 0;
  });
  return where(kept, x, scalar(call.scope, 0));
}

}  // namespace

Rules indexing_rules() {
  Rules rules{
      {"stack", [](Call& call) { return joined(call, true); }},
      {"index", advanced_index},
      {"index_select",
       [](Call& call) { return indexed(call.self(), call.axis("dim", call.self().rank()), {call.tensor("index")}); }},
      {"embedding",
       [](Call& call) {
         if (call.integer("padding_idx", -1) >= 0) throw unsupported("with a padding_idx");
         return reshape(indexed(call.self(), 0, {call.tensor("indices")}), call.result());
       }},
      {"repeat", repeated},
      {"tile", repeated},
      {"repeat_interleave", interleaved},
      {"roll", rolled},
      {"flip", flipped},
      {"pad", [](Call& call) { return padded(call, call.text("mode", "constant")); }},
      {"constant_pad_nd", [](Call& call) { return padded(call, "constant"); }},
      {"unfold", unfolded},
      {"im2col", as_columns},
      {"col2im", from_columns},
      {"channel_shuffle", channels_shuffled},
      {"pixel_shuffle", [](Call& call) { return pixels_shuffled(call, true); }},
      {"pixel_unshuffle", [](Call& call) { return pixels_shuffled(call, false); }},
      {"triu", [](Call& call) { return triangle(call, 1); }},
      {"tril", [](Call& call) { return triangle(call, -1); }},
  };
  for (const char* name : {"cat", "concat", "concatenate"})
    rules[name] = [](Call& call) { return joined(call, false); };
  return rules;
}

}  // namespace hpctrain::models::pt2
