#include "models/cpu/affine.hpp"
#include "models/cpu/operators.hpp"
#include "models/formulas/activation.hpp"

namespace hpctrain::cpu {
namespace {

/// Sums each channel's distances from `origins[channel]`, and their squares. The float sums are short and start from
/// each column's own first value, so they lose nothing to a large mean; moving them to the origin is done in double.
template <typename T>
void sum_distances(const T* x, const T* origins, const Tile& tile, double* sums, double* square_sums) {
  const int64_t width = tile.width;
  Columns<float> start, sum, squares;
  convert(x + tile.offset, start.data(), width);
  std::fill_n(sum.data(), width, 0.0F);
  std::fill_n(squares.data(), width, 0.0F);
  for (int64_t row = 1; row < tile.rows; ++row) {
    const T* values = x + tile.offset + row * tile.pitch;
    HPCTRAIN_INDEPENDENT
    for (int64_t i = 0; i < width; ++i) {
      const float distance = static_cast<float>(values[i]) - start[i];
      sum[i] += distance;
      squares[i] += distance * distance;
    }
  }

  Columns<float> origin;
  convert(origins + tile.first_channel, origin.data(), tile.channels);
  tile.repeat(origin);
  Columns<double> moved_sum, moved_squares;
  const auto rows = static_cast<double>(tile.rows);
  for (int64_t i = 0; i < width; ++i) {
    const double move = static_cast<double>(start[i]) - origin[i];
    moved_sum[i] = sum[i] + rows * move;
    moved_squares[i] = squares[i] + move * (sum[i] + moved_sum[i]);
  }
  tile.fold(moved_sum, sums);
  tile.fold(moved_squares, square_sums);
}

template <Activation activation, typename T>
void apply_to_tile(const PointwiseInputs<T>& in, const Tile& tile, T* y) {
  const AffineColumns affine(in, tile, true);
  for (int64_t row = 0; row < tile.rows; ++row) {
    const int64_t at = tile.offset + row * tile.pitch;
    for_each_activation_input(in, affine, at, tile.width,
                              [out = y + at](int64_t i, float z) { out[i] = T(activate<activation>(z)); });
  }
}

template <typename T>
class PointwiseApplier final : public Operator {
 public:
  PointwiseApplier(const PointwiseForward& step, const OperatorOptions& options)
      : step_(step),
        micro_batch_(options.micro_batch),
        workspace_bytes_(step.formula.affine == Affine::batch_norm ? largest_sums_bytes(step.formula, options) : 0) {}

  size_t workspace_bytes() const override { return workspace_bytes_; }

  void run(const Pass& pass, const Addresses& buffers, std::byte* workspace) override {
    const PointwiseInputs<T> in(step_.formula, buffers);
    const Tiling tiling(step_.formula, micro_batch_, pass.samples);
    if (step_.formula.affine == Affine::batch_norm) take_statistics(in, tiling, buffers, workspace);
    T* y = buffers.of<T>(step_.y);
    visit_activation(step_.formula.activation, [&](auto activation) {
      tiling.for_each_tile([&](const Tile& tile) { apply_to_tile<decltype(activation)::value>(in, tile, y); });
    });
  }

 private:
  void take_statistics(const PointwiseInputs<T>& in, const Tiling& tiling, const Addresses& buffers,
                       std::byte* workspace) const {
    tiling.for_each_tile([&](const Tile& tile) {
      double* sums = tiling.sums_of_band(workspace, tile.band);
      sum_distances(in.x, in.x + tiling.offset_of(tile.group), tile, sums, sums + step_.formula.shape.channels);
    });
    for (int64_t group = 0; group < tiling.groups(); ++group) {
      tiling.add_up_bands(workspace, group);
      conclude_group(in, tiling, group, tiling.sums_of_group(workspace, group), buffers);
    }
  }

  void conclude_group(const PointwiseInputs<T>& in, const Tiling& tiling, int64_t group, const double* sums,
                      const Addresses& buffers) const {
    const int64_t channels = step_.formula.shape.channels;
    const auto samples = static_cast<double>(tiling.samples_in(group));
    const double values = samples * static_cast<double>(step_.formula.shape.positions());
    const T* origins = in.x + tiling.offset_of(group);
    auto* running_sums = buffers.of<float>(step_.running_sums);
    auto* running_counts = buffers.of<float>(step_.running_counts);
    for (int64_t c = 0; c < channels; ++c) {
      const double distance = sums[c] / values;
      const double mean = static_cast<float>(origins[c]) + distance;
      const double variance = std::max(sums[channels + c] / values - distance * distance, 0.0);
      in.means_of(group)[c] = static_cast<float>(mean);
      in.inverse_stds_of(group)[c] = static_cast<float>(1 / std::sqrt(variance + step_.formula.eps));
      if (values == 1) continue;
      running_sums[c] += static_cast<float>(samples * mean);
      running_sums[channels + c] += static_cast<float>(samples * variance * values / (values - 1));
      running_counts[c] += static_cast<float>(samples);
      running_counts[channels + c] += static_cast<float>(samples);
    }
  }

  PointwiseForward step_;
  int64_t micro_batch_;
  size_t workspace_bytes_;
};

}  // namespace

OperatorPointer operator_for(const PointwiseForward& step, const OperatorOptions& options) {
  return make_typed<PointwiseApplier>(options.precision, step, options);
}

}  // namespace hpctrain::cpu
