#include "models/backends/cpu/ops/affine.hpp"
#include "models/backends/cpu/ops/max_pool.hpp"
#include "models/backends/cpu/ops/operators.hpp"
#include "models/backends/cpu/ops/pointwise_smooth.hpp"
#include "models/ops/pointwise.hpp"

// Let g be the gradient of the activation's input. The first pass over the tensor writes g and reduces sum(g) for
// dbias, and for a norm also sum(g * (x - mean)) for dweight. If the norm's statistics come from x, dx depends on both
// sums and takes a second pass; see `norm_dx`. With a pool the first pass reads only the pooled values, and the pool's
// backward kernel is the second.

namespace hpctrain::models::cpu {
namespace {

/// What a pass over a PointwiseBackward with no pool reads.
template <typename T>
struct GradientInputs : PointwiseInputs<T> {
  GradientInputs(const PointwiseBackward& step, const Addresses& buffers)
      : PointwiseInputs<T>(step.formula, buffers),
        dy(buffers.of<const T>(step.dy)),
        more_dy(buffers.of<const T>(step.more_dy)) {}

  /// Calls `use(element, x - mean, g)` for each row.
  template <int lanes, typename Use>
  void for_each_gradient(const StripFormula<T, lanes>& on_strip, const Use& use) const {
    const Strip<lanes>& strip = on_strip.strip;
    const auto whole_dy = [&strip, first = dy, second = more_dy](int64_t at) {
      const Floats<lanes> gradient = strip.load(first + at);
      return second ? Lanes<lanes>::template rounded<T>(gradient + strip.load(second + at)) : gradient;
    };
    if (const Activation activation = this->formula.activation; is_smooth(activation)) {
      alignas(64) typename Strip<lanes>::Rows derivatives;
      on_strip.write_activation_inputs(derivatives);
      differentiate_smoothly(activation, derivatives.data(), strip.rows * lanes);
      strip.for_each_row(
          [&](int64_t row, int64_t at) { use(at, on_strip.centred(at), whole_dy(at) * strip.get(derivatives, row)); });
    } else {
      strip.for_each_row([&](int64_t /*row*/, int64_t at) {
        const Floats<lanes> centred = on_strip.centred(at);
        use(at, centred, on_strip.times_slope(on_strip.activation_input(at, centred), whole_dy(at)));
      });
    }
  }

  const T *dy, *more_dy;
};

/// Writes g to `plain`, g * scale to `scaled`, and the two sums to `band_sums`. Each may be null.
template <typename T, int lanes>
void activation_backward(const GradientInputs<T>& in, const Tile& tile, Lanes<lanes> all, T* plain, T* scaled,
                         double* band_sums) {
  const AffineColumns columns(in, tile);
  Columns<float> sums, products;
  tile.clear(sums);
  tile.clear(products);
  tile.for_each_strip(all, [&](const Strip<lanes>& strip) {
    const StripFormula<T, lanes> formula(in, columns, strip);
    Floats<lanes> sum{}, product{};
    in.for_each_gradient(formula, [&](int64_t at, const Floats<lanes>& centred, const Floats<lanes>& g) {
      sum += g;
      product += g * centred;
      if (plain) strip.store(plain + at, g);
      if (scaled) strip.store(scaled + at, formula.scale * g);
    });
    strip.add_to(sums, sum);
    strip.add_to(products, product);
  });
  if (!band_sums) return;
  tile.fold(sums, band_sums);
  tile.fold(products, band_sums + in.formula.shape.channels);
}

template <typename T, int lanes>
void norm_backward(const GradientInputs<T>& in, const Tile& tile, Lanes<lanes> all, const float* dx_coefficients,
                   T* dx) {
  const AffineColumns columns(in, tile);
  const int64_t channels = in.formula.shape.channels;
  const float* first = dx_coefficients + tile.group * 2 * channels + tile.first_channel;
  Columns<float> offsets, slopes;
  std::copy_n(first, tile.channels, offsets.data());
  std::copy_n(first + channels, tile.channels, slopes.data());
  tile.repeat(offsets);
  tile.repeat(slopes);
  tile.for_each_strip(all, [&](const Strip<lanes>& strip) {
    const StripFormula<T, lanes> formula(in, columns, strip);
    const Floats<lanes> offset = strip.of(offsets);
    const Floats<lanes> slope = strip.of(slopes);
    in.for_each_gradient(formula, [&](int64_t at, const Floats<lanes>& centred, const Floats<lanes>& g) {
      strip.store(dx + at, norm_dx(formula.scale * g, centred, offset, slope));
    });
  });
}

/// The workspace holds the partial sums, the coefficients of `norm_dx`, and the gradient that goes back through a pool.
template <typename T>
class PointwiseBackwardOperator final : public Operator {
 public:
  PointwiseBackwardOperator(const PointwiseBackward& step, const OperatorOptions& options)
      : step_(without_unread_inputs(step)),
        first_pass_(step_),
        second_pass_(second_pass_of(step_)),
        micro_batch_(options.micro_batch),
        channels_(step.formula.shape.channels) {
    const Pointwise& summed = first_pass_.formula = after_pool(step_.formula);
    const int64_t samples = largest_pass(options);
    if (takes_sums(step)) sums_bytes_ = aligned_size(largest_sums_bytes(summed, options));
    if (corrects_dx(step)) {
      const int64_t groups = ceil_div(samples, samples_in_group(summed, micro_batch_, samples));
      coefficients_bytes_ = aligned_size(groups * 2 * channels_ * sizeof(float));
    }
    if (step.formula.pool && step.dx) {
      pool_.emplace(*step.formula.pool, options.precision);
      pooled_bytes_ = samples * summed.shape.elements() * sizeof(T);
    }
  }

  size_t workspace_bytes() const override { return sums_bytes_ + coefficients_bytes_ + pooled_bytes_; }

  void run(const Pass& pass, const Addresses& buffers, std::byte* workspace) override {
    const GradientInputs<T> in(first_pass_, buffers);
    const Tiling tiling(first_pass_.formula, micro_batch_, pass.samples);
    auto* dx_coefficients = reinterpret_cast<float*>(workspace + sums_bytes_);
    auto* pooled = reinterpret_cast<T*>(workspace + sums_bytes_ + coefficients_bytes_);
    T* dx = buffers.of<T>(step_.dx);
    const bool needs_second_pass = corrects_dx(step_);
    T* plain = needs_second_pass && pool_ ? pooled : buffers.of<T>(step_.dresidual);
    T* scaled = needs_second_pass ? nullptr : pool_ ? pooled : dx;
    tiling.for_each_tile([&](const Tile& tile, auto all) {
      activation_backward(in, tile, all, plain, scaled,
                          sums_bytes_ ? tiling.sums_of_band(workspace, tile.band) : nullptr);
    });
    if (takes_sums(step_)) add_affine_gradients(in, tiling, buffers, workspace);
    if (needs_second_pass)
      tiling.for_each_group(
          [&](int64_t group) { write_dx_coefficients(in, tiling, workspace, group, dx_coefficients); });

    if (pool_) {
      const NormBackward norm_terms{buffers.of<T>(step_.formula.x), in.weight, in.statistics, dx_coefficients,
                                    tiling.samples_in(0)};
      pool_->backward(pass.samples, pooled, buffers.of<PoolChoice>(step_.formula.choices),
                      needs_second_pass ? norm_terms : NormBackward{}, dx);
    } else if (needs_second_pass) {
      const GradientInputs<T> again(second_pass_, buffers);
      tiling.for_each_tile([&](const Tile& tile, auto all) { norm_backward(again, tile, all, dx_coefficients, dx); });
    }
  }

 private:
  void add_affine_gradients(const PointwiseInputs<T>& in, const Tiling& tiling, const Addresses& buffers,
                            std::byte* workspace) const {
    auto* dweight = buffers.of<float>(step_.dweight);
    auto* dbias = buffers.of<float>(step_.dbias);
    tiling.for_each_group([&](int64_t group) { tiling.add_up_bands(workspace, group); });
    for (int64_t group = 0; group < tiling.groups(); ++group) {
      const double* sums = tiling.sums_of_group(workspace, group);
      for (int64_t c = 0; dbias && c < channels_; ++c) dbias[c] += static_cast<float>(sums[c]);
      for (int64_t c = 0; dweight && c < channels_; ++c) {
        dweight[c] += static_cast<float>(sums[channels_ + c] * in.inverse_std(group, c));
      }
    }
  }

  /// Writes the `offset` and `slope` of `norm_dx` for each set of channels that share their statistics.
  void write_dx_coefficients(const PointwiseInputs<T>& in, const Tiling& tiling, std::byte* workspace, int64_t group,
                             float* dx_coefficients) const {
    const double* sums = tiling.sums_of_group(workspace, group);
    const double* products = sums + channels_;
    const float* inverse_stds = in.inverse_stds_of(group);
    const int64_t group_channels = channels_in_norm_group(step_.formula);
    const double inverse_count =
        1 / static_cast<double>(tiling.samples_in(group) * step_.formula.shape.positions() * group_channels);
    float* offsets = dx_coefficients + group * 2 * channels_;
    for (int64_t first = 0; first < channels_; first += group_channels) {
      double sum = 0;
      double product = 0;
      for (int64_t c = first; c < first + group_channels; ++c) {
        const float scale = in.weight[c] * inverse_stds[c];
        sum += scale * sums[c];
        product += scale * products[c];
      }
      const double slope = product * inverse_count * inverse_stds[first] * inverse_stds[first];
      std::fill_n(offsets + first, group_channels, static_cast<float>(sum * inverse_count));
      std::fill_n(offsets + channels_ + first, group_channels, static_cast<float>(slope));
    }
  }

  PointwiseBackward step_, first_pass_, second_pass_;
  int64_t micro_batch_, channels_;
  size_t sums_bytes_ = 0, coefficients_bytes_ = 0, pooled_bytes_ = 0;
  std::optional<MaxPool> pool_;
};

}  // namespace

OperatorPointer operator_for(const PointwiseBackward& step, const OperatorOptions& options) {
  return make_typed<PointwiseBackwardOperator>(options.precision, step, options);
}

}  // namespace hpctrain::models::cpu
