#include "models/cpu/affine.hpp"
#include "models/cpu/operators.hpp"
#include "models/cpu/pointwise_smooth.hpp"

// With g the gradient of the activation's input, one pass over the tensor sums g and writes it where it is wanted.
// A norm also sums g * (x - mean). If its statistics are those of x, dx depends on both sums, and takes a second pass.

namespace hpctrain::cpu {
namespace {

/// One run of a PointwiseBackward.
template <typename T>
class PointwiseGradients {
 public:
  PointwiseGradients(const PointwiseBackward& step, const Tiling& tiling, const Addresses& buffers,
                     std::byte* workspace)
      : in_(step.formula, buffers),
        tiling_(tiling),
        workspace_(workspace),
        channels_(step.formula.shape.channels),
        corrects_(corrects_dx(step)),
        takes_sums_(takes_sums(step)),
        dy_(buffers.of<const T>(step.dy)),
        dx_(buffers.of<T>(step.dx)),
        dresidual_(buffers.of<T>(step.dresidual)),
        dweight_(buffers.of<float>(step.dweight)),
        dbias_(buffers.of<float>(step.dbias)) {}

  template <Activation activation>
  void run() const {
    tiling_.for_each_tile([this](const Tile& tile) { sum_and_pass_on<activation>(tile); });
    if (takes_sums_) conclude_sums();
    if (corrects_) tiling_.for_each_tile([this](const Tile& tile) { pass_through_norm<activation>(tile); });
  }

 private:
  /// Calls `use(column, g)` along a row.
  template <Activation activation, typename Use>
  void for_each_gradient(const AffineColumns& affine, int64_t at, int64_t width, const Use& use) const {
    const T* dy = dy_ + at;
    const float factor = factor_of(in_.formula);
    if constexpr (is_linear(activation)) {
      HPCTRAIN_INDEPENDENT
      for (int64_t i = 0; i < width; ++i) use(i, static_cast<float>(dy[i]) * factor);
    } else if constexpr (is_smooth(activation)) {
      Columns<float> derivatives;
      for_each_activation_input(in_, affine, at, width, [&](int64_t i, float z) { derivatives[i] = z; });
      differentiate_smoothly(in_.formula.activation, derivatives.data(), width);
      HPCTRAIN_INDEPENDENT
      for (int64_t i = 0; i < width; ++i) use(i, static_cast<float>(dy[i]) * derivatives[i]);
    } else {
      for_each_activation_input(in_, affine, at, width, [&](int64_t i, float z) {
        use(i, activation_gradient<activation>(z, static_cast<float>(dy[i]), factor));
      });
    }
  }

  template <Activation activation>
  void sum_and_pass_on(const Tile& tile) const {
    const AffineColumns affine(in_, tile);
    Columns<float> sums, products, gradients;
    std::fill_n(sums.data(), tile.width, 0.0F);
    std::fill_n(products.data(), tile.width, 0.0F);
    for (int64_t row = 0; row < tile.rows; ++row) {
      const int64_t at = tile.offset + row * tile.pitch;
      if (corrects_ || dweight_) {
        for_each_gradient<activation>(affine, at, tile.width, [&, x = in_.x + at](int64_t i, float g) {
          products[i] += g * (static_cast<float>(x[i]) - affine.mean[i]);
          sums[i] += g;
          gradients[i] = g;
        });
      } else {
        for_each_gradient<activation>(affine, at, tile.width, [&](int64_t i, float g) {
          sums[i] += g;
          gradients[i] = g;
        });
      }
      if (dresidual_) convert(gradients.data(), dresidual_ + at, tile.width);
      if (!dx_ || corrects_) continue;
      T* dx = dx_ + at;
      HPCTRAIN_INDEPENDENT
      for (int64_t i = 0; i < tile.width; ++i) dx[i] = T(affine.scale[i] * gradients[i]);
    }
    if (!takes_sums_) return;
    double* band_sums = tiling_.sums_of_band(workspace_, tile.band);
    tile.fold(sums, band_sums);
    tile.fold(products, band_sums + channels_);
  }

  void conclude_sums() const {
    tiling_.for_each_group([this](int64_t group) { tiling_.add_up_bands(workspace_, group); });
    for (int64_t group = 0; group < tiling_.groups(); ++group) {
      const double* sums = tiling_.sums_of_group(workspace_, group);
      for (int64_t c = 0; dbias_ && c < channels_; ++c) dbias_[c] += static_cast<float>(sums[c]);
      for (int64_t c = 0; dweight_ && c < channels_; ++c) {
        dweight_[c] += static_cast<float>(sums[channels_ + c] * in_.inverse_std(group, c));
      }
    }
    if (corrects_) tiling_.for_each_group([this](int64_t group) { fit_gradients(group); });
  }

  /// Replaces a group's sums with the offsets and slopes of each span's best fit of scale * g to x - mean.
  void fit_gradients(int64_t group) const {
    double* sums = tiling_.sums_of_group(workspace_, group);
    double* products = sums + channels_;
    const float* inverse_stds = in_.inverse_stds_of(group);
    const int64_t span = channels_in_span(in_.formula);
    const double share = 1 / static_cast<double>(tiling_.samples_in(group) * in_.formula.shape.positions() * span);
    for (int64_t first = 0; first < channels_; first += span) {
      double sum = 0;
      double product = 0;
      for (int64_t c = first; c < first + span; ++c) {
        const float scale = in_.weight[c] * inverse_stds[c];
        sum += scale * sums[c];
        product += scale * products[c];
      }
      std::fill_n(sums + first, span, sum * share);
      std::fill_n(products + first, span, product * share * inverse_stds[first] * inverse_stds[first]);
    }
  }

  template <Activation activation>
  void pass_through_norm(const Tile& tile) const {
    const AffineColumns affine(in_, tile);
    const double* fit = tiling_.sums_of_group(workspace_, tile.group) + tile.first_channel;
    Columns<float> offset, slope;
    convert(fit, offset.data(), tile.channels);
    convert(fit + channels_, slope.data(), tile.channels);
    tile.repeat(offset);
    tile.repeat(slope);
    for (int64_t row = 0; row < tile.rows; ++row) {
      const int64_t at = tile.offset + row * tile.pitch;
      for_each_gradient<activation>(affine, at, tile.width, [&, x = in_.x + at, dx = dx_ + at](int64_t i, float g) {
        dx[i] = T(beside_fit(affine.scale[i] * g, static_cast<float>(x[i]) - affine.mean[i], offset[i], slope[i]));
      });
    }
  }

  PointwiseInputs<T> in_;
  const Tiling& tiling_;
  std::byte* workspace_;
  int64_t channels_;
  bool corrects_, takes_sums_;
  const T* dy_;
  T *dx_, *dresidual_;
  float *dweight_, *dbias_;
};

template <typename T>
class PointwiseDifferentiator final : public Operator {
 public:
  PointwiseDifferentiator(const PointwiseBackward& step, const OperatorOptions& options)
      : step_(without_unread_inputs(step)),
        micro_batch_(options.micro_batch),
        workspace_bytes_(takes_sums(step) ? largest_sums_bytes(step.formula, options) : 0) {}

  size_t workspace_bytes() const override { return workspace_bytes_; }

  void run(const Pass& pass, const Addresses& buffers, std::byte* workspace) override {
    const Tiling tiling(step_.formula, micro_batch_, pass.samples);
    const PointwiseGradients<T> gradients(step_, tiling, buffers, workspace);
    visit_activation_loops(step_.formula.activation,
                           [&](auto activation) { gradients.template run<decltype(activation)::value>(); });
  }

 private:
  PointwiseBackward step_;
  int64_t micro_batch_;
  size_t workspace_bytes_;
};

}  // namespace

OperatorPointer operator_for(const PointwiseBackward& step, const OperatorOptions& options) {
  return make_typed<PointwiseDifferentiator>(options.precision, step, options);
}

}  // namespace hpctrain::cpu
