#pragma once

#include "core/batch.hpp"
#include "core/samples.hpp"
#include "models/ir/op.hpp"
#include "models/ir/records.hpp"

// The ops that turn the fields of a batch, as they were stored, into what the model and the loss read.

namespace hpctrain::models {

/// One sample's moves follow from the seed and its SampleKey alone. What moves in from outside is padding.
struct Augmentation {
  AugmentOptions moves;
  uint64_t seed = 0;
};

/// y = (function(stored * scale) - mean) * inverse_std, where `stored` lies as InputFormat describes. Types that a
/// float cannot hold exactly are worked on as doubles.
struct LoadInput {
  ElementType type{};
  Shape shape;
  int64_t stored_elements = 0;
  Extent strides;
  double scale = 1;
  InputFunction function{};
  Buffer channels;  ///< InputChannel[C]
  Buffer y;
  Augmentation augmentation;  ///< It pads with a stored value of zero.
  Buffer stored;
  Buffer keys;  ///< SampleKey[samples], if there are moves

  Operands operands(const PassSize& pass) const {
    return {reads("stored samples", stored, pass.samples * stored_elements * size_of(type), Element::byte),
            reads("samples' keys", keys, pass.samples * sizeof(SampleKey), Element::byte),
            reads("normalisation", channels, shape.channels, Element::input_channel),
            writes("output", y, pass.samples * shape.elements())};
  }
  Cost cost(const PassSize& pass) const {
    const double elements = shape.elements();
    return each_sample(pass, 3 * elements, elements, elements * size_of(type));
  }
};

/// Copies the targets, moved as LoadInput moves the inputs. Under a shift the two have the same extent.
struct MoveTargets {
  Augmentation augmentation;
  Shape shape;           ///< in 4-byte words, so of one channel for labels
  uint32_t padding = 0;  ///< the word that moves in from outside
  Buffer moved;
  Buffer targets, keys;

  Operands operands(const PassSize& pass) const {
    const int64_t words = pass.samples * shape.elements();
    return {reads("stored targets", targets, words, Element::int32),
            reads("samples' keys", keys, pass.samples * sizeof(SampleKey), Element::byte),
            writes("targets", moved, words, Element::int32)};
  }
  Cost cost(const PassSize& pass) const { return each_sample(pass, 0, 0, 2 * shape.elements() * sizeof(int32_t)); }
};

namespace ops {

/// Nothing that is trained comes before these, so they are never asked for a gradient.
struct DataOp : Op {
  void gradient(Backward& /*backward*/) const final { throw std::logic_error("the data has no gradient"); }
};

/// Inputs: the stored samples, their keys if they are augmented, and the table of channels.
struct LoadInputOp final : DataOp {
  explicit LoadInputOp(const LoadInput& attributes) : step(attributes) {}

  std::string name() const override { return "load"; }
  Types infer_types(const Types& /*inputs*/) const override { return {batch_of(step.shape)}; }
  void lower(Lowering& out) const override {
    LoadInput load = step;
    load.stored = out.input(0);
    load.keys = out.input(1);
    load.channels = out.input(2);
    load.y = out.output(0);
    out.emit(load);
  }

  LoadInput step;
};

/// Inputs: the stored targets, and the samples' keys.
struct MoveTargetsOp final : DataOp {
  MoveTargetsOp(const Augmentation& moves, const Shape& words, uint32_t word)
      : augmentation(moves), shape(words), padding(word) {}

  std::string name() const override { return "move targets"; }
  Types infer_types(const Types& inputs) const override { return {inputs[0]}; }
  void lower(Lowering& out) const override {
    out.emit(MoveTargets{augmentation, shape, padding, out.output(0), out.input(0), out.input(1)});
  }

  Augmentation augmentation;
  Shape shape;
  uint32_t padding;
};

}  // namespace ops
}  // namespace hpctrain::models
