#pragma once

#include <memory>

#include "models/backends/device.hpp"
#include "models/backends/formulas/precision.hpp"

namespace hpctrain::models::cpu {

using OperatorPointer = std::unique_ptr<Operator>;

OperatorPointer operator_for(const LoadInput& step, const OperatorOptions& options);
OperatorPointer operator_for(const MoveTargets& step, const OperatorOptions& options);
OperatorPointer operator_for(const Forward<ConvGeometry>& step, const OperatorOptions& options);
OperatorPointer operator_for(const BackwardData<ConvGeometry>& step, const OperatorOptions& options);
OperatorPointer operator_for(const BackwardWeights<ConvGeometry>& step, const OperatorOptions& options);
OperatorPointer operator_for(const Forward<LinearGeometry>& step, const OperatorOptions& options);
OperatorPointer operator_for(const BackwardData<LinearGeometry>& step, const OperatorOptions& options);
OperatorPointer operator_for(const BackwardWeights<LinearGeometry>& step, const OperatorOptions& options);
OperatorPointer operator_for(const PointwiseForward& step, const OperatorOptions& options);
OperatorPointer operator_for(const PointwiseBackward& step, const OperatorOptions& options);
OperatorPointer operator_for(const MaxPoolForward& step, const OperatorOptions& options);
OperatorPointer operator_for(const MaxPoolBackward& step, const OperatorOptions& options);
OperatorPointer operator_for(const SumWindows& step, const OperatorOptions& options);
OperatorPointer operator_for(const SpreadWindows& step, const OperatorOptions& options);
OperatorPointer operator_for(const GlobalAvgPoolForward& step, const OperatorOptions& options);
OperatorPointer operator_for(const GlobalAvgPoolBackward& step, const OperatorOptions& options);
OperatorPointer operator_for(const CopyChannels& step, const OperatorOptions& options);
OperatorPointer operator_for(const Dropout& step, const OperatorOptions& options);
OperatorPointer operator_for(const Loss& step, const OperatorOptions& options);
OperatorPointer operator_for(const ClipAndCheckFinite& step, const OperatorOptions& options);
OperatorPointer operator_for(const UpdateWeights& step, const OperatorOptions& options);
OperatorPointer operator_for(const UpdateRunningStatistics& step, const OperatorOptions& options);

/// A `Kind<T>`, with T the type of activations under `precision`.
template <template <typename> typename Kind, typename... Arguments>
OperatorPointer make_typed(Precision precision, const Arguments&... arguments) {
  return visit_precision(precision, [&]<typename T>(std::type_identity<T>) -> OperatorPointer {
    return std::make_unique<Kind<T>>(arguments...);
  });
}

inline int64_t largest_pass(const OperatorOptions& options) {
  return options.pass_sizes.empty() ? 0 : options.pass_sizes.back();
}

/// Rounds a part of the workspace up, so that the next part is aligned too.
inline size_t aligned_size(size_t bytes) { return round_up(static_cast<int64_t>(bytes), memory_alignment); }

}  // namespace hpctrain::models::cpu
