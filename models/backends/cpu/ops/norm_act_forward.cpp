#include <numeric>

#include "models/backends/common/shared_norm.hpp"
#include "models/backends/cpu/ops/affine.hpp"
#include "models/backends/cpu/ops/max_pool.hpp"
#include "models/backends/cpu/ops/norm_act_smooth.hpp"
#include "models/backends/cpu/ops/operators.hpp"
#include "models/ops/norm_act.hpp"

namespace hpctrain::models::cpu {
namespace {

/// Sums x - origins[channel] and its square, for the shifted-data variance. The float sums are short and are shifted by
/// each column's own first value, so a large mean causes no cancellation; they are moved to the origin in double.
template <typename T, int lanes>
void sum_shifted(const T* x, const T* origins, const Tile& tile, Lanes<lanes> all, double* sums, double* square_sums) {
  const int64_t width = tile.width;
  Columns<float> start, sum, squares;
  for (Columns<float>* columns : {&start, &sum, &squares}) tile.clear(*columns);
  convert(x + tile.offset, start.data(), width);
  tile.for_each_strip(all, [&](const Strip<lanes>& strip) {
    const Floats<lanes> first = strip.of(start);
    Floats<lanes> strip_sum{}, strip_squares{};
    strip.for_each_row([&](int64_t /*row*/, int64_t at) {
      const Floats<lanes> distance = strip.load(x + at) - first;
      strip_sum += distance;
      strip_squares += distance * distance;
    });
    strip.add_to(sum, strip_sum);
    strip.add_to(squares, strip_squares);
  });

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

/// Combines the channels' own means and variances into those of their group-norm group, and writes them for each
/// channel.
void combine_channel_statistics(const NormAct& spec, const double* means, const double* variances, float* pooled_means,
                                float* inverse_stds) {
  const int64_t group_channels = channels_in_norm_group(spec);
  const auto count = static_cast<double>(group_channels);
  for (int64_t first = 0; first < spec.shape.channels; first += group_channels) {
    const double mean = std::accumulate(means + first, means + first + group_channels, 0.0) / count;
    double spread = 0;
    for (int64_t c = first; c < first + group_channels; ++c)
      spread += variances[c] + (means[c] - mean) * (means[c] - mean);
    std::fill_n(pooled_means + first, group_channels, static_cast<float>(mean));
    std::fill_n(inverse_stds + first, group_channels, static_cast<float>(1 / std::sqrt(spread / count + spec.eps)));
  }
}

template <typename T, int lanes>
void apply_to_tile(const NormActInputs<T>& in, const Tile& tile, Lanes<lanes> all, T* y) {
  const AffineColumns columns(in, tile);
  tile.for_each_strip(all, [&](const Strip<lanes>& strip) {
    const StripNormAct<T, lanes> spec(in, columns, strip);
    if (is_smooth(in.spec.activation)) {
      alignas(64) typename Strip<lanes>::Rows values;
      spec.write_activation_inputs(values);
      activate_smoothly(in.spec.activation, values.data(), strip.rows * lanes);
      strip.for_each_row([&](int64_t row, int64_t at) { strip.store(y + at, strip.get(values, row)); });
    } else {
      strip.for_each_row([&](int64_t /*row*/, int64_t at) {
        const Floats<lanes> z = spec.activation_input(at, spec.centred(at));
        strip.store(y + at, spec.times_slope(z, z));
      });
    }
  });
}

template <typename T>
class NormActForwardOperator final : public Operator {
 public:
  NormActForwardOperator(const NormActForward& step, const OperatorOptions& options)
      : step_(step),
        micro_batch_(options.micro_batch),
        workspace_bytes_(computes_statistics(step) ? largest_sums_bytes(step.spec, options) : 0) {
    if (step.spec.pool) pool_.emplace(*step.spec.pool, options.precision);
  }

  size_t workspace_bytes() const override { return workspace_bytes_; }

  void run(const Pass& pass, const Addresses& buffers, std::byte* workspace) override {
    const NormActInputs<T> in(step_.spec, buffers);
    const Tiling tiling(step_.spec, micro_batch_, pass.samples);
    if (computes_statistics(step_)) take_statistics(in, tiling, workspace);
    if (step_.running_sums) add_to_running_sums(tiling, buffers, workspace);
    apply(pass, buffers);
  }

  void start_shared(const Pass& pass, const Addresses& buffers, std::byte* workspace, const SharedSums& sums) override {
    const Tiling tiling(step_.spec, micro_batch_, pass.samples);
    take_statistics(NormActInputs<T>(step_.spec, buffers), tiling, workspace);
    const SharedMoments moments(step_, pass.samples, buffers, sums);
    const double* means = tiling.sums_of_group(workspace, 0);
    for (int64_t c = 0; c < moments.channels; ++c) moments.write_own(c, means[c], means[moments.channels + c]);
  }

  void finish_shared(const Pass& pass, const Addresses& buffers, std::byte* /*workspace*/,
                     const SharedSums& sums) override {
    const SharedMoments moments(step_, pass.samples, buffers, sums);
    for (int64_t c = 0; c < moments.channels; ++c) moments.merge(c);
    apply(pass, buffers);
  }

 private:
  void apply(const Pass& pass, const Addresses& buffers) const {
    if (!step_.y) return;
    if (pool_) {
      const NormActInputs<T> in(step_.spec, buffers);
      pool_->forward(pass.samples, in.x, in.weight, buffers.of<T>(step_.spec.picked),
                     buffers.of<PoolChoice>(step_.spec.choices));
    }
    const NormAct rest = after_pool(step_.spec);
    const NormActInputs<T> rest_in(rest, buffers);
    T* y = buffers.of<T>(step_.y);
    Tiling(rest, micro_batch_, pass.samples).for_each_tile([&](const Tile& tile, auto all) {
      apply_to_tile(rest_in, tile, all, y);
    });
  }

  /// It replaces each group's sums by each channel's own mean and variance.
  void take_statistics(const NormActInputs<T>& in, const Tiling& tiling, std::byte* workspace) const {
    const int64_t channels = step_.spec.shape.channels;
    tiling.for_each_tile([&](const Tile& tile, auto all) {
      double* sums = tiling.sums_of_band(workspace, tile.band);
      sum_shifted(in.x, in.x + tiling.offset_of(tile.group), tile, all, sums, sums + channels);
    });
    tiling.for_each_group([&](int64_t group) {
      tiling.add_up_bands(workspace, group);
      double* means = tiling.sums_of_group(workspace, group);
      double* variances = means + channels;
      const auto values = static_cast<double>(tiling.samples_in(group) * step_.spec.shape.positions());
      const T* origins = in.x + tiling.offset_of(group);
      for (int64_t c = 0; c < channels; ++c) {
        const double distance = means[c] / values;
        means[c] = static_cast<float>(origins[c]) + distance;
        variances[c] = std::max(variances[c] / values - distance * distance, 0.0);
      }
      combine_channel_statistics(step_.spec, means, variances, in.means_of(group), in.inverse_stds_of(group));
    });
  }

  void add_to_running_sums(const Tiling& tiling, const Addresses& buffers, std::byte* workspace) const {
    const int64_t channels = step_.spec.shape.channels;
    auto* running_sums = buffers.of<float>(step_.running_sums);
    const auto* input_bias = buffers.of<const float>(step_.spec.input_bias);
    auto* running_counts = buffers.of<float>(step_.running_counts);
    for (int64_t group = 0; group < tiling.groups(); ++group) {
      const auto samples = static_cast<double>(tiling.samples_in(group));
      const double values = samples * static_cast<double>(step_.spec.shape.positions());
      if (values == 1) continue;
      const double* means = tiling.sums_of_group(workspace, group);
      const double* variances = means + channels;
      for (int64_t c = 0; c < channels; ++c) {
        running_sums[c] += static_cast<float>(samples * (means[c] + (input_bias ? input_bias[c] : 0)));
        running_sums[channels + c] += static_cast<float>(samples * variances[c] * values / (values - 1));
        running_counts[c] += static_cast<float>(samples);
        running_counts[channels + c] += static_cast<float>(samples);
      }
    }
  }

  NormActForward step_;
  int64_t micro_batch_;
  size_t workspace_bytes_;
  std::optional<MaxPool> pool_;
};

}  // namespace

OperatorPointer operator_for(const NormActForward& step, const OperatorOptions& options) {
  return make_typed<NormActForwardOperator>(options.precision, step, options);
}

}  // namespace hpctrain::models::cpu
