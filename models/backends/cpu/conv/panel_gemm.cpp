#include "models/backends/cpu/conv/panel_gemm.hpp"

#include <utility>

#include "models/backends/cpu/conv/bf16_vectors.hpp"

namespace hpctrain::models::cpu {
namespace {

/// This is the micro-kernel. Its sixteen vector accumulators stay in registers, `panels` of them in each row.
template <int lanes, bool pairs, int panels>
void add_patch(const PanelGemm& gemm, int first_row, int64_t first_panel) {
  using Vector = FloatVector<lanes>;
  constexpr int vectors = 16;
  const auto& [rows, columns, counts, column_panels, pitch, all_sums, sums_pitch] = gemm;
  float* result = all_sums + first_row * sums_pitch + first_panel * panel_channels;
  std::array<Vector, vectors> sums;
#pragma GCC unroll 16
  for (int v = 0; v < vectors; ++v) {
    sums[v] = Vector{};
    __builtin_prefetch(result + v / panels * sums_pitch + v % panels * panel_channels);
  }
  for (int64_t i = 0; i < counts[0]; ++i) {
    for (int64_t j = 0; j < counts[1]; ++j) {
      const PanelLine* row_start = rows.first + i * rows.steps[0] + j * rows.steps[1];
      const PanelLine* column_start = columns.first + first_panel * pitch + i * columns.steps[0] + j * columns.steps[1];
      for (int64_t k = counts[2]; k > 0; --k, row_start += rows.steps[2], column_start += columns.steps[2]) {
        const float* row = row_start->words.data() + first_row;
        const PanelLine* column = column_start;
        for (int64_t l = counts[3]; l > 0; --l, row += rows.steps[3] * panel_channels, column += columns.steps[3]) {
#pragma GCC unroll 16
          for (int v = 0; v < vectors; ++v) {
            add_term<pairs>(sums[v], Vector::load(column[v % panels * pitch].words.data()), row[v / panels]);
          }
        }
      }
    }
  }
#pragma GCC unroll 16
  for (int v = 0; v < vectors; ++v) {
    float* place = result + v / panels * sums_pitch + v % panels * panel_channels;
    (Vector::load(place) + sums[v]).store(place);
  }
}

template <int lanes, bool pairs>
void add_patches(const PanelGemm& gemm) {
  if constexpr (lanes == panel_channels) {
    int64_t panel = 0;
    for (; panel + 2 <= gemm.column_panels; panel += 2) {
      for (int row = 0; row < panel_channels; row += panel_channels / 2) add_patch<lanes, pairs, 2>(gemm, row, panel);
    }
    if (panel < gemm.column_panels) add_patch<lanes, pairs, 1>(gemm, 0, panel);
  }
}

}  // namespace

bool has_panel_gemm(Precision precision) {
  return precision == Precision::bf16 ? has_bf16_vectors() : vector_lanes() == panel_channels;
}

template <typename T>
void add_panel_gemm(PanelGemm gemm) {
  // The innermost loop takes the last axis that is longer than one.
  int axis = 3;
  while (axis > 0 && gemm.counts[axis] == 1) --axis;
  for (auto* each : {&gemm.counts, &gemm.rows.steps, &gemm.columns.steps}) std::swap((*each)[axis], (*each)[3]);
  if constexpr (std::is_same_v<T, float>) {
    vectorised([&](auto lanes) { add_patches<decltype(lanes)::value, false>(gemm); });
  } else {
    with_bf16_vectors([&](auto lanes) { add_patches<decltype(lanes)::value, true>(gemm); });
  }
}

template void add_panel_gemm<float>(PanelGemm);
template void add_panel_gemm<BFloat16>(PanelGemm);

}  // namespace hpctrain::models::cpu
