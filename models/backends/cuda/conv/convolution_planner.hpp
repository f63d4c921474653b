#pragma once

#include <map>
#include <memory>
#include <string>

#include "models/backends/cuda/conv/convolution_engines.hpp"
#include "models/backends/cuda/conv/convolution_timer.hpp"

namespace hpctrain::models::cuda {

/// Chooses cuDNN's engines, once for each problem however many layers have it, and runs them on the device's stream.
class ConvolutionPlanner {
 public:
  ConvolutionPlanner(const Queue& queue, Gpu gpu)
      : stream_(queue.stream), engines_(queue, std::move(gpu)), timer_(queue, engines_) {}

  /// Chooses by cuDNN's heuristics. Throws ExitCode::unavailable if there is no suitable engine.
  std::shared_ptr<EngineChoice> choose(const ConvolutionProblem& problem);
  /// Frees the choices that no operator holds, or those of a sweep's models would pile up. Their work must have
  /// finished.
  void forget_unused();
  /// An engine may turn the problem down only now, or fail at its first run. The next one then takes its place.
  void execute(EngineChoice& choice, const Descriptor& binding);

  ConvolutionTimer& timer() { return timer_; }
  cudnnHandle_t handle() const { return engines_.handle(); }

 private:
  /// Whether `status` is a failure of that engine alone, so that another may do better. Throws any other failure.
  bool can_fall_back(const EngineChoice& choice, cudnnStatus_t status) const;

  cudaStream_t stream_;
  ConvolutionEngines engines_;
  std::map<std::string, std::shared_ptr<EngineChoice>> choices_;
  ConvolutionTimer timer_;
};

}  // namespace hpctrain::models::cuda
