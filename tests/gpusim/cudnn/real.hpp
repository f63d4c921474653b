#pragma once

#include <cudnn_graph.h>

namespace gpusim {

void* real_cudnn_symbol(const char* name);

/// The real library leaks as it plans without a driver. While this lives, LeakSanitizer overlooks what is allocated.
struct LeaksExcused {
  LeaksExcused();
  ~LeaksExcused();
};

/// The real library's function of that name, to be called in the same expression.
#define GPUSIM_REAL(function) \
  (gpusim::LeaksExcused(), reinterpret_cast<decltype(&(function))>(gpusim::real_cudnn_symbol(#function)))

/// Makes an unfinalised device description describe the simulated card.
cudnnStatus_t describe_simulated_device(cudnnBackendDescriptor_t description);

/// A finalised description of the simulated card. With it the real library plans without a driver.
cudnnBackendDescriptor_t simulated_device();

struct EngineFacts {
  int64_t number = 0;
  bool tensor_cores = false;  ///< For fp32 data they mean TF32.
};

/// Of a finalised configuration.
EngineFacts engine_of(cudnnBackendDescriptor_t configuration);

}  // namespace gpusim
