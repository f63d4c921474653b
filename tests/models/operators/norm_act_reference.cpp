#include "tests/models/operators/norm_act_reference.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace hpctrain::models::test::reference {
namespace {

/// The values that share their statistics, and how they are normalised.
struct Group {
  int64_t row = 0;  ///< of NormAct::statistics
  int64_t channel = 0, span = 1;
  int64_t samples = 0;
  std::vector<int64_t> indices;
  double mean = 0;
  double variance = 0;
  double inverse_std = 1;

  double count() const { return static_cast<double>(indices.size()); }
  double normalised(double x) const { return (x - mean) * inverse_std; }
  /// Even the best float32 mean is off by a rounding, which counts for more the further it lies from zero.
  double conditioning() const { return 1 + std::abs(mean) * inverse_std / 8; }
  double normalised_size(double x) const { return conditioning() * (1 + std::abs(normalised(x))); }
};

bool is_norm(Affine affine) { return affine != Affine::none && affine != Affine::bias; }

double weight_of(const NormAct& spec, const NormActInputs& in, int64_t element) {
  return is_norm(spec.affine) ? in.weight.at(element % spec.shape.channels) : 1;
}

void set_statistics(const NormAct& spec, const NormActInputs& in, Group& group) {
  if (spec.affine == Affine::running_norm) {
    group.mean = in.running.at(group.channel);
    group.variance = in.running.at(spec.shape.channels + group.channel);
  } else {
    for (const int64_t i : group.indices) group.mean += in.x[i];
    group.mean /= group.count();
    for (const int64_t i : group.indices) group.variance += std::pow(in.x[i] - group.mean, 2) / group.count();
  }
  group.inverse_std = 1 / std::sqrt(group.variance + spec.eps);
}

std::vector<Group> groups_of(const NormAct& spec, const NormActInputs& in) {
  const Shape& shape = spec.shape;
  const int64_t samples = std::ssize(in.x) / shape.elements();
  std::vector<Group> groups;
  const bool by_sample = spec.affine == Affine::group_norm;
  const int64_t together = by_sample ? 1 : in.micro_batch;
  const int64_t span = by_sample ? shape.channels / spec.groups : 1;
  for (int64_t first = 0; first < samples; first += together) {
    for (int64_t c = 0; c < shape.channels; c += span) {
      Group group{first / together, c, span, std::min(together, samples - first)};
      for (int64_t i = 0; i < group.samples * shape.positions() * span; ++i) {
        group.indices.push_back(first * shape.elements() + i / span * shape.channels + c + i % span);
      }
      if (is_norm(spec.affine)) set_statistics(spec, in, group);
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

void add_statistics(const Group& group, int64_t channels, NormActOutputs& out) {
  const int64_t c = group.channel;
  const int64_t first = group.row * 2 * channels;
  const double mean_size = group.conditioning() / group.inverse_std;
  for (int64_t at = first + c; at < first + c + group.span; ++at) {
    add_term(out.statistics, at, group.mean, mean_size);
    add_term(out.statistics, at + channels, group.inverse_std, group.inverse_std * group.conditioning());
  }
  if (group.indices.size() == 1) return;
  const double n = group.samples;
  const double unbiased = group.variance * group.count() / (group.count() - 1);
  add_term(out.running_sums, c, n * group.mean, n * mean_size);
  add_term(out.running_sums, channels + c, n * unbiased, 2 * n * mean_size / group.inverse_std);
  out.running_counts[c] += n;
  out.running_counts[channels + c] += n;
}

}  // namespace

Activated activated(Activation kind, double z, double factor) {
  const double sigmoid = 1 / (1 + std::exp(-z));
  const double bump = sigmoid / (1 + std::exp(z));
  switch (kind) {
    case Activation::none: break;
    case Activation::scale: return {z * factor, factor};
    case Activation::relu: return z <= 0 ? Activated{0, 0} : Activated{z, 1};
    case Activation::leaky_relu: return z > 0 ? Activated{z, 1} : Activated{z * factor, factor};
    case Activation::sigmoid: return {sigmoid, bump, bump};
    case Activation::silu: return {z * sigmoid, sigmoid + z * bump, bump * (2 + std::abs(z))};
    case Activation::tanh: return {std::tanh(z), std::pow(std::cosh(z), -2), 2 * std::pow(std::cosh(z), -2)};
    case Activation::gelu: {
      const double below = std::erfc(-z / std::numbers::sqrt2) / 2;
      const double density = std::exp(-z * z / 2) / std::sqrt(2 * std::numbers::pi);
      return {z * below, below + z * density, density * (2 + z * z)};
    }
  }
  return {z, 1};
}

int64_t draw_groups(Draw& draw, const Shape& shape) {
  return std::gcd(shape.channels, draw.one_of({1, 2, 3, 4, 8, shape.channels}));
}

NormActOutputs norm_act(const NormAct& spec, const NormActInputs& in) {
  const int64_t channels = spec.shape.channels;
  const std::vector<Group> groups = groups_of(spec, in);
  NormActOutputs out{.before_activation = zeros(in.x.size()),
                     .statistics = zeros(2 * groups.size() * groups.front().span),
                     .running_sums = zeros(2 * channels),
                     .running_counts = Values(2 * channels)};
  for (const Group& group : groups) {
    add_statistics(group, channels, out);
    for (const int64_t i : group.indices) {
      const double residual = in.residual.empty() ? 0 : in.residual[i];
      const double weight = weight_of(spec, in, i);
      const double bias = spec.affine == Affine::none ? 0 : in.bias.at(i % channels);
      add_term(out.before_activation, i, group.normalised(in.x[i]) * weight + bias + residual,
               group.normalised_size(in.x[i]) * std::abs(weight) + std::abs(bias) + std::abs(residual));
    }
  }
  out.y = out.before_activation;
  const double steepest = std::max(1.0F, std::abs(spec.factor));
  for (size_t i = 0; i < in.x.size(); ++i) {
    out.y.values[i] = activated(spec.activation, out.y.values[i], spec.factor).value;
    out.y.sizes[i] *= steepest;
  }
  return out;
}

NormActGradients norm_act_gradients(const NormAct& spec, const NormActInputs& in, const Values& dy) {
  const int64_t channels = spec.shape.channels;
  const Sized z = norm_act(spec, in).before_activation;
  Sized dz = zeros(dy.size());
  for (int64_t i = 0; i < std::ssize(dy); ++i) {
    const Activated at = activated(spec.activation, z.values[i], spec.factor);
    add_term(dz, i, dy[i] * at.derivative,
             std::abs(dy[i]) * (std::abs(at.derivative) + at.curvature * z.sizes[i] + underflow));
  }
  NormActGradients out{zeros(dy.size()), zeros(channels), zeros(channels), dz};
  for (const Group& group : groups_of(spec, in)) {
    double sum = 0;
    double moment = 0;
    double size = 0;
    for (const int64_t i : group.indices) {
      const double gain = weight_of(spec, in, i) * group.inverse_std;
      const double product = dz.values[i] * group.normalised(in.x[i]);
      const double product_size = dz.sizes[i] * group.normalised_size(in.x[i]);
      sum += gain * dz.values[i];
      moment += gain * product;
      size += std::abs(gain) * product_size;
      add_term(out.dbias, i % channels, dz.values[i], dz.sizes[i]);
      add_term(out.dweight, i % channels, product, product_size);
      add_term(out.dx, i, gain * dz.values[i], std::abs(gain) * dz.sizes[i]);
    }
    if (spec.affine != Affine::batch_norm && spec.affine != Affine::group_norm) continue;
    for (const int64_t i : group.indices) {
      const double normalised = group.normalised(in.x[i]);
      add_term(out.dx, i, -(sum + normalised * moment) / group.count(),
               (1 + std::abs(normalised)) * size / group.count());
    }
  }
  return out;
}

}  // namespace hpctrain::models::test::reference
