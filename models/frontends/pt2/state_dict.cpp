#include "models/frontends/pt2/state_dict.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "models/frontends/pt2/call.hpp"
#include "models/ir/liveness.hpp"
#include "models/ops/elementwise/arithmetic.hpp"

namespace hpctrain::models::pt2 {
namespace {

Axes axes_of(const StoredTensor& stored) {
  Axes axes;
  for (const int64_t size : stored.shape) axes.push_back({size});
  return axes;
}

/// For `model.init_skip`: much as PyTorch starts its own layers.
TensorSpec fresh_spec(const StoredTensor& stored) {
  TensorSpec spec{stored.name, stored.shape};
  const std::string last_word = stored.name.substr(stored.name.rfind('.') + 1);
  if (spec.shape.size() > 1)
    spec.spread = static_cast<float>(std::sqrt(static_cast<double>(spec.shape[0]) / spec.size()));
  if (spec.shape.size() < 2 && (last_word == "weight" || last_word == "running_var")) spec.start = 1;
  return spec;
}

/// For each value, whether a gradient reaches it from the outputs.
std::vector<bool> find_differentiated(const Graph& graph) {
  std::vector<bool> is_reached(graph.value_count());
  for (const NamedValue& output : graph.outputs) is_reached[output.value.id] = true;
  for (size_t index = graph.nodes().size(); index-- > 0;) {
    const auto& node = graph.nodes()[index];
    const auto* formula = node.as<ops::ElementwiseOp>();
    if (!is_reached[node.outputs[0].id] || (formula && formula->formula.gradient == &ops::WithoutGradient::gradient))
      continue;
    for (const Value input : node.inputs) {
      if (input) is_reached[input.id] = true;
    }
  }
  return is_reached;
}

}  // namespace

std::vector<RawTensor> fixed_buffers_of(const ExportedProgram& program, const Archive& archive) {
  std::vector<RawTensor> buffers;
  for (const StateInput& input : program.state) {
    const StoredTensor& stored = input.stored;
    if (input.is_saved && !is_weight(input, archive))
      buffers.push_back({stored.name, archive.type_name(stored), stored.shape, archive.bytes(stored)});
  }
  return buffers;
}

// Weights are finite, so a buffer that masks with infinities is not among them.
bool is_weight(const StateInput& input, const Archive& archive) {
  const StoredTensor& stored = input.stored;
  if (!input.is_saved || !is_floating(stored.type) || std::ranges::count(stored.shape, 0) > 0) return false;
  return input.is_parameter ||
         std::ranges::all_of(archive.floats(stored), [](float value) { return std::isfinite(value); });
}

StateDict::StateDict(const ExportedProgram& program, const Archive& archive, Scope& scope)
    : program_(program), archive_(archive), scope_(scope) {
  std::map<std::pair<std::string, int64_t>, const StateInput*> by_place;
  for (const StateInput& input : program.state) {
    const StateInput* first = by_place.try_emplace({input.stored.entry, input.stored.offset}, &input).first->second;
    const bool is_tied = first != &input && first->stored.is_tied_to(input.stored) && is_weight(input, archive);
    if (first != &input && !is_tied && (input.is_trained || first->is_trained) && is_weight(input, archive)) {
      throw Error(ExitCode::bad_config,
                  archive
                      .fault(fmt::format("holds {} as another view of {}, and the two would train apart",
                                         input.stored.name, first->stored.name),
                             "")
                      .what(),
                  "Keep one parameter, and transpose or slice it in forward().");
    }
    by_value_[input.value] = is_tied ? first : &input;
    if (is_tied) aliases_[first].push_back(input.stored.name);
  }
  for (const AtenNode& node : program.nodes) {
    const Argument* weight = node.op.starts_with("conv") ? node.find("weight") : nullptr;
    if (weight && !weight->tensors.empty()) kernels_.insert(find(weight->tensors[0]));
  }
}

const StateInput* StateDict::find(const std::string& value) const {
  const auto found = by_value_.find(value);
  return found == by_value_.end() ? nullptr : found->second;
}

Tensor StateDict::read(const StateInput& input) {
  if (const auto found = added_.find(&input); found != added_.end()) return found->second;
  if (is_weight(input, archive_))
    return add(input, input.is_parameter ? std::nullopt : std::optional(0.0F), !input.is_trained);
  scope_.charge(axes_of(input.stored));
  return added_[&input] = {&scope_,
                           axes_of(input.stored),
                           {},
                           std::make_shared<const std::vector<float>>(archive_.floats(input.stored))};
}

Values StateDict::running_statistics(const std::string& mean, const std::string& variance,
                                     std::optional<float> momentum) {
  const auto outer = [this](const std::string& name) {
    return find(program_.outer_names.contains(name) ? program_.outer_names.at(name) : name);
  };
  const StateInput *first = outer(mean), *second = outer(variance);
  const auto is_buffer = [this](const StateInput* input) {
    return input && !input->is_parameter && is_weight(*input, archive_);
  };
  if (!is_buffer(first) || !is_buffer(second) || first == second || first->stored.shape != second->stored.shape ||
      first->stored.shape.size() != 1)
    throw unsupported("with running statistics that are not finite buffers of its own");
  std::vector<TensorSpec>& tensors = scope_.graph.tensors;
  const bool is_first_call = !added_.contains(first) && !added_.contains(second);
  if (is_first_call) {
    for (const StateInput* input : {first, second}) add(*input, momentum.value_or(0), !momentum);
    tensors[tensors.size() - 2].adjoins_next = true;
  }
  Values both{read(*first).value, read(*second).value};
  const TensorSpec* means = scope_.graph.tensor(both[0]);
  if (!means->adjoins_next || means + 1 != scope_.graph.tensor(both[1]) || means->frozen == momentum.has_value())
    throw unsupported("with running statistics that are also used in another way");
  // The calls' statistics are averaged, so one update must move as far as one for each would.
  for (const Value each : both) {
    std::optional<float>& rate = tensors[scope_.graph.source(each).index].momentum;
    if (!is_first_call && momentum) rate = 1 - (1 - rate.value_or(0)) * (1 - *momentum);
  }
  return both;
}

// The graph lays a tensor out with its second axis innermost, which beyond two axes suits only a convolution.
Tensor StateDict::add(const StateInput& input, std::optional<float> momentum, bool is_frozen) {
  TensorSpec spec = fresh_spec(input.stored);
  spec.momentum = momentum;
  spec.frozen = is_frozen;
  spec.aliases = aliases_[&input];
  const Axes axes = axes_of(input.stored), flat{{spec.size()}};
  const Axes& declared = axes.size() == 2 || (axes.size() > 2 && kernels_.contains(&input)) ? axes : flat;
  return added_[&input] = reshape({&scope_, declared, scope_.graph.add_tensor(std::move(spec), declared)}, axes);
}

void StateDict::finish() {
  Graph& graph = scope_.graph;
  for (const StateInput& input : program_.state) {
    if (is_weight(input, archive_)) read(*find(input.value));
  }
  graph.fixed_buffers = fixed_buffers_of(program_, archive_);
  graph = remove_dead_nodes(std::move(graph));
  const std::vector<int> readers = count_readers(graph);
  const std::vector<bool> is_differentiated = find_differentiated(graph);
  for (int id = 0; id < std::ssize(readers); ++id) {
    const TensorSpec* spec = graph.tensor({id});
    if (spec && (spec->is_parameter() ? !is_differentiated[id] : readers[id] == 0))
      graph.tensors[graph.source({id}).index].frozen = true;
  }
}

}  // namespace hpctrain::models::pt2
