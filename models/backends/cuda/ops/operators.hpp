#pragma once

#include <algorithm>
#include <memory>
#include <utility>

#include "models/backends/cuda/device/streams.hpp"
#include "models/backends/device.hpp"

namespace hpctrain::models::cuda {

class Blas;
class ConvolutionPlanner;

/// What operators are made from. The references are the device's, and so outlive them.
struct OperatorContext {
  Queue queue;
  OperatorOptions options;
  Blas& blas;
  ConvolutionPlanner& planner;

  /// The largest `need(samples)` among the pass sizes.
  template <typename Need>
  size_t largest_need(Need need) const {
    size_t bytes = 0;
    for (const int64_t samples : options.pass_sizes) bytes = std::max(bytes, need(samples));
    return bytes;
  }
};

/// An operator whose `run` is `function`.
template <typename Function>
std::unique_ptr<Operator> as_operator(size_t workspace_bytes, Function function) {
  class Wrapper final : public Operator {
   public:
    Wrapper(size_t bytes, Function body) : bytes_(bytes), body_(std::move(body)) {}
    size_t workspace_bytes() const override { return bytes_; }
    void run(const Pass& pass, const Addresses& buffers, std::byte* workspace) override {
      body_(pass, buffers, workspace);
    }

   private:
    size_t bytes_;
    Function body_;
  };
  return std::make_unique<Wrapper>(workspace_bytes, std::move(function));
}

std::unique_ptr<Operator> operator_for(const LoadInput& step, const OperatorContext& context);
std::unique_ptr<Operator> operator_for(const MoveTargets& step, const OperatorContext& context);
std::unique_ptr<Operator> operator_for(const Forward<ConvGeometry>& step, const OperatorContext& context);
std::unique_ptr<Operator> operator_for(const BackwardData<ConvGeometry>& step, const OperatorContext& context);
std::unique_ptr<Operator> operator_for(const BackwardWeights<ConvGeometry>& step, const OperatorContext& context);
std::unique_ptr<Operator> operator_for(const Forward<LinearGeometry>& step, const OperatorContext& context);
std::unique_ptr<Operator> operator_for(const BackwardData<LinearGeometry>& step, const OperatorContext& context);
std::unique_ptr<Operator> operator_for(const BackwardWeights<LinearGeometry>& step, const OperatorContext& context);
std::unique_ptr<Operator> operator_for(const PointwiseForward& step, const OperatorContext& context);
std::unique_ptr<Operator> operator_for(const PointwiseBackward& step, const OperatorContext& context);
std::unique_ptr<Operator> operator_for(const MaxPoolForward& step, const OperatorContext& context);
std::unique_ptr<Operator> operator_for(const MaxPoolBackward& step, const OperatorContext& context);
std::unique_ptr<Operator> operator_for(const SumWindows& step, const OperatorContext& context);
std::unique_ptr<Operator> operator_for(const SpreadWindows& step, const OperatorContext& context);
std::unique_ptr<Operator> operator_for(const GlobalAvgPoolForward& step, const OperatorContext& context);
std::unique_ptr<Operator> operator_for(const GlobalAvgPoolBackward& step, const OperatorContext& context);
std::unique_ptr<Operator> operator_for(const CopyChannels& step, const OperatorContext& context);
std::unique_ptr<Operator> operator_for(const Dropout& step, const OperatorContext& context);
std::unique_ptr<Operator> operator_for(const Loss& step, const OperatorContext& context);
std::unique_ptr<Operator> operator_for(const ClipAndCheckFinite& step, const OperatorContext& context);
std::unique_ptr<Operator> operator_for(const UpdateWeights& step, const OperatorContext& context);
std::unique_ptr<Operator> operator_for(const UpdateRunningStatistics& step, const OperatorContext& context);

}  // namespace hpctrain::models::cuda
