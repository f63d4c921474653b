#pragma once

#include "core/host_device.hpp"
#include "models/ir/type.hpp"

namespace hpctrain::models {

/// Floats, BFloat16s or Float16s, for kernels that choose between them as they run rather than be compiled for each.
struct AnyFloatArray {
  AnyFloatArray() = default;
  AnyFloatArray(void* address, Element element, Precision precision)
      : data(address),
        is_bf16(precision_of(element, precision) == Precision::bf16),
        is_fp16(precision_of(element, precision) == Precision::fp16) {}
  explicit AnyFloatArray(float* floats) : data(floats) {}

  HPCTRAIN_HOST_DEVICE bool is_narrow() const { return is_bf16 || is_fp16; }

  void* data = nullptr;
  bool is_bf16 = false, is_fp16 = false;
};

}  // namespace hpctrain::models
