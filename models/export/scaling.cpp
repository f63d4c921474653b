#include "models/export/scaling.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/batch.hpp"

namespace hpctrain::models::to_onnx {
namespace {

using Real = Builder::Real;

/// Numbers that broadcast along the channels of a batch with `rank` spatial axes.
Name by_channel(Builder& add, const std::vector<double>& values, int rank) {
  Axes axes(rank + 1);
  axes[0] = {std::ssize(values)};
  return add.floats(std::vector<float>(values.begin(), values.end()), axes);
}

/// Adds no node if all the values are `neutral`.
Name apply_by_channel(Builder& add, const char* op_type, const Name& x, const std::vector<double>& values,
                      double neutral, int rank) {
  return std::ranges::count(values, neutral) == std::ssize(values) ? x
                                                                   : add(op_type, {x, by_channel(add, values, rank)});
}

/// Adds up, in sums of N x C x 1, the channels that are steps of one history.
Name sum_over_history(Builder& add, const Name& sums, const std::vector<int64_t>& kept) {
  const Axis channels{std::ssize(kept)};
  if (std::ranges::max(kept) + 1 == channels.size) return sums;
  std::vector<float> are_alike;
  for (const int64_t row : kept) {
    for (const int64_t column : kept) are_alike.push_back(row == column ? 1 : 0);
  }
  return add("MatMul", {add.cast(add.floats(are_alike, {channels, channels}), Real::float64), sums});
}

/// The mean and the deviation are those of the values that are not `missing`, which may be empty. They are taken in
/// float64, where the sum of a constant channel is exact, so that its deviation is 0 and not a rounding error.
Name standardise(Builder& add, const Name& x, const Name& missing, const Shape& shape,
                 const std::vector<int64_t>& kept) {
  const Axes rows{sample_axis, {shape.channels}, {shape.positions()}};
  const auto wide = [&](const Name& value) { return add.cast(value, Real::float64); };
  const Name zero = wide(add.number(0)), one = wide(add.number(1)), values = wide(add.reshape(x, rows));
  const Name gaps = missing.empty() ? "" : add.reshape(missing, rows);
  const auto total = [&](const Name& terms) {
    return sum_over_history(add, add.sum(gaps.empty() ? terms : add("Where", {gaps, zero, terms}), {2}), kept);
  };
  const Name ones = gaps.empty() ? add.expand(one, {{1}, rows[1], rows[2]}) : one;
  const Name count = add("Max", {total(ones), one});
  const Name centred = add("Sub", {values, add("Div", {total(values), count})});
  const Name deviation = add("Sqrt", {add("Div", {total(add("Mul", {centred, centred})), count})});
  const Name is_constant = add("Less", {deviation, wide(add.number(std::numeric_limits<float>::min()))});
  const Name normal = add("Div", {centred, add("Where", {is_constant, one, deviation})});
  return add.reshape(add.cast(normal, Real::float32), batch_of(shape).axes);
}

}  // namespace

// Without a fill `predict` refuses missing values, so there is nothing to match.
Name with_marks_as_nan(Builder& add, const Name& stored, const InputScaling& scaling) {
  Name x = stored;
  if (!scaling.fills()) return x;
  for (const double mark : scaling.marks) x = add("Where", {add("Equal", {x, add.number(mark)}), add.number(NAN), x});
  return x;
}

Name scale_input(Builder& add, const Name& stored, const Shape& shape, const InputScaling& scaling) {
  const InputTransform& transform = scaling.transform;
  const Name missing = scaling.fills() ? add("IsNaN", {stored}) : "";
  Name x = scaling.fill.empty() ? stored : add("Where", {missing, by_channel(add, scaling.fill, shape.rank), stored});
  x = add.scale(x, transform.scale);
  if (transform.function == InputFunction::log1p) x = add.log1p(x);
  if (scaling.by_samples) {
    x = standardise(add, x, missing, shape, scaling.kept);
  } else {
    x = apply_by_channel(add, "Sub", x, transform.mean, 0, shape.rank);
    x = apply_by_channel(add, "Div", x, transform.std, 1, shape.rank);
  }
  return scaling.fills_with_mean ? add("Where", {missing, add.number(0), x}) : x;
}

Name unscale_output(Builder& add, const Name& y, const Shape& shape, const OutputScaling& scaling) {
  return apply_by_channel(add, "Add", apply_by_channel(add, "Mul", y, scaling.std, 1, shape.rank), scaling.mean, 0,
                          shape.rank);
}

// As in `predict`, a value stays missing where the last input was.
Name unscale_forecast(Builder& add, const Name& y, const Name& stored, const Shape& shape, const Scaling& scaling) {
  const OutputScaling& own = scaling.outputs.front();
  Ints channels;
  std::vector<double> continues;
  for (const int64_t channel : scaling.last_input) {
    channels.push_back(std::max<int64_t>(channel, 0));
    continues.push_back(channel < 0 ? 0 : 1);
  }
  const auto last = [&] { return add("Gather", {stored, add.integers(channels)}, {{"axis", int64_t{1}}}); };
  if (scaling.is_residual) return add("Add", {last(), unscale_output(add, y, shape, {{}, own.std})});
  Name values = unscale_output(add, y, shape, own);
  if (std::ranges::count(continues, 1) == 0 || !scaling.inputs.at(field::input).fills()) return values;
  const Name is_continued = add("Greater", {by_channel(add, continues, shape.rank), add.number(0)});
  return add("Where", {add("And", {add("IsNaN", {last()}), is_continued}), add.number(NAN), values});
}

}  // namespace hpctrain::models::to_onnx
