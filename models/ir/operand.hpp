#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "models/ir/buffer.hpp"
#include "models/ir/type.hpp"

// A step is one launch of a back end's operator: a plain struct of attributes and Buffers. It has two functions:
//
//   Operands operands(const PassSize&) const;   all the memory that it touches, from which lifetimes follow
//   Cost cost(const PassSize&) const;
//
// In their comments T is Element::activation. Arithmetic is float32 or better, and is rounded once to T. Unless a step
// says otherwise, activations are dense T[sample][D][H][W][C], and `dv` is the gradient of `v`. No output overlaps an
// input. Parameters' gradients are float, and are added to.

namespace hpctrain::models {

struct Operand {
  enum class Access {
    read,
    write,
    write_part,  ///< Other steps write the rest.
    update,      ///< It is read and then written.
  };

  const char* name = "";  ///< It completes "in the ...".
  Buffer buffer;          ///< none for an optional operand that is left out
  int64_t count = 0;
  Element element = Element::activation;
  Access access = Access::read;

  size_t bytes(Precision precision) const { return count * size_of(element, precision); }
};
using Operands = std::vector<Operand>;

inline Operand reads(const char* name, Buffer buffer, int64_t count, Element element = Element::activation) {
  return {name, buffer, count, element, Operand::Access::read};
}
inline Operand writes(const char* name, Buffer buffer, int64_t count, Element element = Element::activation) {
  return {name, buffer, count, element, Operand::Access::write};
}
inline Operand updates(const char* name, Buffer buffer, int64_t count, Element element = Element::float32) {
  return {name, buffer, count, element, Operand::Access::update};
}

/// The operands of a step that turns one array of activations into another. The counts are of one sample.
inline Operands maps(const PassSize& pass, Buffer from, int64_t inputs, Buffer to, int64_t outputs) {
  return {reads("input", from, pass.samples * inputs), writes("result", to, pass.samples * outputs)};
}

/// What a step asks of any back end, however that goes about it.
struct Cost {
  /// A convolution's or a GEMM's multiply-adds count as two each. Elsewhere it is a round number for each element.
  double flops = 0;
  /// Each operand is read once and each result written once, but a norm reads twice, as it needs its sums first.
  /// What is as small as a number for each channel is left out.
  double bytes = 0;

  Cost& operator+=(const Cost& more) { return *this = {flops + more.flops, bytes + more.bytes}; }
};

/// The cost of a pass in which each sample takes so many FLOPs, and moves so many activations and other bytes.
inline Cost each_sample(const PassSize& pass, double flops, double activations, double other_bytes = 0) {
  const double bytes = activations * size_of(Element::activation, pass.precision) + other_bytes;
  return {pass.samples * flops, pass.samples * bytes};
}

/// How many of some optional buffers are there.
template <typename... Buffers>
int present(Buffers... buffers) {
  return ((buffers ? 1 : 0) + ...);
}

}  // namespace hpctrain::models
