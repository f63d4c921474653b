#include "models/backends/common/shared_norm.hpp"
#include "models/backends/cpu/ops/affine.hpp"
#include "models/backends/cpu/ops/max_pool.hpp"
#include "models/backends/cpu/ops/norm_act_smooth.hpp"
#include "models/backends/cpu/ops/operators.hpp"
#include "models/ops/norm_act.hpp"

// Let g be the gradient of the activation's input. The first pass over the tensor writes g and reduces sum(g) for
// dbias, and for a norm also sum(g * (x - mean)) for dweight. If the norm's statistics come from x, dx depends on both
// sums and takes a second pass; see `norm_dx`. With a pool the first pass reads only the pooled values, and the pool's
// backward kernel is the second.

namespace hpctrain::models::cpu {
namespace {

/// What a pass over a NormActBackward with no pool reads.
template <typename T>
struct GradientInputs : NormActInputs<T> {
  GradientInputs(const NormActBackward& step, const Addresses& buffers)
      : NormActInputs<T>(step.spec, buffers),
        dy(buffers.of<const T>(step.dy)),
        more_dy(buffers.of<const T>(step.more_dy)) {}

  /// Calls `use(element, x - mean, g)` for each row.
  template <int lanes, typename Use>
  void for_each_gradient(const StripNormAct<T, lanes>& on_strip, const Use& use) const {
    const Strip<lanes>& strip = on_strip.strip;
    const auto whole_dy = [&strip, first = dy, second = more_dy](int64_t at) {
      const Floats<lanes> gradient = strip.load(first + at);
      return second ? Lanes<lanes>::template rounded<T>(gradient + strip.load(second + at)) : gradient;
    };
    if (const Activation activation = this->spec.activation; is_smooth(activation)) {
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
    const StripNormAct<T, lanes> spec(in, columns, strip);
    Floats<lanes> sum{}, product{};
    in.for_each_gradient(spec, [&](int64_t at, const Floats<lanes>& centred, const Floats<lanes>& g) {
      sum += g;
      product += g * centred;
      if (plain) strip.store(plain + at, g);
      if (scaled) strip.store(scaled + at, spec.scale * g);
    });
    strip.add_to(sums, sum);
    strip.add_to(products, product);
  });
  if (!band_sums) return;
  tile.fold(sums, band_sums);
  tile.fold(products, band_sums + in.spec.shape.channels);
}

template <typename T, int lanes>
void norm_backward(const GradientInputs<T>& in, const Tile& tile, Lanes<lanes> all, const float* dx_coefficients,
                   T* dx) {
  const AffineColumns columns(in, tile);
  const int64_t channels = in.spec.shape.channels;
  const float* first = dx_coefficients + tile.group * 2 * channels + tile.first_channel;
  Columns<float> offsets, slopes;
  std::copy_n(first, tile.channels, offsets.data());
  std::copy_n(first + channels, tile.channels, slopes.data());
  tile.repeat(offsets);
  tile.repeat(slopes);
  tile.for_each_strip(all, [&](const Strip<lanes>& strip) {
    const StripNormAct<T, lanes> spec(in, columns, strip);
    const Floats<lanes> offset = strip.of(offsets);
    const Floats<lanes> slope = strip.of(slopes);
    in.for_each_gradient(spec, [&](int64_t at, const Floats<lanes>& centred, const Floats<lanes>& g) {
      strip.store(dx + at, norm_dx(spec.scale * g, centred, offset, slope));
    });
  });
}

/// The workspace holds the partial sums, the coefficients of `norm_dx`, and the gradient that goes back through a pool.
template <typename T>
class NormActBackwardOperator final : public Operator {
 public:
  NormActBackwardOperator(const NormActBackward& step, const OperatorOptions& options)
      : step_(without_unread_inputs(step)),
        first_pass_(step_),
        second_pass_(second_pass_of(step_)),
        micro_batch_(options.micro_batch),
        channels_(step.spec.shape.channels) {
    const NormAct& summed = first_pass_.spec = after_pool(step_.spec);
    const int64_t samples = largest_pass(options);
    if (takes_sums(step)) sums_bytes_ = aligned_size(largest_sums_bytes(summed, options));
    if (corrects_dx(step)) {
      const int64_t groups = ceil_div(samples, samples_in_group(summed, micro_batch_, samples));
      coefficients_bytes_ = aligned_size(groups * 2 * channels_ * sizeof(float));
    }
    if (step.spec.pool && step.dx) {
      pool_.emplace(*step.spec.pool, options.precision);
      pooled_bytes_ = samples * summed.shape.elements() * sizeof(T);
    }
  }

  size_t workspace_bytes() const override { return sums_bytes_ + coefficients_bytes_ + pooled_bytes_; }

  void run(const Pass& pass, const Addresses& buffers, std::byte* workspace) override {
    auto* dx_coefficients = reinterpret_cast<float*>(workspace + sums_bytes_);
    run_first_pass(pass, buffers, workspace, dx_coefficients, 0);
    run_second_pass(pass, buffers, workspace, dx_coefficients);
  }

  void start_shared(const Pass& pass, const Addresses& buffers, std::byte* workspace, const SharedSums& sums) override {
    run_first_pass(pass, buffers, workspace, shared_dx_coefficients(sums, channels_),
                   sums.share.samples - pass.samples);
  }

  void finish_shared(const Pass& pass, const Addresses& buffers, std::byte* workspace,
                     const SharedSums& sums) override {
    run_second_pass(pass, buffers, workspace, shared_dx_coefficients(sums, channels_));
  }

 private:
  T* pooled_in(std::byte* workspace) const {
    return reinterpret_cast<T*>(workspace + sums_bytes_ + coefficients_bytes_);
  }

  /// Other ranks have `samples_elsewhere` of the micro-batch.
  void run_first_pass(const Pass& pass, const Addresses& buffers, std::byte* workspace, float* dx_coefficients,
                      int64_t samples_elsewhere) const {
    const GradientInputs<T> in(first_pass_, buffers);
    const Tiling tiling(first_pass_.spec, micro_batch_, pass.samples);
    T* pooled = pooled_in(workspace);
    const bool needs_second_pass = corrects_dx(step_);
    T* plain = needs_second_pass && pool_ ? pooled : buffers.of<T>(step_.dresidual);
    T* scaled = needs_second_pass ? nullptr : pool_ ? pooled : buffers.of<T>(step_.dx);
    tiling.for_each_tile([&](const Tile& tile, auto all) {
      activation_backward(in, tile, all, plain, scaled,
                          sums_bytes_ ? tiling.sums_of_band(workspace, tile.band) : nullptr);
    });
    if (takes_sums(step_)) add_affine_gradients(in, tiling, buffers, workspace);
    if (!needs_second_pass) return;
    tiling.for_each_group([&](int64_t group) {
      write_dx_coefficients(in, tiling.sums_of_group(workspace, group), group,
                            tiling.samples_in(group) + samples_elsewhere, dx_coefficients);
    });
  }

  void run_second_pass(const Pass& pass, const Addresses& buffers, std::byte* workspace,
                       const float* dx_coefficients) const {
    const GradientInputs<T> in(second_pass_, buffers);
    const Tiling tiling(first_pass_.spec, micro_batch_, pass.samples);
    T* dx = buffers.of<T>(step_.dx);
    if (pool_) {
      const NormBackward norm_terms{buffers.of<T>(step_.spec.x), in.weight, in.statistics, dx_coefficients,
                                    tiling.samples_in(0)};
      pool_->backward(pass.samples, pooled_in(workspace), buffers.of<PoolChoice>(step_.spec.choices),
                      corrects_dx(step_) ? norm_terms : NormBackward{}, dx);
    } else if (corrects_dx(step_)) {
      tiling.for_each_tile([&](const Tile& tile, auto all) { norm_backward(in, tile, all, dx_coefficients, dx); });
    }
  }

  void add_affine_gradients(const NormActInputs<T>& in, const Tiling& tiling, const Addresses& buffers,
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
  void write_dx_coefficients(const NormActInputs<T>& in, const double* sums, int64_t group, int64_t samples,
                             float* dx_coefficients) const {
    const double* products = sums + channels_;
    const float* inverse_stds = in.inverse_stds_of(group);
    const int64_t group_channels = channels_in_norm_group(step_.spec);
    const double inverse_count = 1 / static_cast<double>(samples * step_.spec.shape.positions() * group_channels);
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

  NormActBackward step_, first_pass_, second_pass_;
  int64_t micro_batch_, channels_;
  size_t sums_bytes_ = 0, coefficients_bytes_ = 0, pooled_bytes_ = 0;
  std::optional<MaxPool> pool_;
};

}  // namespace

OperatorPointer operator_for(const NormActBackward& step, const OperatorOptions& options) {
  return make_typed<NormActBackwardOperator>(options.precision, step, options);
}

}  // namespace hpctrain::models::cpu
