#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "models/frontends/pt2/call.hpp"
#include "models/frontends/pt2/state_dict.hpp"

namespace hpctrain::models::pt2 {

/// Runs a program's nodes on Tensors, and so builds the graph. A write in place makes new tensors of all that share
/// its memory.
class Interpreter final : public Environment {
 public:
  /// What one node could not do. Zeros stand for its outputs, so that the nodes after it are still tried.
  struct Fault {
    const AtenNode* node;
    std::string problem;
  };

  Interpreter(const ExportedProgram& program, StateDict& state, Scope& scope)
      : program_(program), state_(state), scope_(scope) {}

  void bind(const std::string& name, const Tensor& tensor);
  /// Leaves out the nodes that none of `wanted` depends on.
  std::vector<Fault> run(const std::vector<std::string>& wanted);

  Tensor read(const std::string& name) override { return refreshed(*variable(name)); }
  const ValueInfo& info(const std::string& name) const override;
  Values running_statistics(const std::string& mean, const std::string& variance,
                            std::optional<float> momentum) override {
    return state_.running_statistics(mean, variance, momentum);
  }

 private:
  struct Variable {
    Tensor tensor;
    int version = 0;                    ///< It counts the changes to `tensor`.
    const StateInput* state = nullptr;  ///< if it is a parameter, a buffer or a constant
    // The rest is for a view.
    Variable* base = nullptr;
    int base_version = 0, depth = 0;
    const AtenNode* node = nullptr;
    size_t output = 0;
    WriteBack write_back;
  };

  Variable* variable(const std::string& name);
  const Tensor& refreshed(Variable& variable);
  void write(Variable& variable, const Tensor& tensor);
  void run_node(const AtenNode& node, size_t output);
  void enter_module(const AtenNode& node);

  const ExportedProgram& program_;
  StateDict& state_;
  Scope& scope_;
  std::vector<std::unique_ptr<Variable>> variables_;
  std::map<std::string, Variable*> by_name_;
  std::map<std::string, int> layers_;  ///< by their modules' names
};

}  // namespace hpctrain::models::pt2
