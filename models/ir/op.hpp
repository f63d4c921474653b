#pragma once

#include <any>
#include <optional>
#include <stdexcept>
#include <string>

#include "models/ir/graph.hpp"
#include "models/ir/operand.hpp"

namespace hpctrain::models {

/// What an op writes its gradient with: the node that is being differentiated, and the graph to add to.
class Backward {
 public:
  virtual ~Backward() = default;

  virtual Graph& graph() = 0;
  virtual Value input(size_t index) const = 0;
  virtual Value output(size_t index) const = 0;
  /// The gradient of the first output. The other outputs only save something for the backward pass. A loss has none.
  virtual Value dy() const = 0;
  /// Whether a trained parameter lies behind the input.
  virtual bool needs_gradient(size_t index) const = 0;
  /// Takes back what other readers have given an input so far, if anything, for a kernel that adds it in passing.
  virtual Value take_gradient(size_t index) = 0;
  /// Gives an input its gradient, which has the input's type. None stands for zero.
  virtual void set_gradient(size_t index, Value gradient) = 0;
};

/// What an op writes its steps with. It hands out the buffers of one node's values.
class Lowering {
 public:
  virtual ~Lowering() = default;

  virtual const Type& input_type(size_t index) const = 0;
  virtual const Type& output_type(size_t index) const = 0;
  /// Of the run, for ops that draw random numbers.
  virtual uint64_t seed() const = 0;

  /// No buffer for an absent input.
  virtual Buffer input(size_t index) = 0;
  /// Weights in the type of activations. Under bf16 and fp16 a parameter has a rounded copy for that.
  virtual Buffer rounded_parameter(size_t index) = 0;
  /// Where the batches' statistics are added up for an input that is a running statistic, and where they are counted.
  virtual Buffer running_sums(size_t index) = 0;
  virtual Buffer running_counts(size_t index) = 0;

  virtual Buffer output(size_t index) = 0;
  /// No buffer if nothing reads the output, so that the kernel can leave it out.
  virtual Buffer output_if_read(size_t index) = 0;
  /// Whether the output is part of a parameter's gradient, and so must be added to what its buffer holds.
  virtual bool is_parameter_gradient(size_t index) const = 0;
  /// Makes the first output a view of the first input's bytes, with no step.
  virtual void alias_input() = 0;
  /// Memory between two steps of this node.
  virtual Buffer temporary(const Type& type) = 0;

  /// Appends a step, which is one of `Step` in ops/registry.hpp.
  virtual void emit(std::any step) = 0;
};

/// What a node computes. An op holds its attributes, and never changes once it is in a graph.
class Op {
 public:
  virtual ~Op() = default;

  /// For profiles and messages, as in "conv" or "batchnorm+relu".
  virtual std::string name() const = 0;
  /// The outputs' types, without layouts. Throws a TypeError.
  virtual Types infer_types(const Types& inputs) const = 0;
  /// Writes the inputs' gradients as other ops. It must set each one that is needed.
  virtual void gradient(Backward& backward) const = 0;
  /// Writes the steps that compute the outputs.
  virtual void lower(Lowering& out) const = 0;

  /// Adds the same as other ops, and gives the first output; or else gives none. A back end that has a kernel for the
  /// whole op says so in its Fusions.
  virtual Value decompose(Graph& /*graph*/, const Values& /*inputs*/) const { return {}; }

  /// A node that gives the first output of `node` again, with the same bits and with no other effect, if there is one.
  virtual std::optional<Node> recomputation(const Node& node) const {
    return Node{node.op, node.inputs, {node.outputs[0]}, node.origin};
  }

  /// How the kernel needs an input to lie; nothing if any way will do.
  virtual std::optional<Layout> input_layout(const Types& inputs, size_t index) const {
    return channels_last(inputs[index].axes.size());
  }
  /// How an output lies, given how the inputs do.
  virtual Layout output_layout(const Types& /*inputs*/, const Type& output) const {
    return channels_last(output.axes.size());
  }
  /// Whether the kernel can add this output to a parameter's gradient, where it lies.
  virtual bool can_accumulate(size_t /*output*/) const { return false; }
  /// The arithmetic for one sample, if the op is a convolution or a matrix product.
  virtual double gemm_flops() const { return 0; }
};

/// An op that only other ops' gradients use. Nothing takes second derivatives.
class GradientOp : public Op {
 public:
  void gradient(Backward& /*backward*/) const final { throw std::logic_error(name() + " has no gradient"); }
};

/// An op that always becomes other ops, which bring its gradient and its kernels.
class CompositeOp : public Op {
 public:
  Value decompose(Graph& graph, const Values& inputs) const override = 0;
  void gradient(Backward& /*backward*/) const final { throw std::logic_error(name() + " was not decomposed"); }
  void lower(Lowering& /*out*/) const final { throw std::logic_error(name() + " was not decomposed"); }
};

}  // namespace hpctrain::models
