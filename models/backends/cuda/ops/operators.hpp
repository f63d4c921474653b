#pragma once

#include <algorithm>
#include <memory>

#include "models/backends/as_operator.hpp"
#include "models/backends/cuda/device/streams.hpp"
#include "models/backends/device.hpp"

namespace hpctrain::models::cuda {

class AttentionPlanner;
class Blas;
class ConvolutionPlanner;

/// What operators are made from. The references are the device's, and so outlive them.
struct OperatorContext {
  Queue queue;
  OperatorOptions options;
  Blas& blas;
  ConvolutionPlanner& planner;
  AttentionPlanner& attention;

  /// The largest `need(samples)` among the pass sizes.
  template <typename Need>
  size_t largest_need(Need need) const {
    size_t bytes = 0;
    for (const int64_t samples : options.pass_sizes) bytes = std::max(bytes, need(samples));
    return bytes;
  }
};

/// Each kind of step has an overload of `operator_for` beside its kernel. Declaring it here spares a list of them all.
template <typename Kind>
std::unique_ptr<Operator> make_operator(const Kind& step, const OperatorContext& context) {
  // NOLINTNEXTLINE(readability-redundant-declaration): it is redundant only in the file that has the overload.
  std::unique_ptr<Operator> operator_for(const Kind&, const OperatorContext&);
  return operator_for(step, context);
}

}  // namespace hpctrain::models::cuda
