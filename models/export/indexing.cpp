#include <algorithm>

#include "models/export/translation.hpp"
#include "models/ops/concat.hpp"
#include "models/ops/dropout.hpp"
#include "models/ops/pad.hpp"
#include "models/ops/resample.hpp"
#include "models/ops/views.hpp"

// The ops that move elements, in ONNX. None becomes a Pad: that cannot wrap round in opset 17, and ONNX Runtime merges
// one with a MaxPool after it, which then ignores the zeros.

namespace hpctrain::models::to_onnx {
namespace {

template <typename Kind>
Name view(const Kind& /*op*/, const Site& /*site*/) {
  return {};
}

Name permuted(const ops::PermuteOp& op, const Site& site) { return site.add.transpose(site.input(0), op.order); }

Name sliced(const ops::SliceOp& op, const Site& site) {
  return site.add.slice(site.input(0), op.axis, op.first, op.count);
}

Name zeros(Builder& add, Axes axes, int axis, int64_t length) {
  axes[axis] = {length};
  return add.expand(add.number(0), axes);
}

Name concatenated(const ops::ConcatOp& op, const Site& site) {
  std::map<int64_t, Name> by_start;
  Types types;
  for (size_t part = 0; part < op.starts.size(); ++part) {
    by_start[op.starts[part]] = site.input(part);
    types.push_back({.axes = site.input_axes(part)});
  }
  const std::vector<ops::ConcatOp::Gap> gaps = op.gaps(types).value();
  for (const auto& [first, count] : gaps) by_start[first] = zeros(site.add, site.output_axes(), op.axis, count);
  std::vector<Name> parts;
  parts.reserve(by_start.size());
  for (const auto& [start, part] : by_start) parts.push_back(part);
  return site.add("Concat", parts, {{"axis", int64_t{op.axis}}});
}

/// Gathers as many taps for each row as the longest has, and sums them. `axes` are those of x.
Name apply_taps(Builder& add, Name x, const Axes& axes, int axis, const Taps& taps) {
  const int64_t rows = taps.rows();
  int64_t width = 1;
  for (int64_t row = 0; row < rows; ++row) width = std::max(width, std::ssize(taps.row(row)));
  // A shorter row reads a zero after the end of x, since a weight of 0 would turn an infinity into NaN.
  Ints sources(rows * width, taps.sources);
  std::vector<float> weights(sources.size(), 1);
  for (int64_t row = 0; row < rows; ++row) {
    int64_t place = row * width;
    for (const Taps::Tap& tap : taps.row(row)) {
      sources[place] = tap.source;
      weights[place++] = tap.weight;
    }
  }
  const Attribute along{"axis", int64_t{axis}};
  if (taps.taps.size() < sources.size()) x = add("Concat", {x, zeros(add, axes, axis, 1)}, {along});
  Axes table{{rows}};
  if (width > 1) table.push_back({width});
  x = add("Gather", {x, add.integers(sources, table)}, {along});
  table.resize(table.size() + axes.size() - axis - 1);
  if (std::ranges::count(weights, 1.0F) < std::ssize(weights)) x = add("Mul", {x, add.floats(weights, table)});
  return width == 1 ? x : add("ReduceSum", {x, add.integers({axis + 1})}, {{"keepdims", int64_t{0}}});
}

Name resampled(const ops::ResampleOp& op, const Site& site) {
  return apply_taps(site.add, site.input(0), site.input_axes(0), op.axis,
                    op.is_transposed ? op.taps->transposed() : *op.taps);
}

Name padded(const ops::PadOp& op, const Site& site) {
  Name x = site.input(0);
  Axes axes = site.input_axes(0);
  int axis = static_cast<int>(axes.size()) - 4;
  for (const PaddedAxis& padding : {op.padding.d, op.padding.h, op.padding.w}) {
    ++axis;
    if (padding.before == 0 && padding.after == 0) continue;
    const int64_t length = padding.before + padding.size + padding.after;
    Taps taps{padding.size};
    for (int64_t index = 0; index < length; ++index) {
      if (const int64_t source = padding.source(index); source >= 0) taps.add(source, 1);
      taps.end_row();
    }
    const bool only_crops = padding.before <= 0 && padding.after <= 0;
    x = only_crops ? site.add.slice(x, axis, -padding.before, length) : apply_taps(site.add, x, axes, axis, taps);
    axes[axis] = {length};
  }
  return x;
}

}  // namespace

Rules indexing_rules() {
  return {rule<ops::ReshapeOp, view>(), rule<ops::DropoutOp, view>(),        rule<ops::PermuteOp, permuted>(),
          rule<ops::SliceOp, sliced>(), rule<ops::ConcatOp, concatenated>(), rule<ops::ResampleOp, resampled>(),
          rule<ops::PadOp, padded>()};
}

}  // namespace hpctrain::models::to_onnx
