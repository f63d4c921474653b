#include "models/graph/tensors.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>

#include "core/error.hpp"
#include "core/random.hpp"
#include "core/text.hpp"

namespace hpctrain::models {
namespace {

// `biases` is 0 for a layer without.
std::vector<TensorSpec> conv_or_gemm_tensors(std::vector<int64_t> shape, int64_t channels, int64_t positions,
                                             int64_t biases) {
  const auto spread = static_cast<float>(1 / std::sqrt(static_cast<double>(channels * positions)));
  std::vector<TensorSpec> specs{{.role = TensorRole::weight,
                                 .shape = std::move(shape),
                                 .row_channels = channels,
                                 .row_positions = positions,
                                 .spread = spread}};
  if (biases > 0) specs.push_back({.role = TensorRole::bias, .shape = {biases}, .spread = spread});
  return specs;
}

std::vector<TensorSpec> conv_tensors(const ConvGeometry& conv, int64_t biases) {
  std::vector<int64_t> shape{conv.output.channels, conv.input.channels / conv.groups};
  for (const int64_t size : spatial_sizes(conv.window.kernel, conv.input.rank)) shape.push_back(size);
  return conv_or_gemm_tensors(shape, shape[1], conv.window.kernel.volume(), biases);
}

std::vector<TensorSpec> tensors_of(const Layer& owner, const Shape& input) {
  const int64_t outputs = owner.shape.channels;
  if (const auto* conv = std::get_if<layer::Conv>(&owner.kind)) {
    return conv_tensors(conv->geometry, conv->bias ? outputs : 0);
  }
  if (const auto* deconv = std::get_if<layer::Deconv>(&owner.kind)) {
    return conv_tensors(deconv->geometry, deconv->bias ? outputs : 0);
  }
  if (const auto* linear = std::get_if<layer::Linear>(&owner.kind)) {
    return conv_or_gemm_tensors({outputs, input.elements()}, input.channels, input.positions(),
                                linear->bias ? outputs : 0);
  }
  if (std::holds_alternative<layer::GroupNorm>(owner.kind)) {
    return {{.role = TensorRole::weight, .shape = {outputs}, .start = 1},
            {.role = TensorRole::bias, .shape = {outputs}}};
  }
  if (std::holds_alternative<layer::BatchNorm>(owner.kind)) {
    return {{.role = TensorRole::weight, .shape = {outputs}, .start = 1},
            {.role = TensorRole::bias, .shape = {outputs}},
            {.role = TensorRole::running_mean, .shape = {outputs}},
            {.role = TensorRole::running_var, .shape = {outputs}, .start = 1}};
  }
  return {};
}

}  // namespace

int64_t TensorSpec::size() const { return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies()); }

std::vector<TensorSpec> list_tensors(const Graph& graph) {
  constexpr std::array suffixes{".weight", ".bias", ".running_mean", ".running_var"};
  std::vector<TensorSpec> specs;
  for (int index = 1; index < std::ssize(graph.layers); ++index) {
    const Layer& owner = graph.layers[index];
    for (TensorSpec& spec : tensors_of(owner, graph.layers[owner.inputs.front()].shape)) {
      spec.name = owner.name + suffixes.at(static_cast<size_t>(spec.role));
      spec.layer = index;
      spec.frozen = owner.frozen;
      specs.push_back(std::move(spec));
    }
  }
  return specs;
}

std::vector<NamedTensor> initial_tensors(const std::vector<TensorSpec>& specs, uint64_t seed) {
  std::vector<NamedTensor> tensors;
  for (const TensorSpec& spec : specs) {
    std::vector<float> values(spec.size());
    const uint32_t stream = random_stream(spec.name);
    std::array<uint32_t, 4> bits{};
    for (size_t index = 0; index < values.size(); ++index) {
      if (index % 4 == 0) bits = random_bits(seed, RandomPurpose::initial_weights, stream, index / 4);
      values[index] = spec.start + spec.spread * (2 * unit_interval(bits[index % 4]) - 1);
    }
    tensors.push_back({spec.name, spec.shape, std::move(values)});
  }
  return tensors;
}

std::vector<NamedTensor> match_tensors(const std::vector<TensorSpec>& specs, std::vector<NamedTensor> given,
                                       const std::string& source, const std::string& more_advice) {
  std::vector<NamedTensor> matched;
  std::vector<std::string> faults;
  for (const TensorSpec& spec : specs) {
    const auto found = std::ranges::find(given, spec.name, &NamedTensor::name);
    if (found == given.end()) {
      faults.push_back(spec.name + " is missing");
      continue;
    }
    if (found->shape != spec.shape) {
      faults.push_back(fmt::format("{} is {} where the model needs {}", spec.name, fmt::join(found->shape, "x"),
                                   fmt::join(spec.shape, "x")));
    }
    matched.push_back(std::move(*found));
    given.erase(found);
  }
  for (const NamedTensor& extra : given) faults.push_back(extra.name + " is not in the model");
  if (faults.empty()) return matched;
  throw Error(ExitCode::bad_data, fmt::format("{} does not fit the model: {}", source, join(faults, "; ")),
              "Use weights that were saved from the same layers, names and input shape." + more_advice);
}

}  // namespace hpctrain::models
