#pragma once

#include <memory>

#include "models/backends/cpu/device/precision.hpp"
#include "models/backends/device.hpp"

namespace hpctrain::models::cpu {

using OperatorPointer = std::unique_ptr<Operator>;

/// Each kind of step has an overload of `operator_for` beside its kernel. Declaring it here spares a list of them all.
template <typename Kind>
OperatorPointer make_operator(const Kind& step, const OperatorOptions& options) {
  // NOLINTNEXTLINE(readability-redundant-declaration): it is redundant only in the file that has the overload.
  OperatorPointer operator_for(const Kind&, const OperatorOptions&);
  return operator_for(step, options);
}

/// Makes a `Kind<T>`, with T the type of activations under `precision`.
template <template <typename> typename Kind, typename... Arguments>
OperatorPointer make_typed(Precision precision, const Arguments&... arguments) {
  return visit_cpu_precision(precision, [&]<typename T>(std::type_identity<T>) -> OperatorPointer {
    return std::make_unique<Kind<T>>(arguments...);
  });
}

inline int64_t largest_pass(const OperatorOptions& options) {
  return options.pass_sizes.empty() ? 0 : options.pass_sizes.back();
}

/// Rounds a part of the workspace up, so that the next part is aligned too.
inline size_t aligned_size(size_t bytes) { return round_up(static_cast<int64_t>(bytes), memory_alignment); }

}  // namespace hpctrain::models::cpu
