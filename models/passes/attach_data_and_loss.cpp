#include "models/ops/elementwise/add.hpp"
#include "models/ops/loss.hpp"
#include "models/passes/graph_passes.hpp"
#include "models/passes/rollout.hpp"
#include "models/plan/loss_terms.hpp"

namespace hpctrain::models::passes {
namespace {

/// A residual model's loss is on the change itself, which bf16 holds more exactly than the state.
Value targets_of(BatchFields& fields, const Term& term, const StepOutputs& step) {
  const Value targets = fields.target(term.head, term.step);
  if (term.head > 0 || !step.base) return targets;
  return ops::apply<ops::Add>(fields.graph, targets, ops::apply<ops::Scale>(fields.graph, step.base, -1));
}

/// Only the first term counts the classes, since all predict alike.
Value add_loss_term(BatchFields& fields, const std::vector<Term>& terms, size_t number, Value output, Value targets) {
  using ops::LossOp;
  const Term& term = terms[number];
  Graph& graph = fields.graph;
  Values inputs{output, targets, fields.state(StateLayout::statistics_name(number))};
  inputs.resize(LossOp::loss_scale + 1);
  if (!term.options.channel_weights().empty()) inputs[LossOp::class_weights] = fields.state("class_weights");
  if (!graph.training && number == 0) {
    inputs[LossOp::class_counts] = fields.state("class_counts");
    inputs[LossOp::confusion] = fields.state("confusion");
  }
  const Type scalar{Element::float32, Axes(graph.type(output).axes.size())};
  const bool is_scaled = graph.training && fields.task.scales_loss();
  if (is_scaled || (graph.training && number > 0))
    inputs[LossOp::changing_factor] = fields.state(StateLayout::factor_name(number), scalar);
  if (is_scaled) {
    // As under PyTorch's autocast, the gradient is rounded to fp16 only once it has been scaled.
    inputs[LossOp::output] = ops::convert(graph, output, {Element::float32, graph.type(output).axes});
    inputs[LossOp::loss_scale] = fields.state("loss_scale", scalar);
  }
  inputs[LossOp::weights] = fields.floats(FieldRole::weight, "", term.step);
  const float factor =
      gradient_factor(fields.task, term, full_divisor(fields.task, term), full_divisor(fields.task, terms[0]));
  return graph.add(LossOp(term.options, factor), inputs);
}

}  // namespace

Graph attach_data_and_loss(Graph graph, const Task& task, const StateLayout& state) {
  BatchFields fields(graph, task, state);
  const std::vector<StepOutputs> steps = apply_model(fields, graph.take_nodes());
  std::vector<NamedValue> outputs;
  for (size_t step = 0; step < steps.size() && !graph.training; ++step) {
    for (size_t head = 0; head < graph.outputs.size(); ++head) {
      const Value forecast = head == 0 ? steps[step].forecast : Value{};
      outputs.push_back({graph.outputs[head].name, forecast ? forecast : steps[step].heads[head]});
    }
  }
  if (graph.training || task.scores_on_device()) {
    const std::vector<Term> terms = terms_of(task);
    Value targets;
    for (size_t number = 0; number < terms.size(); ++number) {
      const Term& term = terms[number];
      if (number == 0 || term.head != terms[number - 1].head || term.step != terms[number - 1].step)
        targets = targets_of(fields, term, steps[term.step]);
      outputs.push_back({"loss", add_loss_term(fields, terms, number, steps[term.step].heads[term.head], targets)});
    }
  }
  graph.outputs = std::move(outputs);
  return graph;
}

}  // namespace hpctrain::models::passes
