#pragma once

#include <array>
#include <cstdint>

#include "core/options.hpp"

namespace hpctrain::models::cpu {

inline constexpr int panel_channels = 16;

/// A panel is 16 consecutive channels, and a line is a panel at one position. A word is a float, or a pair of BFloat16
/// for the dot product instruction.
struct alignas(64) PanelLine {
  std::array<float, panel_channels> words;
};

/// sums[r][c] += the sum over a box of positions of rows[r] * columns[c], for one panel of rows and several of columns.
struct PanelGemm {
  struct Walk {
    const PanelLine* first;
    std::array<int64_t, 4> steps;  ///< along each axis of the box
  };

  Walk rows, columns;
  std::array<int64_t, 4> counts;  ///< each above zero
  int64_t column_panels, column_panel_pitch;
  float* sums;
  int64_t sums_pitch;
};

/// Whether this CPU can run a PanelGemm, and has no faster instructions that only oneDNN uses.
bool has_panel_gemm(Precision precision);

/// T is float or BFloat16.
template <typename T>
void add_panel_gemm(PanelGemm gemm);

}  // namespace hpctrain::models::cpu
