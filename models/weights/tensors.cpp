#include "models/weights/tensors.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <unordered_map>

#include "core/error.hpp"
#include "core/random.hpp"
#include "core/text.hpp"

namespace hpctrain::models {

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
  std::unordered_map<std::string, size_t> places;
  for (size_t index = 0; index < given.size(); ++index) places.emplace(given[index].name, index);
  std::vector<bool> is_matched(given.size());
  std::vector<NamedTensor> matched;
  std::vector<std::string> faults;
  for (const TensorSpec& spec : specs) {
    const auto place = places.find(spec.name);
    if (place == places.end()) {
      faults.push_back(spec.name + " is missing");
      continue;
    }
    NamedTensor& found = given[place->second];
    if (found.shape != spec.shape) {
      faults.push_back(fmt::format("{} is {} where the model needs {}", spec.name, fmt::join(found.shape, "x"),
                                   fmt::join(spec.shape, "x")));
    }
    matched.push_back(std::move(found));
    is_matched[place->second] = true;
  }
  for (size_t index = 0; index < given.size(); ++index) {
    if (!is_matched[index]) faults.push_back(given[index].name + " is not in the model");
  }
  if (faults.empty()) return matched;
  throw Error(ExitCode::bad_data, fmt::format("{} does not fit the model: {}", source, join(faults, "; ")),
              "Use weights that were saved from the same layers, names and input shape." + more_advice);
}

}  // namespace hpctrain::models
