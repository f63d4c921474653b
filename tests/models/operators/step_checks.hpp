#pragma once

#include "tests/models/operators/bench.hpp"

namespace hpctrain::models::test {

/// Runs a step of the general ops on given or drawn values, and holds its results to plain float64.
class StepChecks : public PrecisionTest {
 protected:
  virtual std::unique_ptr<Operator> make(const Step& step, const OperatorOptions& options) {
    return device().make_operator(step, options);
  }

  /// What the step writes. Its arrays have types but no buffers yet, and an input that has no values is left out.
  Values run_elementwise(Elementwise step, int64_t samples, const Values& x, const Values& other, const Values& dy);
  /// PReLU's value, which reads x and `other`, and its gradient by the slope, which reads x and dy.
  void check_broadcast(const Type& x, const Type& other, const Type& dy, const Type& y, int64_t samples);
  void check_sum(Sum step, int64_t samples, double mean = 0);
  /// These check both directions. `x` is [samples][rows][columns].
  void check_softmax(int64_t samples, int64_t columns, const Values& x);
  struct Gradients {
    bool dx = true, dweight = true, dbias = true;
  };
  void check_layer_norm(int64_t samples, int64_t columns, const Values& x, const Gradients& wanted);

  Values activations(int64_t count, double mean = 0, double deviation = 1) {
    return exact(draw_.normal(count, mean, deviation));
  }
  static double rounding_to(Element element) { return element == Element::activation ? rounding() : 0x1p-24; }

  Draw draw_{static_cast<uint64_t>(GetParam())};

 private:
  void run(Bench& bench, const Step& step, int64_t samples, std::initializer_list<Buffer> written);
};

}  // namespace hpctrain::models::test
