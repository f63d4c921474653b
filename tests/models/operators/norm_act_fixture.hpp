#pragma once

#include <optional>
#include <vector>

#include "tests/models/operators/bench.hpp"
#include "tests/models/operators/norm_act_reference.hpp"

namespace hpctrain::models::test {

struct NormActCase {
  Shape shape;
  Affine affine = Affine::batch_norm;
  Activation activation = Activation::relu;
  bool residual = false;
  int64_t micro_batch = 2;
  std::vector<int64_t> pass_sizes{1, 2, 5};
  double mean = 0.5;  ///< of x, whose deviation is 1
  bool with_nan = false;
  bool with_dx = true;
  bool with_dresidual = true;
  bool frozen = false;
  float factor = 0.3F;
  int64_t groups = 1;
  bool with_more_dy = false;
  bool with_input_bias = false;
  std::optional<PoolGeometry> pool;

  bool has_bias() const { return affine != Affine::none; }
  bool has_weight() const { return has_statistics() || affine == Affine::running_norm; }
  bool has_statistics() const { return affine == Affine::batch_norm || affine == Affine::group_norm; }
};

NormAct formula_for(Bench& bench, const NormActCase& c);

class NormActSteps : public PrecisionTest {
 protected:
  /// Holds the case's forward and backward operators to the reference.
  void check(const NormActCase& c);

  Draw draw_{static_cast<uint64_t>(GetParam())};

 private:
  reference::NormActInputs draw_inputs(const NormActCase& c, int64_t samples);
  void check_forward(const NormActCase& c);
  Values draw_dy(const NormActCase& c, const reference::Sized& z);
  static void allow_for_pool(const NormActCase& c, const NormAct& spec, const reference::NormActInputs& in,
                             const Values& dy_sizes, reference::NormActGradients& expected);
  void check_backward(const NormActCase& c);
};

}  // namespace hpctrain::models::test
