#pragma once

#include <map>
#include <string>

#include "models/backends/cuda/attention/operation_graph.hpp"
#include "models/ops/fused_attention.hpp"

namespace hpctrain::models::cuda {

/// The ids of the graphs' tensors.
enum class AttentionTensor {
  q = 1,
  k,
  v,
  y,
  statistics,
  dy,
  dq,
  dk,
  dv,
  row_sums,  ///< float[batch][heads][queries], as scratch
  dq_sums,   ///< dq as dense floats, as scratch, unless the graph is deterministic
  scale,     ///< by value
  one,       ///< likewise
  end,
};

/// One call of cuDNN, in bf16.
struct AttentionProblem {
  AttentionProblem(const AttentionForward& step, int64_t samples);
  AttentionProblem(const AttentionBackward& step, int64_t samples, bool repeats);

  bool is_backward() const { return heads.contains(AttentionTensor::dy); }
  /// Returns a cache key that only problems with equal graphs share.
  std::string key() const;

  PassSize pass;
  std::map<AttentionTensor, Heads> heads;
  bool deterministic = true;  ///< as the forward pass always is
};

/// Throws an Error if cuDNN rejects a descriptor.
OperationGraph attention_graph(const AttentionProblem& problem);

}  // namespace hpctrain::models::cuda
