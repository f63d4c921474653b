#include <algorithm>
#include <utility>

#include "models/ops/elementwise/add.hpp"
#include "models/passes/graph_passes.hpp"

namespace hpctrain::models::passes {
namespace {

/// Reverse-mode differentiation: it asks each node, last first, for its inputs' gradients.
class Differentiator final : public Backward {
 public:
  explicit Differentiator(Graph& graph) : graph_(graph), gradients_(graph.value_count()), needs_(graph.value_count()) {
    for (int id = 0; id < std::ssize(needs_); ++id) needs_[id] = graph.tensor({id}) && graph.tensor({id})->is_trained();
    for (const Node& node : graph.nodes())
      needs_[node.outputs[0].id] = std::ranges::any_of(node.inputs, [this](Value input) { return needs(input); });
  }

  void run() {
    for (size_t index = graph_.nodes().size(); index-- > 0;) {
      node_ = graph_.nodes()[index];
      const bool is_loss = std::ranges::count(graph_.outputs, output(0), &NamedValue::value) > 0;
      if (needs(output(0)) && (dy() || is_loss)) differentiate_node();
    }
  }

  Graph& graph() override { return graph_; }
  Value input(size_t index) const override { return index < node_.inputs.size() ? node_.inputs[index] : Value{}; }
  Value output(size_t index) const override { return node_.outputs.at(index); }
  Value dy() const override { return gradients_[output(0).id]; }
  bool needs_gradient(size_t index) const override { return needs(input(index)); }

  Value take_gradient(size_t index) override { return std::exchange(gradients_[input(index).id], {}); }

  void set_gradient(size_t index, Value gradient) override {
    if (!needs_gradient(index)) return;
    is_set_[index] = true;
    if (!gradient) return;
    const Value value = input(index);
    const Type &wanted = graph_.type(value), &given = graph_.type(gradient);
    if (given.axes != wanted.axes || given.element != wanted.element)
      throw std::logic_error(node_.op->name() + " gives a gradient of another type than its input's");
    if (graph_.tensor(value)) return add_to_parameter(value, gradient);
    Value& total = gradients_[value.id];
    total = total ? ops::apply<ops::Add>(graph_, total, gradient) : gradient;
  }

 private:
  bool needs(Value value) const { return value && needs_[value.id]; }

  void differentiate_node() {
    graph_.origin = {Origin::Phase::backward, node_.origin.layer};
    is_set_.assign(node_.inputs.size(), false);
    first_new_value_ = static_cast<int>(graph_.value_count());
    node_.op->gradient(*this);
    for (size_t index = 0; index < is_set_.size(); ++index) {
      if (needs_gradient(index) && !is_set_[index])
        throw std::logic_error(node_.op->name() + " gives no gradient for its input " + std::to_string(index));
    }
  }

  // Gradients build up over the passes of a step, so each part is added where it belongs by the kernel that makes it.
  // If that kernel can only overwrite, a SumOp does `grad += part`.
  void add_to_parameter(Value parameter, Value gradient) {
    const Node* producer = gradient.id >= first_new_value_ ? graph_.producer(gradient) : nullptr;
    if (!producer || !producer->op->can_accumulate(gradient.id - producer->outputs[0].id))
      gradient = ops::sum_to_type_of(graph_, gradient, parameter);
    graph_.gradients.push_back({graph_.source(parameter).index, gradient});
  }

  Graph& graph_;
  Values gradients_;         // of the forward values
  std::vector<bool> needs_;  // likewise
  Node node_;
  std::vector<bool> is_set_;
  int first_new_value_ = 0;
};

}  // namespace

Graph differentiate(Graph graph) {
  Differentiator(graph).run();
  return remove_dead_nodes(std::move(graph));
}

}  // namespace hpctrain::models::passes
