#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/named_tensor.hpp"
#include "models/graph/graph.hpp"

namespace hpctrain::models {

enum class TensorRole { weight, bias, running_mean, running_var };

/// One of the tensors that a model consists of.
struct TensorSpec {
  std::string name;
  int layer = 0;
  TensorRole role{};
  std::vector<int64_t> shape;  ///< PyTorch's
  /// PyTorch orders each row of a weight as [channels][positions], and the back ends as [positions][channels].
  int64_t row_channels = 1;
  int64_t row_positions = 1;
  /// It starts uniform on `start` ± `spread`.
  float start = 0;
  float spread = 0;
  bool frozen = false;

  int64_t size() const;
  bool is_parameter() const { return role == TensorRole::weight || role == TensorRole::bias; }
  bool is_trained() const { return is_parameter() && !frozen; }
};

/// In the order of the layers, and within a layer in that of TensorRole.
std::vector<TensorSpec> list_tensors(const Graph& graph);

/// PyTorch's default initialisation, as a pure function of the seed and each tensor's name.
std::vector<NamedTensor> initial_tensors(const std::vector<TensorSpec>& specs, uint64_t seed);

/// Puts `given` in the order of `specs`. Any difference in names or shapes is ExitCode::bad_data, and lists them.
std::vector<NamedTensor> match_tensors(const std::vector<TensorSpec>& specs, std::vector<NamedTensor> given,
                                       const std::string& source, const std::string& more_advice = "");

}  // namespace hpctrain::models
