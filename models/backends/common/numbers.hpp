#pragma once

#include "models/ir/type.hpp"

namespace hpctrain::models {

/// Floats or BFloat16s, for kernels that choose between them as they run rather than be compiled for each.
struct FloatOrBf16Array {
  FloatOrBf16Array() = default;
  FloatOrBf16Array(void* address, Element element, Precision precision)
      : data(address), is_bf16(element == Element::activation && precision == Precision::bf16) {}
  explicit FloatOrBf16Array(float* floats) : data(floats) {}

  void* data = nullptr;
  bool is_bf16 = false;
};

}  // namespace hpctrain::models
