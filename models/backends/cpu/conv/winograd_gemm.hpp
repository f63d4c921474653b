#pragma once

#include <cstdint>
#include <span>

namespace hpctrain::models::cpu::winograd {

/// The GEMM of one component and one panel: result[r][c] = the sum over i of values[r * step + terms[i]] * dense[i][c].
/// `dense` and `result` are a panel wide. As the step is a constant, one pointer serves all of a micro-kernel's rows,
/// which can therefore be twice as many as a GatheredGemm's.
struct ComponentGemm {
  const float* values;
  int64_t rows;
  std::span<const int64_t> terms;
  const float* dense;
  float* result;
  bool is_narrow;  ///< whether only the first vector of the columns is wanted
  bool adds;       ///< to what `result` holds
};

/// The rows are tiles, a panel's width apart. It prefetches what follows `dense`, as the next call's filters lie there.
void multiply_tiles(const ComponentGemm& gemm);
/// The rows are consecutive channels.
void multiply_channels(const ComponentGemm& gemm);

}  // namespace hpctrain::models::cpu::winograd
