#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/named_tensor.hpp"
#include "models/ir/tensor_spec.hpp"
#include "models/ir/type.hpp"

namespace hpctrain::models {

class Op;

/// An array in a graph, such as an activation or a parameter. It is defined once. The default is none, for an optional
/// input.
struct Value {
  int id = -1;

  explicit operator bool() const { return id >= 0; }
  bool operator==(const Value&) const = default;
};
using Values = std::vector<Value>;

/// What a node, and so each of its steps, is part of. Profiles and messages name it.
struct Origin {
  enum class Phase { forward, backward, recompute, update };

  Phase phase = Phase::forward;
  int layer = -1;  ///< in Graph::layers; of fused layers the first, and none for the loss and the update
};

/// One use of an op.
struct Node {
  std::shared_ptr<const Op> op;
  Values inputs, outputs;
  Origin origin;

  /// The op, or null if it is of another kind.
  template <typename Kind>
  const Kind* as() const {
    return dynamic_cast<const Kind*>(op.get());
  }
};

/// Where a value comes from.
struct Source {
  enum class Kind {
    node,    ///< `index` is in Graph::nodes
    tensor,  ///< a parameter or a buffer; `index` is in Graph::tensors
    input,   ///< the field of the batch that has its name; `index` is in Graph::inputs
    state,   ///< the region of StateLayout that has its name; `index` is in Graph::state
  };

  Kind kind = Kind::node;
  int index = 0;
};

struct NamedValue {
  std::string name;
  Value value;
};

/// What the user knows as one layer: the nodes and tensors that a front end made under one name.
struct Layer {
  std::string name;
  std::string definition;  ///< as in [layers], or a module's class
  Value output;            ///< as the front end made it, which a pass may have replaced; a module may have none
};

/// A part of a parameter's gradient. A parameter that is read several times has several, and they are added up.
struct ParameterGradient {
  int tensor = 0;
  Value value;
};

/// A table on the device that never changes. A graph reads it by its name, as a region of the state.
struct Constant {
  std::string name;
  std::vector<int32_t> words;  ///< or the bits of floats
};

/// What is known of a model that comes from a file.
struct Imported {
  std::string digest;
  bool is_in_evaluation_mode = false;
};

/// A model, or a pass's version of one. Each node comes after those that it reads.
class Graph {
 public:
  Value add_input(std::string name, Type type);
  /// The input of that name, if there is one.
  Value input(std::string_view name) const;
  /// The input from which ops draw their random numbers. It is added on first use.
  Value sample_keys();
  Value add_state(std::string name, Type type);
  /// Each gives a value of one axis.
  Value add_constant(std::vector<int32_t> words, Element element = Element::int32);
  Value add_constant(const std::vector<float>& numbers);
  /// Adds a parameter or a buffer to the current layer. `axes` may divide its saved shape further.
  Value add_tensor(TensorSpec spec, Axes axes);
  /// Adds a node at `origin`, and gives its outputs. Throws a TypeError if the op does not fit the inputs.
  Values add_node(std::shared_ptr<const Op> op, Values arguments);
  /// The same, but it gives only the first output.
  template <typename Kind>
  Value add(Kind op, const Values& arguments) {
    return add_node(std::make_shared<Kind>(std::move(op)), arguments).front();
  }

  /// A pass takes all the nodes out, and puts back in their order those that it keeps.
  std::vector<Node> take_nodes() { return std::exchange(nodes_, {}); }
  void put_back(Node node);

  const std::vector<Node>& nodes() const { return nodes_; }
  size_t value_count() const { return values_.size(); }
  /// These references last until the next value is added.
  const Type& type(Value value) const { return values_.at(value.id).type; }
  Type& type(Value value) { return values_.at(value.id).type; }
  /// An absent value has the default type.
  Types types(const Values& values) const;
  const Source& source(Value value) const { return values_.at(value.id).source; }
  /// Each is null if the value comes from elsewhere.
  const Node* producer(Value value) const;
  const TensorSpec* tensor(Value value) const;
  const Constant* constant(Value value) const;

  /// Of one sample.
  Shape output_shape(size_t output = 0) const { return sample_shape(type(outputs.at(output).value)); }
  Shape layer_shape(size_t layer) const { return sample_shape(type(layers[layer].output)); }
  /// Whether a sample's output depends on the others in its micro-batch. Frozen batch norms do not count.
  bool has_batch_norm() const;

  std::vector<NamedValue> inputs, outputs;
  std::vector<TensorSpec> tensors;       ///< the state_dict
  std::vector<RawTensor> fixed_buffers;  ///< the rest of an imported model's
  std::vector<NamedValue> state;         ///< tables and counters on the device, such as the class weights
  std::vector<std::shared_ptr<const Constant>> constants;  ///< the model's own part of `state`, which comes first
  std::vector<ParameterGradient> gradients;
  std::vector<Layer> layers;
  std::optional<Imported> imported;
  /// Whether dropout drops and batch norm takes the batch's statistics, as under PyTorch's `train()`.
  bool training = true;
  Origin origin;  ///< of what is added from now on

 private:
  struct Definition {
    Type type;
    Source source;
  };

  Value define(Type type, Source::Kind kind, size_t index);

  std::vector<Definition> values_;
  std::vector<Node> nodes_;
};

}  // namespace hpctrain::models
