#include "models/cpu/affine.hpp"
#include "models/cpu/operators.hpp"
#include "models/formulas/activation.hpp"

// With g the gradient of the activation's input, one pass over the tensor sums g and writes it where it is wanted.
// Batch norm also sums g * (x - mean), and takes a second pass for dx, which depends on both sums.

namespace hpctrain::cpu {
namespace {

/// One run of a PointwiseBackward.
template <typename T, Activation activation>
class PointwiseGradients {
 public:
  PointwiseGradients(const PointwiseBackward& step, const Tiling& tiling, const Addresses& buffers,
                     std::byte* workspace)
      : in_(step.formula, buffers),
        tiling_(tiling),
        workspace_(workspace),
        channels_(step.formula.shape.channels),
        normalises_(step.formula.affine == Affine::batch_norm),
        has_parameters_(step.formula.affine != Affine::none),
        dy_(buffers.of<const T>(step.dy)),
        dx_(buffers.of<T>(step.dx)),
        dresidual_(buffers.of<T>(step.dresidual)),
        dweight_(buffers.of<float>(step.dweight)),
        dbias_(buffers.of<float>(step.dbias)) {}

  void run() const {
    tiling_.for_each_tile([this](const Tile& tile) { sum_and_pass_on(tile); });
    if (has_parameters_) add_parameter_gradients();
    if (normalises_ && dx_) tiling_.for_each_tile([this](const Tile& tile) { pass_through_norm(tile); });
  }

 private:
  static constexpr bool activates = activation != Activation::none;

  /// Calls `use(column, g)` along a row.
  template <typename Use>
  void for_each_gradient(const AffineColumns& affine, int64_t at, int64_t width, const Use& use) const {
    const T* dy = dy_ + at;
    if constexpr (activates) {
      for_each_activation_input(in_, affine, at, width, [&](int64_t i, float z) {
        use(i, activation_gradient<activation>(z, static_cast<float>(dy[i])));
      });
    } else {
      HPCTRAIN_INDEPENDENT
      for (int64_t i = 0; i < width; ++i) use(i, static_cast<float>(dy[i]));
    }
  }

  void sum_and_pass_on(const Tile& tile) const {
    const AffineColumns affine(in_, tile, activates);
    Columns<float> sums, products, gradients;
    std::fill_n(sums.data(), tile.width, 0.0F);
    std::fill_n(products.data(), tile.width, 0.0F);
    for (int64_t row = 0; row < tile.rows; ++row) {
      const int64_t at = tile.offset + row * tile.pitch;
      if (normalises_) {
        for_each_gradient(affine, at, tile.width, [&, x = in_.x + at](int64_t i, float g) {
          products[i] += g * (static_cast<float>(x[i]) - affine.mean[i]);
          sums[i] += g;
          gradients[i] = g;
        });
      } else {
        for_each_gradient(affine, at, tile.width, [&](int64_t i, float g) {
          sums[i] += g;
          gradients[i] = g;
        });
        if (dx_) convert(gradients.data(), dx_ + at, tile.width);
      }
      if (dresidual_) convert(gradients.data(), dresidual_ + at, tile.width);
    }
    if (!has_parameters_) return;
    double* band_sums = tiling_.sums_of_band(workspace_, tile.band);
    tile.fold(sums, band_sums);
    tile.fold(products, band_sums + channels_);
  }

  void add_parameter_gradients() const {
    for (int64_t group = 0; group < tiling_.groups(); ++group) {
      tiling_.add_up_bands(workspace_, group);
      const double* sums = tiling_.sums_of_group(workspace_, group);
      for (int64_t c = 0; c < channels_; ++c) dbias_[c] += static_cast<float>(sums[c]);
      if (!normalises_) continue;
      const float* inverse_stds = in_.inverse_stds_of(group);
      for (int64_t c = 0; c < channels_; ++c) dweight_[c] += static_cast<float>(sums[channels_ + c] * inverse_stds[c]);
    }
  }

  /// dx = scale * (g - level - slope * (x - mean)): what is left of g beside its best fit to x.
  void pass_through_norm(const Tile& tile) const {
    const AffineColumns affine(in_, tile, activates);
    const double* sums = tiling_.sums_of_group(workspace_, tile.group) + tile.first_channel;
    const float* inverse_stds = in_.inverse_stds_of(tile.group) + tile.first_channel;
    const double share = 1 / static_cast<double>(tiling_.samples_in(tile.group) * in_.formula.shape.positions());
    Columns<float> level, slope;
    for (int64_t c = 0; c < tile.channels; ++c) {
      level[c] = static_cast<float>(sums[c] * share);
      slope[c] = static_cast<float>(sums[channels_ + c] * share * inverse_stds[c] * inverse_stds[c]);
    }
    tile.repeat(level);
    tile.repeat(slope);
    for (int64_t row = 0; row < tile.rows; ++row) {
      const int64_t at = tile.offset + row * tile.pitch;
      for_each_gradient(affine, at, tile.width, [&, x = in_.x + at, dx = dx_ + at](int64_t i, float g) {
        dx[i] = T(affine.scale[i] * (g - level[i] - slope[i] * (static_cast<float>(x[i]) - affine.mean[i])));
      });
    }
  }

  PointwiseInputs<T> in_;
  const Tiling& tiling_;
  std::byte* workspace_;
  int64_t channels_;
  bool normalises_, has_parameters_;
  const T* dy_;
  T *dx_, *dresidual_;
  float *dweight_, *dbias_;
};

template <typename T>
class PointwiseDifferentiator final : public Operator {
 public:
  PointwiseDifferentiator(const PointwiseBackward& step, const OperatorOptions& options)
      : step_(step),
        micro_batch_(options.micro_batch),
        workspace_bytes_(step.formula.affine == Affine::none ? 0 : largest_sums_bytes(step.formula, options)) {}

  size_t workspace_bytes() const override { return workspace_bytes_; }

  void run(const Pass& pass, const Addresses& buffers, std::byte* workspace) override {
    const Tiling tiling(step_.formula, micro_batch_, pass.samples);
    visit_activation(step_.formula.activation, [&](auto activation) {
      PointwiseGradients<T, decltype(activation)::value>(step_, tiling, buffers, workspace).run();
    });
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
