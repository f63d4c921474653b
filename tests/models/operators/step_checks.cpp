#include "tests/models/operators/step_checks.hpp"

#include <algorithm>
#include <cmath>

namespace hpctrain::models::test {
namespace {

constexpr int64_t checked_micro_batch = 2;

/// None if there are no values.
Buffer buffer_of(Bench& bench, const Values& values, Element element = Element::activation) {
  if (values.empty()) return {};
  const Buffer buffer = element == Element::activation ? bench.tensor() : bench.floats();
  bench.set(buffer, values);
  return buffer;
}

/// Where an array of `type` keeps what belongs to each element of `result`.
std::vector<int64_t> places_in(const Type& type, const Type& result, const PassSize& pass) {
  std::vector<int64_t> places(result.flat().length(pass)), coordinates(result.axes.size());
  for (int64_t i = 0; i < std::ssize(places); ++i) {
    int64_t rest = i;
    for (auto axis = result.layout.rbegin(); axis != result.layout.rend(); ++axis) {
      coordinates[*axis] = rest % result.axes[*axis].length(pass);
      rest /= result.axes[*axis].length(pass);
    }
    for (const int axis : type.layout) {
      const int64_t length = type.axes[axis].length(pass);
      places[i] = places[i] * length + coordinates[axis] % length;
    }
  }
  return places;
}

template <typename Term>
double sum_of(int64_t first, int64_t count, const Term& term) {
  double sum = 0;
  for (int64_t i = first; i < first + count; ++i) sum += term(i);
  return sum;
}

}  // namespace

void StepChecks::run(Bench& bench, const Step& step, int64_t samples, std::initializer_list<Buffer> written) {
  // The workspace must serve each size of pass, and not only the largest.
  const OperatorOptions options{GetParam(), true, checked_micro_batch, {samples, samples + 1}};
  bench.run(*make(step, options), {samples}, written);
}

Values StepChecks::run_elementwise(Elementwise step, int64_t samples, const Values& x, const Values& other,
                                   const Values& dy) {
  Bench bench(GetParam());
  step.x.buffer = buffer_of(bench, x, step.x.type.element);
  step.other.buffer = buffer_of(bench, other, step.other.type.element);
  step.dy.buffer = buffer_of(bench, dy, step.dy.type.element);
  const int64_t count = step.y.type.flat().length({samples, checked_micro_batch});
  step.y.buffer = buffer_of(bench, Values(count, -65280), step.y.type.element);
  run(bench, step, samples, {step.y.buffer});
  return bench.get(step.y.buffer);
}

void StepChecks::check_broadcast(const Type& x, const Type& other, const Type& dy, const Type& y, int64_t samples) {
  testing::Message types;
  for (const Type* type : {&x, &other, &dy, &y}) {
    types << to_string(type->axes) << (type->element == Element::float32 ? " floats in " : " in ")
          << testing::PrintToString(type->layout) << "; ";
  }
  SCOPED_TRACE(types << samples << " samples");
  const PassSize pass{samples, checked_micro_batch};
  const auto draw = [&](const Type& type) {
    return rounded(draw_.normal(type.flat().length(pass)),
                   type.element == Element::activation ? GetParam() : Precision::fp32);
  };
  const Values xs = draw(x), others = draw(other), dys = draw(dy);
  const auto in_x = places_in(x, y, pass), in_other = places_in(other, y, pass), in_dy = places_in(dy, y, pass);
  Values values, gradients;
  for (size_t i = 0; i < in_x.size(); ++i) {
    values.push_back(xs[in_x[i]] * (xs[in_x[i]] > 0 ? 1 : others[in_other[i]]));
    gradients.push_back(std::min(xs[in_x[i]], 0.0) * dys[in_dy[i]]);
  }
  Elementwise step{ops::Prelu::name, Elementwise::Result::other_gradient, 0, {{}, x}, {{}, other}, {{}, dy}, {{}, y}};
  const double rounded_by = rounding_to(y.element);
  EXPECT_TRUE(is_close(run_elementwise(step, samples, xs, others, dys), gradients, absolute(gradients), rounded_by));
  step.result = Elementwise::Result::value;
  step.dy = {};
  EXPECT_TRUE(is_close(run_elementwise(step, samples, xs, others, {}), values, absolute(values), rounded_by));
}

void StepChecks::check_sum(Sum step, int64_t samples, double mean) {
  const PassSize pass{samples, checked_micro_batch};
  const int64_t outer = step.outer.length(pass), reduced = step.reduced.length(pass), inner = step.inner.length(pass);
  SCOPED_TRACE(testing::Message() << "the middle of " << outer << "x" << reduced << "x" << inner);
  const Values x = rounded(draw_.normal(outer * reduced * inner, mean),
                           step.x_element == Element::activation ? GetParam() : Precision::fp32);
  Bench bench(GetParam());
  Values sums = step.accumulates ? activations(outer * inner) : Values(outer * inner), sizes = absolute(sums);
  step.x = buffer_of(bench, x, step.x_element);
  step.y = buffer_of(bench, step.accumulates ? sums : Values(sums.size(), NAN), step.y_element);
  for (int64_t i = 0; i < std::ssize(x); ++i) {
    const int64_t result = i / (reduced * inner) * inner + i % inner;
    sums[result] += x[i];
    // A tenth of the usual allowance, which a long sum in float would exceed.
    sizes[result] += std::abs(x[i]) / 10;
  }
  run(bench, step, samples, {step.y});
  EXPECT_TRUE(is_close(bench.get(step.y), sums, sizes, rounding_to(step.y_element)));
}

void StepChecks::check_softmax(int64_t samples, int64_t columns, const Values& x) {
  const int64_t count = std::ssize(x), rows = count / columns / samples;
  SCOPED_TRACE(testing::Message() << samples * rows << " rows of " << columns);
  Values y(count), sizes(count), dx(count);
  for (int64_t first = 0; first < count; first += columns) {
    const double top = *std::max_element(&x[first], &x[first] + columns);
    const double total = sum_of(first, columns, [&](int64_t i) { return std::exp(x[i] - top); });
    for (int64_t i = first; i < first + columns; ++i) {
      y[i] = std::exp(x[i] - top) / total;
      sizes[i] = x[i] == -INFINITY ? 0 : y[i] + 1e-30;
    }
  }
  Bench bench(GetParam());
  const SoftmaxForward forward{rows, columns, buffer_of(bench, x), buffer_of(bench, Values(count, 7))};
  run(bench, forward, samples, {forward.y});
  EXPECT_TRUE(is_close(bench.get(forward.y), y, sizes, rounding()));

  y = bench.get(forward.y);
  const Values dy = activations(count);
  for (int64_t first = 0; first < count; first += columns) {
    const double dot = sum_of(first, columns, [&](int64_t i) { return y[i] * dy[i]; });
    const double size = sum_of(first, columns, [&](int64_t i) { return y[i] * std::abs(dy[i]); });
    for (int64_t i = first; i < first + columns; ++i) {
      dx[i] = y[i] * (dy[i] - dot);
      sizes[i] = y[i] * (std::abs(dy[i]) + size) + 1e-30;
    }
  }
  const SoftmaxBackward backward{rows, columns, forward.y, buffer_of(bench, dy), buffer_of(bench, Values(count, 7))};
  run(bench, backward, samples, {backward.dx});
  EXPECT_TRUE(is_close(bench.get(backward.dx), dx, sizes, rounding()));
}

void StepChecks::check_layer_norm(int64_t samples, int64_t columns, const Values& x, const Gradients& wanted) {
  const int64_t count = std::ssize(x), rows = count / columns / samples;
  SCOPED_TRACE(testing::Message() << samples * rows << " rows of " << columns);
  const float eps = 1e-3F;
  const Values weight = rounded(draw_.normal(columns)), bias = rounded(draw_.normal(columns));
  Values y(count), sizes(count), statistics, statistic_sizes;
  for (int64_t first = 0; first < count; first += columns) {
    const double mean = sum_of(first, columns, [&](int64_t i) { return x[i]; }) / columns;
    const double variance = sum_of(first, columns, [&](int64_t i) { return std::pow(x[i] - mean, 2); }) / columns;
    // The mean may be off by a float's rounding, but by no more however large it is.
    const double scale = 1 / std::sqrt(variance + eps), mean_size = std::abs(mean) / 64 + 1 / scale;
    statistics.insert(statistics.end(), {mean, scale});
    statistic_sizes.insert(statistic_sizes.end(), {mean_size, scale});
    for (int64_t i = first; i < first + columns; ++i) {
      y[i] = (x[i] - mean) * scale * weight[i - first] + bias[i - first];
      sizes[i] = (std::abs(x[i] - mean) + mean_size) * scale * std::abs(weight[i - first]) + std::abs(bias[i - first]);
    }
  }
  Bench bench(GetParam());
  const auto floats = [&](const Values& values) { return buffer_of(bench, values, Element::float32); };
  LayerNormForward forward{
      rows, columns, eps, buffer_of(bench, x), floats(weight), floats(bias), buffer_of(bench, Values(count, 7))};
  const bool trains = wanted.dx || wanted.dweight || wanted.dbias;
  if (trains) forward.statistics = floats(Values(statistics.size(), 7));
  run(bench, forward, samples, {forward.y, forward.statistics});
  EXPECT_TRUE(is_close(bench.get(forward.y), y, sizes, rounding()));
  if (!trains) return;
  Values stored = bench.get(forward.statistics);
  for (size_t i = 0; i < stored.size(); i += 2) {
    // Whether a mean is infinite or NaN depends on the order of its terms.
    if (!std::isfinite(statistics[i]) && !std::isfinite(stored[i])) statistics[i] = stored[i];
  }
  EXPECT_TRUE(is_close(stored, statistics, statistic_sizes));

  const Values dy = activations(count);
  Values dx(count), dweight = activations(columns), dbias = activations(columns);
  Values dweight_sizes = absolute(dweight), dbias_sizes = absolute(dbias);
  LayerNormBackward backward{rows, columns, forward.x, forward.weight, forward.statistics, buffer_of(bench, dy)};
  if (wanted.dx) backward.dx = buffer_of(bench, Values(count, 7));
  const Values more_dx = wanted.dx && draw_.coin() ? activations(count) : Values();
  if (!more_dx.empty()) backward.more_dx = buffer_of(bench, more_dx);
  if (wanted.dweight) backward.dweight = floats(dweight);
  if (wanted.dbias) backward.dbias = floats(dbias);
  for (int64_t first = 0; first < count; first += columns) {
    const double mean = stored[2 * first / columns], scale = stored[2 * first / columns + 1];
    const auto normal = [&](int64_t i) { return (x[i] - mean) * scale; };
    const auto g = [&](int64_t i) { return dy[i] * weight[i - first]; };
    const double average = sum_of(first, columns, g) / columns;
    const double dot = sum_of(first, columns, [&](int64_t i) { return g(i) * normal(i); }) / columns;
    const double size = sum_of(first, columns, [&](int64_t i) { return std::abs(g(i)); }) / columns;
    for (int64_t i = first; i < first + columns; ++i) {
      dx[i] = (g(i) - average - normal(i) * dot) * scale;
      sizes[i] = (std::abs(g(i)) + size * (1 + std::abs(normal(i)))) * scale;
      dweight[i - first] += dy[i] * normal(i);
      dweight_sizes[i - first] += std::abs(dy[i] * normal(i));
      dbias[i - first] += dy[i];
      dbias_sizes[i - first] += std::abs(dy[i]);
    }
  }
  if (!more_dx.empty()) dx = plus(dx, more_dx), sizes = plus(sizes, absolute(more_dx));
  run(bench, backward, samples, {backward.dx, backward.dweight, backward.dbias});
  if (wanted.dx) {
    EXPECT_TRUE(is_close(bench.get(backward.dx), dx, sizes, rounding()));
  }
  if (wanted.dweight) {
    EXPECT_TRUE(is_close(bench.get(backward.dweight), dweight, dweight_sizes));
  }
  if (wanted.dbias) {
    EXPECT_TRUE(is_close(bench.get(backward.dbias), dbias, dbias_sizes));
  }
}

}  // namespace hpctrain::models::test
