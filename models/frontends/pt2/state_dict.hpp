#pragma once

#include <map>
#include <set>
#include <string>

#include "models/frontends/pt2/exported_program.hpp"
#include "models/frontends/pt2/tensor.hpp"

namespace hpctrain::models::pt2 {

/// Whether an entry is one of the model's tensors, which `model.init` can replace. Any other is a constant.
bool is_weight(const StateInput& input, const Archive& archive);

/// The entries of the state_dict that are not.
std::vector<RawTensor> fixed_buffers_of(const ExportedProgram& program, const Archive& archive);

/// Adds a program's parameters and buffers to the graph as they are first read, which is the order that the gradients'
/// buckets rely on.
class StateDict {
 public:
  StateDict(const ExportedProgram& program, const Archive& archive, Scope& scope);

  /// Null if the value is none of them.
  const StateInput* find(const std::string& value) const;
  Tensor read(const StateInput& input);
  /// As in Environment.
  Values running_statistics(const std::string& mean, const std::string& variance, std::optional<float> momentum);

  /// Adds those that nothing has read, and freezes all that get no gradient, as PyTorch leaves them alone.
  void finish();

 private:
  Tensor add(const StateInput& input, std::optional<float> momentum, bool is_frozen);

  const ExportedProgram& program_;
  const Archive& archive_;
  Scope& scope_;
  std::map<std::string, const StateInput*> by_value_;  ///< A tied one gives the first of its names.
  std::map<const StateInput*, std::vector<std::string>> aliases_;
  std::set<const StateInput*> kernels_;  ///< the weights of convolutions
  std::map<const StateInput*, Tensor> added_;
};

}  // namespace hpctrain::models::pt2
