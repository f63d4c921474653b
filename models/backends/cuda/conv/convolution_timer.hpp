#pragma once

#include <chrono>
#include <map>
#include <vector>

#include "core/services.hpp"
#include "models/backends/cuda/conv/convolution_engines.hpp"

namespace hpctrain::models::cuda {

/// Replaces the engines that cuDNN's heuristics chose by those that prove fastest, like PyTorch's cudnn.benchmark.
class ConvolutionTimer {
 public:
  ConvolutionTimer(const Queue& queue, const ConvolutionEngines& engines) : stream_(queue.stream), engines_(engines) {}

  bool has_timed(EngineChoice& choice) const { return trials_.contains(&choice); }
  /// Runs the chosen engine and its rivals on the tensors of `binding`, and waits for them. It involves no other rank.
  void time(EngineChoice& choice, const Descriptor& binding, Waiter& waiter);
  /// Ranks that have timed a problem on the same model of GPU all take the engine with the least total time, of those
  /// that ran on every one. All ranks call it, whatever they have timed.
  void choose_fastest(RankGroup& ranks);

 private:
  struct Timing {
    size_t problem;  ///< a hash of it, of the GPU's model and of cuDNN's version
    size_t engine;   ///< a hash of its name
    double milliseconds;
  };

  /// Returns infinity if the engine fails to run.
  double milliseconds_per_run(const ConvolutionPlan& plan, const Descriptor& binding, int runs, Waiter& waiter) const;
  size_t identify(const ConvolutionProblem& problem) const;

  cudaStream_t stream_;
  const ConvolutionEngines& engines_;
  std::map<EngineChoice*, std::vector<ConvolutionPlan>> trials_;  ///< the rivals of each choice
  std::vector<Timing> timings_;
  std::chrono::duration<double> spent_{};
};

}  // namespace hpctrain::models::cuda
