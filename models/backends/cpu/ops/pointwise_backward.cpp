#include "models/backends/cpu/ops/affine.hpp"
#include "models/backends/cpu/ops/max_pool.hpp"
#include "models/backends/cpu/ops/operators.hpp"
#include "models/backends/cpu/ops/pointwise_smooth.hpp"
#include "models/ops/pointwise.hpp"

// With g the gradient of the activation's input, one pass over the tensor sums g and writes it where it is wanted.
// A norm also sums g * (x - mean). If its statistics are those of x, dx depends on both sums, and takes a second pass.
// After a pool the first pass sees only what was picked, and the second is the pool's.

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
void sum_and_pass_on(const GradientInputs<T>& in, const Tile& tile, Lanes<lanes> all, T* plain, T* scaled,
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
void pass_through_norm(const GradientInputs<T>& in, const Tile& tile, Lanes<lanes> all, const float* corrections,
                       T* dx) {
  const AffineColumns columns(in, tile);
  const int64_t channels = in.formula.shape.channels;
  const float* first = corrections + tile.group * 2 * channels + tile.first_channel;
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
      strip.store(dx + at, beside_fit(formula.scale * g, centred, offset, slope));
    });
  });
}

/// The workspace holds the sums, the corrections of dx, and the gradient that goes back through a pool.
template <typename T>
class PointwiseDifferentiator final : public Operator {
 public:
  PointwiseDifferentiator(const PointwiseBackward& step, const OperatorOptions& options)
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
      corrections_bytes_ = aligned_size(groups * 2 * channels_ * sizeof(float));
    }
    if (step.formula.pool && step.dx) {
      pool_.emplace(*step.formula.pool, options.precision);
      pooled_bytes_ = samples * summed.shape.elements() * sizeof(T);
    }
  }

  size_t workspace_bytes() const override { return sums_bytes_ + corrections_bytes_ + pooled_bytes_; }

  void run(const Pass& pass, const Addresses& buffers, std::byte* workspace) override {
    const GradientInputs<T> in(first_pass_, buffers);
    const Tiling tiling(first_pass_.formula, micro_batch_, pass.samples);
    auto* corrections = reinterpret_cast<float*>(workspace + sums_bytes_);
    auto* pooled = reinterpret_cast<T*>(workspace + sums_bytes_ + corrections_bytes_);
    T* dx = buffers.of<T>(step_.dx);
    const bool corrects = corrects_dx(step_);
    T* plain = corrects && pool_ ? pooled : buffers.of<T>(step_.dresidual);
    T* scaled = corrects ? nullptr : pool_ ? pooled : dx;
    tiling.for_each_tile([&](const Tile& tile, auto all) {
      sum_and_pass_on(in, tile, all, plain, scaled, sums_bytes_ ? tiling.sums_of_band(workspace, tile.band) : nullptr);
    });
    if (takes_sums(step_)) conclude_sums(in, tiling, buffers, workspace);
    if (corrects)
      tiling.for_each_group([&](int64_t group) { fit_gradients(in, tiling, workspace, group, corrections); });

    if (pool_) {
      const NormFit fit{buffers.of<T>(step_.formula.x), in.weight, in.statistics, corrections, tiling.samples_in(0)};
      pool_->backward(pass.samples, pooled, buffers.of<PoolChoice>(step_.formula.choices), corrects ? fit : NormFit{},
                      dx);
    } else if (corrects) {
      const GradientInputs<T> again(second_pass_, buffers);
      tiling.for_each_tile([&](const Tile& tile, auto all) { pass_through_norm(again, tile, all, corrections, dx); });
    }
  }

 private:
  void conclude_sums(const PointwiseInputs<T>& in, const Tiling& tiling, const Addresses& buffers,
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

  /// Writes the offsets and slopes of each span's best fit of scale * g to x - mean.
  void fit_gradients(const PointwiseInputs<T>& in, const Tiling& tiling, std::byte* workspace, int64_t group,
                     float* corrections) const {
    const double* sums = tiling.sums_of_group(workspace, group);
    const double* products = sums + channels_;
    const float* inverse_stds = in.inverse_stds_of(group);
    const int64_t span = channels_in_span(step_.formula);
    const double share = 1 / static_cast<double>(tiling.samples_in(group) * step_.formula.shape.positions() * span);
    float* offsets = corrections + group * 2 * channels_;
    for (int64_t first = 0; first < channels_; first += span) {
      double sum = 0;
      double product = 0;
      for (int64_t c = first; c < first + span; ++c) {
        const float scale = in.weight[c] * inverse_stds[c];
        sum += scale * sums[c];
        product += scale * products[c];
      }
      const double slope = product * share * inverse_stds[first] * inverse_stds[first];
      std::fill_n(offsets + first, span, static_cast<float>(sum * share));
      std::fill_n(offsets + channels_ + first, span, static_cast<float>(slope));
    }
  }

  PointwiseBackward step_, first_pass_, second_pass_;
  int64_t micro_batch_, channels_;
  size_t sums_bytes_ = 0, corrections_bytes_ = 0, pooled_bytes_ = 0;
  std::optional<MaxPool> pool_;
};

}  // namespace

OperatorPointer operator_for(const PointwiseBackward& step, const OperatorOptions& options) {
  return make_typed<PointwiseDifferentiator>(options.precision, step, options);
}

}  // namespace hpctrain::models::cpu
