#pragma once

#include <map>
#include <typeindex>

#include "models/export/builder.hpp"
#include "models/ir/op.hpp"

namespace hpctrain::models::to_onnx {

/// Knows what each value of a graph has become in ONNX. A reshape is only another view of its input, and a parameter
/// is written when it is first read, so that a convolution's weights are an initializer of their own shape.
class Translation {
 public:
  /// `tensors` are in the graph's order.
  Translation(const Graph& from, std::vector<NamedTensor> tensors, Builder& to);

  void define(Value value, Name name);
  /// Makes a value stand for the elements of another, in the same order.
  void define_view(Value value, Value of);

  Name name_of(Value value) { return name_of(value, axes_of(value)); }
  /// The same elements with other axes.
  Name name_of(Value value, const Axes& axes);
  const Axes& axes_of(Value value) const { return graph_.type(value).axes; }

 private:
  struct View {
    Axes axes;
    Name name;
  };

  Name write_initializer(Value value, const Axes& axes);

  const Graph& graph_;
  std::vector<NamedTensor> tensors_;
  Builder& builder_;
  Values bases_;                          ///< by value
  std::vector<std::vector<View>> views_;  ///< by base
};

/// What a rule sees of the node that it writes in ONNX.
struct Site {
  Name input(size_t index) const { return values.name_of(node.inputs.at(index)); }
  Name input(size_t index, const Axes& axes) const { return values.name_of(node.inputs.at(index), axes); }
  const Axes& input_axes(size_t index) const { return values.axes_of(node.inputs.at(index)); }
  const Axes& output_axes() const { return values.axes_of(node.outputs[0]); }

  const Node& node;
  Translation& values;
  Builder& add;
};

/// A rule returns the op's first output, or an empty name if that is a view of its first input.
using Rules = std::map<std::type_index, Name (*)(const Site&)>;

/// Makes a rule of `Function`, which takes the op and the site.
template <typename Kind, Name (*Function)(const Kind&, const Site&)>
Rules::value_type rule() {
  return {typeid(Kind), [](const Site& site) { return Function(*site.node.as<Kind>(), site); }};
}

Rules formula_rules();
Rules indexing_rules();
Rules layer_rules();

}  // namespace hpctrain::models::to_onnx
