#pragma once

#include <memory>
#include <string>
#include <vector>

#include "models/backends/device.hpp"

struct CUstream_st;

namespace hpctrain::models::cuda {

struct VisibleGpu {
  std::string uuid;  ///< as nvidia-smi prints it
  std::string name;
};

struct Visibility {
  std::vector<VisibleGpu> gpus;  ///< by CUDA ordinal
  std::string fault;             ///< why there are none, in CUDA's words
};

/// CUDA's own list of GPUs. It starts the driver, but makes no context. Throws ExitCode::unavailable if a limit on
/// the address space keeps the driver from starting.
Visibility visible_gpus();

class CudaDevice : public Device {
 public:
  /// The stream on which the device queues its work.
  virtual CUstream_st* stream() const = 0;
  virtual int multiprocessors() const = 0;
};

/// The CUDA back end on one GPU. It makes the process's only context. Throws ExitCode::unavailable.
std::unique_ptr<CudaDevice> make_device(int ordinal);

}  // namespace hpctrain::models::cuda
