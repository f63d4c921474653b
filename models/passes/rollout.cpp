#include "models/passes/rollout.hpp"

#include "models/ops/concat.hpp"
#include "models/ops/dropout.hpp"
#include "models/ops/elementwise/add.hpp"
#include "models/ops/elementwise/log1p.hpp"
#include "models/ops/elementwise/masked.hpp"
#include "models/ops/elementwise/mul.hpp"
#include "models/ops/gather_channels.hpp"

namespace hpctrain::models::passes {
namespace {

/// The forecast stays in float32 from step to step, since bf16 would round a small change away.
class Rollout {
 public:
  Rollout(BatchFields& fields, const std::vector<Node>& model)
      : fields_(fields), graph_(fields.graph), task_(fields.task), model_(model), output_(graph_.output_shape()) {}

  std::vector<StepOutputs> run() {
    graph_.origin = {.layer = 0};
    Value input = fields_.load_input();
    Value base = task_.is_residual ? with_gaps_filled(fields_.floats(FieldRole::last_input)) : Value{};
    std::vector<StepOutputs> steps;
    for (int64_t step = 0;;) {
      StepOutputs& outputs = steps.emplace_back(StepOutputs{add_model(input, step), base});
      graph_.origin = {};
      if (base) outputs.forecast = ops::apply<ops::Add>(graph_, base, outputs.heads.front());
      if (++step == task_.steps) return steps;
      graph_.origin = {.layer = 0};
      const Value state = with_gaps_filled(base ? outputs.forecast : as(Element::float32, outputs.heads.front()));
      if (base) base = state;
      input = next_input(input, state, step);
    }
  }

 private:
  Values add_model(Value input, int64_t step) {
    Values copies(task_.graph.value_count());
    for (int id = 0; id < std::ssize(copies); ++id) copies[id] = {id};
    for (const auto& [name, value] : task_.graph.inputs) {
      if (name == field::input) copies[value.id] = input;
      if (name != field::input && name != field::keys)
        copies[value.id] = as(Element::activation, fields_.floats(FieldRole::input, name, step));
    }
    for (Node node : model_) {
      for (Value& read : node.inputs) read = read ? copies[read.id] : read;
      if (step == 0) {
        graph_.put_back(std::move(node));
        continue;
      }
      // Each step draws masks of its own.
      if (const auto* dropout = node.as<ops::DropoutOp>()) {
        const uint32_t stream = dropout->stream ^ random_stream(std::to_string(step));
        node.op = std::make_shared<ops::DropoutOp>(dropout->probability, stream);
      }
      graph_.origin = node.origin;
      const Values results = graph_.add_node(node.op, node.inputs);
      for (size_t index = 0; index < results.size(); ++index) copies[node.outputs[index].id] = results[index];
    }
    Values heads;
    for (const NamedValue& output : task_.graph.outputs) heads.push_back(copies[output.value.id]);
    return heads;
  }

  /// No loss has trained the output where the input is missing, as over land, so the fill goes there again.
  Value with_gaps_filled(Value state) {
    if (task_.feedback.fill.empty()) return state;
    const Value last = fields_.floats(FieldRole::last_input);
    const auto masked = [&](Value x, float keeps_gaps) {
      return graph_.add(ops::ElementwiseOp(ops::formula_of<ops::Masked>(), keeps_gaps), {x, last});
    };
    if (!gaps_) gaps_ = masked(by_channel("feedback.fill"), 1);
    return ops::apply<ops::Add>(graph_, masked(state, 0), gaps_);
  }

  Value next_input(Value input, Value state, int64_t step) {
    const auto affine = [&](Value x, const char* factor, const char* offset) {
      const Value scaled = ops::apply<ops::Mul>(graph_, x, by_channel(factor));
      return ops::apply<ops::Add>(graph_, scaled, by_channel(offset));
    };
    Value fed = affine(state, "feedback.factor", "feedback.offset");
    if (!task_.feedback.late_factor.empty())
      fed = affine(ops::apply<ops::Log1p>(graph_, fed), "feedback.late_factor", "feedback.late_offset");
    Values parts{input, as(Element::activation, fed)};
    if (const Value forcing = fields_.floats(FieldRole::forcing, "", step))
      parts.push_back(as(Element::activation, forcing));
    const Value all = ops::concatenate(graph_, parts, 1);
    const auto table = [&](const char* name, Value of) {
      return fields_.state(name, Type{Element::int32, {graph_.type(of).axes[1]}});
    };
    return graph_.add(ops::GatherChannelsOp(), {all, table("feedback.sources", input), table("feedback.uses", all)});
  }

  Value by_channel(const char* name) {
    Axes axes(2 + output_.rank);
    axes[1] = {output_.channels};
    return fields_.state(name, Type{Element::float32, axes});
  }

  Value as(Element element, Value x) { return ops::convert(graph_, x, {element, graph_.type(x).axes}); }

  BatchFields& fields_;
  Graph& graph_;
  const Task& task_;
  const std::vector<Node>& model_;
  Shape output_;
  Value gaps_;
};

}  // namespace

std::vector<StepOutputs> apply_model(BatchFields& fields, const std::vector<Node>& model) {
  return Rollout(fields, model).run();
}

}  // namespace hpctrain::models::passes
