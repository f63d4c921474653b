#include "models/passes/lower.hpp"

#include <algorithm>
#include <utility>

#include "models/ops/registry.hpp"
#include "models/passes/rewrite.hpp"

namespace hpctrain::models::passes {
namespace {

/// No buffer if the region is not there.
Buffer add_state_buffer(Program& program, std::string name, const Region& region, size_t skip = 0) {
  if (region.bytes == 0) return {};
  return program.add_buffer({Allocation::Space::state, std::move(name), region.offset + skip});
}

template <size_t index = 0>
Step registered_step(const std::any& step) {
  if constexpr (index == std::variant_size_v<AnyStep>) {
    throw std::logic_error(std::string("ops/registry.hpp lacks the step ") + step.type().name());
  } else {
    const auto* known = std::any_cast<std::variant_alternative_t<index, AnyStep>>(&step);
    return known ? Step(*known) : registered_step<index + 1>(step);
  }
}

class ProgramBuilder final : public Lowering {
 public:
  ProgramBuilder(const Graph& graph, const TensorLayout& tensors, const StateLayout& state, uint64_t seed)
      : graph_(graph),
        tensors_(tensors),
        state_(state),
        seed_(seed),
        readers_(count_readers(graph)),
        buffers_(graph.value_count()),
        gradient_of_(graph.value_count(), -1) {
    for (const auto& [tensor, value] : graph.gradients) gradient_of_[value.id] = tensor;
  }

  Program run() && {
    for (const Node& node : graph_.nodes()) {
      node_ = &node;
      node.op->lower(*this);
      // The arena would give an undeclared operand's memory to another value.
      if (!undeclared_.empty()) throw std::logic_error(node.op->name() + " has a buffer that is no step's operand");
    }
    for (const NamedValue& output : graph_.outputs) {
      if (const Buffer buffer = buffers_[output.value.id]) program_.outputs.push_back(buffer);
    }
    return std::move(program_);
  }

  const Type& input_type(size_t index) const override { return graph_.type(node_->inputs.at(index)); }
  const Type& output_type(size_t index) const override { return graph_.type(node_->outputs.at(index)); }
  uint64_t seed() const override { return seed_; }

  Buffer input(size_t index) override {
    const bool is_there = index < node_->inputs.size() && node_->inputs[index];
    return is_there ? handed(buffer_of(node_->inputs[index])) : Buffer{};
  }
  Buffer rounded_parameter(size_t index) override {
    if (state_.rounded_weights.bytes == 0 || input_type(index).element == Element::activation) return input(index);
    const int tensor = tensor_at(index);
    const Region& region = is_averaged(tensor) ? state_.rounded_average : state_.rounded_weights;
    return handed(tensor_buffer(tensor, " (rounded)", region, sizeof(uint16_t)));
  }
  Buffer running_sums(size_t index) override {
    return handed(tensor_buffer(tensor_at(index), " (sums)", state_.reduce_buffer, sizeof(float)));
  }
  Buffer running_counts(size_t index) override {
    return handed(
        tensor_buffer(tensor_at(index), " (counts)", state_.reduce_buffer, sizeof(float), tensors_.running_size()));
  }

  Buffer output(size_t index) override { return handed(buffer_of(node_->outputs.at(index))); }
  Buffer output_if_read(size_t index) override {
    return readers_[node_->outputs.at(index).id] > 0 ? output(index) : Buffer{};
  }
  bool is_parameter_gradient(size_t index) const override { return gradient_of_[node_->outputs.at(index).id] >= 0; }
  void alias_input() override { buffers_[node_->outputs[0].id] = buffer_of(node_->inputs[0]); }
  Buffer temporary(const Type& type) override { return handed(program_.add_buffer({.type = type})); }

  void emit(std::any step) override {
    program_.add_step(registered_step(step), node_->origin, node_->op->name());
    for (const Operand& operand : operands_of(program_.steps.back(), {})) std::erase(undeclared_, operand.buffer);
  }

 private:
  Buffer handed(Buffer buffer) { return undeclared_.emplace_back(buffer); }

  bool is_averaged(int tensor) const {
    return !graph_.training && state_.average.bytes > 0 && graph_.tensors[tensor].is_trained();
  }

  int tensor_at(size_t index) const {
    const Value value = node_->inputs.at(index);
    if (!graph_.tensor(value)) throw std::logic_error(node_->op->name() + " needs one of the model's own tensors");
    return graph_.source(value).index;
  }

  Buffer tensor_buffer(int tensor, const char* suffix, const Region& region, size_t element_bytes, int64_t skip = 0) {
    return add_state_buffer(program_, graph_.tensors[tensor].name + suffix, region,
                            (tensors_.offset(tensor) + skip) * element_bytes);
  }

  Buffer buffer_of(Value value) {
    if (!buffers_[value.id]) buffers_[value.id] = new_buffer(value);
    return buffers_[value.id];
  }

  Buffer new_buffer(Value value) {
    const auto& [kind, index] = graph_.source(value);
    switch (kind) {
      case Source::Kind::tensor:
        return tensor_buffer(index, "", is_averaged(index) ? state_.average : state_.model, sizeof(float));
      case Source::Kind::input: return program_.add_buffer({Allocation::Space::batch, graph_.inputs[index].name});
      case Source::Kind::state:
        return add_state_buffer(program_, graph_.state[index].name, state_.region(graph_.state[index].name));
      case Source::Kind::node: break;
    }
    const int tensor = gradient_of_[value.id];
    if (tensor >= 0) return tensor_buffer(tensor, ".grad", state_.reduce_buffer, sizeof(float));
    return program_.add_buffer({.type = graph_.type(value)});
  }

  const Graph& graph_;
  const TensorLayout& tensors_;
  const StateLayout& state_;
  uint64_t seed_;
  // These three are by Value::id.
  std::vector<int> readers_;
  std::vector<Buffer> buffers_;
  std::vector<int> gradient_of_;

  const Node* node_ = nullptr;
  std::vector<Buffer> undeclared_;  // handed to the node, and not yet seen among a step's operands
  Program program_;
};

}  // namespace

Program lower(const Graph& graph, const TensorLayout& tensors, const StateLayout& state, uint64_t seed) {
  return ProgramBuilder(graph, tensors, state, seed).run();
}

Program lower_update(const TensorLayout& tensors, const StateLayout& state, const OptimizerOptions& optimizer) {
  Program program;
  const auto part = [&](const char* name, const Region& whole, int64_t floats_before = 0) {
    return add_state_buffer(program, name, whole, floats_before * sizeof(float));
  };
  const Origin origin{Origin::Phase::update};
  const int64_t trained = tensors.trained_size();
  const Buffer gradients = part("gradients", state.reduce_buffer);
  const Buffer clip_state = part("clip_state", state.clip_state);
  const Buffer loss_scale = part("loss_scale", state.loss_scale);
  program.add_step(
      ClipAndCheckFinite{trained, static_cast<float>(optimizer.clip_norm.value_or(0)), gradients,
                         part("step_statistics", state.step_statistics), clip_state, loss_scale,
                         loss_scale ? part("rates", state.rates) : Buffer{}, optimizer.beta1, optimizer.beta2},
      origin, "gradient norm");
  program.add_step(
      UpdateWeights{optimizer, trained, part("weights", state.model), gradients,
                    part("first_moments", state.first_moments), part("second_moments", state.second_moments),
                    part("rounded_weights", state.rounded_weights), part("rates", state.rates), clip_state,
                    std::ssize(tensors.trained_starts()) - 1, part("tensor_starts", state.tensor_starts),
                    part("decays", state.decays)},
      origin, "optimizer");
  if (optimizer.ema) {
    program.add_step(
        AverageWeights{trained, part("weights", state.model), part("average", state.average),
                       part("rounded_average", state.rounded_average), part("rates", state.rates), clip_state},
        origin, "moving average");
  }
  if (const int64_t running = tensors.running_size(); running > 0) {
    program.add_step(UpdateRunningStatistics{running, part("running", state.model, trained),
                                             part("sums", state.reduce_buffer, trained),
                                             part("counts", state.reduce_buffer, trained + running),
                                             part("running_momenta", state.running_momenta), clip_state},
                     origin, "running statistics");
  }
  return program;
}

}  // namespace hpctrain::models::passes
