#include "models/plan/program.hpp"

#include "models/ops/registry.hpp"

namespace hpctrain::models {

Program::Program() = default;
Program::Program(Program&&) noexcept = default;
Program& Program::operator=(Program&&) noexcept = default;
Program::~Program() = default;

const Step& Program::step(size_t index) const { return steps.at(index); }

void Program::add_step(Step step, const Origin& origin, std::string kind) {
  steps.push_back(std::move(step));
  origins.push_back(origin);
  kinds.push_back(std::move(kind));
}

Buffer Program::add_buffer(Allocation allocation) {
  buffers.push_back(std::move(allocation));
  return {static_cast<int>(buffers.size()) - 1};
}

StepName Program::name_step(size_t index, const Graph& graph) const {
  const auto& [phase, layer] = origins[index];
  return {phase == Origin::Phase::forward    ? "forward"
          : phase == Origin::Phase::backward ? "backward"
                                             : "update",
          layer < 0 ? "" : graph.layers[layer].name, kinds[index]};
}

}  // namespace hpctrain::models
