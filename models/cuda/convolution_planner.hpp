#pragma once

#include <map>
#include <string>

#include "models/cuda/convolution_engines.hpp"
#include "models/cuda/convolution_timer.hpp"

namespace hpctrain::cuda {

/// Chooses cuDNN's engines, once for each problem however many layers pose it, and runs them on the device's stream.
class ConvolutionPlanner {
 public:
  ConvolutionPlanner(const Queue& queue, Gpu gpu) : engines_(queue, std::move(gpu)), timer_(queue, engines_) {}

  /// By cuDNN's heuristics. It lasts as long as the planner. Throws ExitCode::unavailable if there is no fit engine.
  EngineChoice& choose(const ConvolutionProblem& problem);
  /// An engine may turn the problem down only now. The next one then takes its place.
  void execute(EngineChoice& choice, const Descriptor& binding);

  ConvolutionTimer& timer() { return timer_; }

 private:
  ConvolutionEngines engines_;
  std::map<std::string, EngineChoice> choices_;
  ConvolutionTimer timer_;
};

}  // namespace hpctrain::cuda
