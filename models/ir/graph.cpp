#include "models/ir/graph.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "core/batch.hpp"
#include "models/ir/op.hpp"

namespace hpctrain::models {
namespace {

double count_without_overflow(const Axes& axes) {
  double count = 1;
  for (const Axis& axis : axes) count *= axis.size;
  return count;
}

}  // namespace

Value Graph::add_input(std::string name, Type type) {
  inputs.push_back({std::move(name), define(std::move(type), Source::Kind::input, inputs.size())});
  return inputs.back().value;
}

Value Graph::input(std::string_view name) const {
  const auto found = std::ranges::find(inputs, name, &NamedValue::name);
  return found == inputs.end() ? Value{} : found->value;
}

Value Graph::sample_keys() {
  const Value keys = input(field::keys);
  return keys ? keys : add_input(field::keys, {Element::byte, {sample_axis, {sizeof(SampleKey)}}});
}

Value Graph::add_state(std::string name, Type type) {
  state.push_back({std::move(name), define(std::move(type), Source::Kind::state, state.size())});
  return state.back().value;
}

Value Graph::add_constant(std::vector<int32_t> words, Element element) {
  if (state.size() != constants.size()) throw std::logic_error("only a front end can add a constant");
  const Type type{element, {{std::ssize(words)}}};
  constants.push_back(std::make_shared<Constant>(Constant{fmt::format("constant.{}", state.size()), std::move(words)}));
  return add_state(constants.back()->name, type);
}

Value Graph::add_constant(const std::vector<float>& numbers) {
  std::vector<int32_t> words(numbers.size());
  std::memcpy(words.data(), numbers.data(), numbers.size() * sizeof(float));
  return add_constant(std::move(words), Element::float32);
}

Value Graph::add_tensor(TensorSpec spec, Axes axes) {
  refuse_huge(count_without_overflow(axes), "weights");
  spec.layer = origin.layer;
  if (axes.size() > 1) spec.row_channels = axes[1].size;
  for (size_t axis = 2; axis < axes.size(); ++axis) spec.row_positions *= axes[axis].size;
  tensors.push_back(std::move(spec));
  return define({Element::float32, std::move(axes)}, Source::Kind::tensor, tensors.size() - 1);
}

Values Graph::add_node(std::shared_ptr<const Op> op, Values arguments) {
  Values results;
  for (Type& result : op->infer_types(types(arguments))) {
    if (result.axes.size() > max_axes)
      throw TypeError(fmt::format("would have {} axes", result.axes.size()), fmt::format("Use at most {}.", max_axes));
    if (std::ranges::count(result.axes, Axis::Per::fixed, &Axis::per) + 1 < std::ssize(result.axes))
      throw TypeError(fmt::format("would give {}", to_string(result.axes)), "Only one axis may grow with the samples.");
    // The first output is the one that a layer's line can make too large, and the others follow from it.
    if (results.empty()) refuse_huge(count_without_overflow(result.axes), "values a sample");
    results.push_back(define(std::move(result), Source::Kind::node, nodes_.size()));
  }
  nodes_.push_back({std::move(op), std::move(arguments), results, origin});
  return results;
}

void Graph::put_back(Node node) {
  for (const Value output : node.outputs) values_[output.id].source.index = static_cast<int>(nodes_.size());
  nodes_.push_back(std::move(node));
}

Types Graph::types(const Values& values) const {
  Types list;
  list.reserve(values.size());
  for (const Value value : values) list.push_back(value ? type(value) : Type{});
  return list;
}

const Node* Graph::producer(Value value) const {
  const auto& [kind, index] = source(value);
  // A value outlasts a node that a pass has removed.
  const bool is_there = kind == Source::Kind::node && index < std::ssize(nodes_);
  return is_there && std::ranges::count(nodes_[index].outputs, value) > 0 ? &nodes_[index] : nullptr;
}

const TensorSpec* Graph::tensor(Value value) const {
  return source(value).kind == Source::Kind::tensor ? &tensors.at(source(value).index) : nullptr;
}

const Constant* Graph::constant(Value value) const {
  const auto& [kind, index] = source(value);
  return kind == Source::Kind::state && index < std::ssize(constants) ? constants[index].get() : nullptr;
}

bool Graph::has_batch_norm() const { return std::ranges::any_of(tensors, &TensorSpec::is_running); }

Value Graph::define(Type type, Source::Kind kind, size_t index) {
  values_.push_back({std::move(type), {kind, static_cast<int>(index)}});
  return {static_cast<int>(values_.size()) - 1};
}

}  // namespace hpctrain::models
