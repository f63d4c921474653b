#include "models/frontends/pt2/interpreter.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "models/frontends/pt2/aten/rules.hpp"

namespace hpctrain::models::pt2 {
namespace {

constexpr int most_nested_views = 256;

const Rules& all_rules() {
  static const Rules rules = [] {
    Rules all;
    for (const auto family : {view_rules, indexing_rules, factory_rules, pointwise_rules, reduction_rules,
                              product_rules, norm_rules, window_rules, draw_rules})
      all.merge(family());
    return all;
  }();
  return rules;
}

/// It also holds the result to the shape that PyTorch recorded, which catches a form that a rule has misread.
Tensor apply_rule(Call& call) {
  const auto rule = all_rules().find(call.node.op);
  if (rule == all_rules().end()) throw TypeError("is not supported", "");
  try {
    Tensor result = rule->second(call);
    if (result.axes == call.result()) return result;
    throw unsupported(fmt::format("in this form, where it gives {}", to_string(call.result())));
  } catch (const std::out_of_range&) {
    throw unsupported("with these arguments");
  }
}

/// Whether it steps a batch norm's `num_batches_tracked`, on which nothing depends.
bool counts_batches(const AtenNode& node, const ExportedProgram& program, const StateDict& state) {
  const Argument* self = node.find("self");
  if (!self || self->tensors.empty()) return false;
  const auto outer = program.outer_names.find(self->tensors[0]);
  const StateInput* input = state.find(outer == program.outer_names.end() ? self->tensors[0] : outer->second);
  return input && input->stored.name.ends_with("num_batches_tracked");
}

const std::string& self_name(const AtenNode& node) {
  if (node.arguments.empty() || node.arguments[0].second.tensors.empty()) throw unsupported("without a tensor");
  return node.arguments[0].second.tensors[0];
}

}  // namespace

void Interpreter::bind(const std::string& name, const Tensor& tensor) {
  by_name_[name] = variables_.emplace_back(std::make_unique<Variable>(Variable{tensor})).get();
}

std::vector<Interpreter::Fault> Interpreter::run(const std::vector<std::string>& wanted) {
  std::set<std::string> needed(wanted.begin(), wanted.end());
  for (size_t index = program_.nodes.size(); index-- > 0;) {
    const auto& node = program_.nodes[index];
    if (counts_batches(node, program_, state_)) continue;
    if (node.is_in_place) needed.insert(node.outputs.begin(), node.outputs.end());
    if (std::ranges::none_of(node.outputs, [&](const std::string& name) { return needed.contains(name); })) continue;
    for (const auto& [name, argument] : node.arguments) {
      // Running statistics are found by name. Reading them first would make them plain buffers.
      if (!name.starts_with("running_")) needed.insert(argument.tensors.begin(), argument.tensors.end());
    }
  }
  std::vector<Fault> faults;
  for (const AtenNode& node : program_.nodes) {
    // Nothing reads what these give, so their writes would be lost without a word.
    if (node.find("out") || (node.is_in_place && node.outputs.empty()))
      faults.push_back({&node, "is not supported where it writes to its arguments"});
    for (size_t output = 0; output < node.outputs.size(); ++output) {
      const std::string& name = node.outputs[output];
      if (!needed.contains(name)) continue;
      if (by_name_.contains(name) || state_.find(name)) throw TypeError(fmt::format("defines {} twice", name), "");
      try {
        run_node(node, output);
      } catch (const TypeError& fault) {
        faults.push_back({&node, fault.what()});
        try {
          bind(name, expand(scalar(scope_, 0), Call{*this, scope_, node, output}.result()));
        } catch (const TypeError&) {
          return faults;
        }
      }
    }
  }
  return faults;
}

const ValueInfo& Interpreter::info(const std::string& name) const {
  const auto found = program_.values.find(name);
  if (found == program_.values.end()) throw TypeError(fmt::format("has no record of {}", name), "");
  return found->second;
}

Interpreter::Variable* Interpreter::variable(const std::string& name) {
  if (const auto found = by_name_.find(name); found != by_name_.end()) return found->second;
  const StateInput* input = state_.find(name);
  if (!input) throw TypeError(fmt::format("reads {}, which nothing gives", name), "");
  bind(name, state_.read(*input));
  by_name_[name]->state = input;
  return by_name_[name];
}

const Tensor& Interpreter::refreshed(Variable& variable) {
  if (!variable.base) return variable.tensor;
  refreshed(*variable.base);
  if (std::exchange(variable.base_version, variable.base->version) == variable.base->version) return variable.tensor;
  Call call{*this, scope_, *variable.node, variable.output};
  ++variable.version;
  return variable.tensor = apply_rule(call);
}

void Interpreter::write(Variable& variable, const Tensor& tensor) {
  if (variable.state)
    throw TypeError(
        fmt::format("changes {} as the model runs, which only batch norm may do", variable.state->stored.name), "");
  if (variable.base) {
    write(*variable.base, variable.write_back(refreshed(*variable.base), tensor));
    variable.base_version = variable.base->version;
  }
  variable.tensor = tensor;
  ++variable.version;
}

void Interpreter::run_node(const AtenNode& node, size_t output) {
  enter_module(node);
  const std::string& name = node.outputs[output];
  Call call{*this, scope_, node, output};
  const Tensor result = apply_rule(call);
  if (result.value) scope_.graph.layers[scope_.graph.origin.layer].output = result.value;
  Variable* self = node.is_in_place || call.write_back ? variable(self_name(node)) : nullptr;
  // An op such as `squeeze_` changes only how its tensor is seen, and so makes a view like any other.
  if (node.is_in_place && !call.write_back) {
    if (result.axes != refreshed(*self).axes) throw unsupported("where it changes its tensor's shape");

    write(*self, result);
    by_name_[name] = self;
    return;
  }
  if (self && self->depth == most_nested_views) throw unsupported("on so long a chain of views");
  bind(name, result);
  if (self)
    *by_name_[name] = {result, 0, nullptr, self, self->version, self->depth + 1, &node, output, call.write_back};
}

void Interpreter::enter_module(const AtenNode& node) {
  Graph& graph = scope_.graph;
  const auto [place, is_new] = layers_.try_emplace(node.module, static_cast<int>(graph.layers.size()));
  if (is_new) graph.layers.push_back({node.module.empty() ? "(model)" : node.module, node.module_class});
  graph.origin.layer = place->second;
}

}  // namespace hpctrain::models::pt2
