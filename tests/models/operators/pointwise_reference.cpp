#include "tests/models/operators/pointwise_reference.hpp"

#include <algorithm>
#include <cmath>

namespace hpctrain::test::reference {
namespace {

/// One channel of one micro-batch, and how it is normalised.
struct Group {
  int64_t micro_batch = 0;
  int64_t channel = 0;
  int64_t samples = 0;
  std::vector<int64_t> indices;
  double mean = 0;
  double variance = 0;
  double inverse_std = 1;
  double weight = 1;
  double bias = 0;

  double count() const { return static_cast<double>(indices.size()); }
  double normalised(double x) const { return (x - mean) * inverse_std; }
  /// Even the best float32 mean is off by a rounding, which counts for more the further it lies from zero.
  double conditioning() const { return 1 + std::abs(mean) * inverse_std / 8; }
  double normalised_size(double x) const { return conditioning() * (1 + std::abs(normalised(x))); }
};

void set_affine(const Pointwise& formula, const PointwiseInputs& in, Group& group) {
  if (formula.affine == Affine::none) return;
  group.bias = in.bias.at(group.channel);
  if (formula.affine == Affine::bias) return;
  group.weight = in.weight.at(group.channel);
  if (formula.affine == Affine::running_norm) {
    group.mean = in.running.at(group.channel);
    group.variance = in.running.at(formula.shape.channels + group.channel);
  } else {
    for (const int64_t i : group.indices) group.mean += in.x[i];
    group.mean /= group.count();
    for (const int64_t i : group.indices) group.variance += std::pow(in.x[i] - group.mean, 2) / group.count();
  }
  group.inverse_std = 1 / std::sqrt(group.variance + formula.eps);
}

std::vector<Group> groups_of(const Pointwise& formula, const PointwiseInputs& in) {
  const Shape& shape = formula.shape;
  const int64_t samples = std::ssize(in.x) / shape.elements();
  std::vector<Group> groups;
  for (int64_t first = 0; first < samples; first += in.micro_batch) {
    for (int64_t c = 0; c < shape.channels; ++c) {
      Group group{first / in.micro_batch, c, std::min(in.micro_batch, samples - first)};
      for (int64_t row = 0; row < group.samples * shape.positions(); ++row) {
        group.indices.push_back(first * shape.elements() + row * shape.channels + c);
      }
      set_affine(formula, in, group);
      groups.push_back(std::move(group));
    }
  }
  return groups;
}

Sized zeros(size_t count) { return {Values(count), Values(count)}; }

void add_term(Sized& sum, int64_t index, double value, double size) {
  sum.values.at(index) += value;
  sum.sizes.at(index) += size;
}

void add_statistics(const Group& group, int64_t channels, PointwiseOutputs& out) {
  const int64_t c = group.channel;
  const int64_t first = group.micro_batch * 2 * channels;
  const double mean_size = group.conditioning() / group.inverse_std;
  add_term(out.statistics, first + c, group.mean, mean_size);
  add_term(out.statistics, first + channels + c, group.inverse_std, group.inverse_std * group.conditioning());
  if (group.indices.size() == 1) return;
  const double n = group.samples;
  const double unbiased = group.variance * group.count() / (group.count() - 1);
  add_term(out.running_sums, c, n * group.mean, n * mean_size);
  add_term(out.running_sums, channels + c, n * unbiased, 2 * n * mean_size / group.inverse_std);
  out.running_counts[c] += n;
  out.running_counts[channels + c] += n;
}

}  // namespace

PointwiseOutputs pointwise(const Pointwise& formula, const PointwiseInputs& in) {
  const int64_t channels = formula.shape.channels;
  const std::vector<Group> groups = groups_of(formula, in);
  PointwiseOutputs out{.before_activation = zeros(in.x.size()),
                       .statistics = zeros(2 * groups.size()),
                       .running_sums = zeros(2 * channels),
                       .running_counts = Values(2 * channels)};
  for (const Group& group : groups) {
    add_statistics(group, channels, out);
    for (const int64_t i : group.indices) {
      const double residual = in.residual.empty() ? 0 : in.residual[i];
      add_term(out.before_activation, i, group.normalised(in.x[i]) * group.weight + group.bias + residual,
               group.normalised_size(in.x[i]) * std::abs(group.weight) + std::abs(group.bias) + std::abs(residual));
    }
  }
  out.y = out.before_activation;
  if (formula.activation == Activation::relu) {
    for (double& y : out.y.values) y = y < 0 ? 0 : y;
  }
  return out;
}

PointwiseGradients pointwise_gradients(const Pointwise& formula, const PointwiseInputs& in, const Values& dy) {
  Values dz = dy;
  if (formula.activation == Activation::relu) {
    const Values z = pointwise(formula, in).before_activation.values;
    for (size_t i = 0; i < z.size(); ++i) dz[i] = z[i] <= 0 ? 0 : dy[i];
  }
  PointwiseGradients out{zeros(dy.size()), zeros(formula.shape.channels), zeros(formula.shape.channels), dz};
  for (const Group& group : groups_of(formula, in)) {
    double sum = 0;
    double moment = 0;
    double size = 0;
    for (const int64_t i : group.indices) {
      sum += dz[i];
      moment += dz[i] * group.normalised(in.x[i]);
      size += std::abs(dz[i]) * group.normalised_size(in.x[i]);
      add_term(out.dbias, group.channel, dz[i], std::abs(dz[i]));
    }
    add_term(out.dweight, group.channel, moment, size);
    const double gain = group.weight * group.inverse_std;
    for (const int64_t i : group.indices) {
      add_term(out.dx, i, gain * dz[i], std::abs(gain * dz[i]));
      if (formula.affine != Affine::batch_norm) continue;
      const double normalised = group.normalised(in.x[i]);
      add_term(out.dx, i, -gain * (sum + normalised * moment) / group.count(),
               std::abs(gain) * (1 + std::abs(normalised)) * size / group.count());
    }
  }
  return out;
}

}  // namespace hpctrain::test::reference
