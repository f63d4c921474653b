#include <algorithm>
#include <cfloat>
#include <cmath>
#include <map>
#include <string_view>

#include "tests/models/operators/step_checks.hpp"

namespace hpctrain::models::test {
namespace {

/// A formula's Arguments, in float64.
struct Exact {
  double x, other, constant;
};

/// Each formula as PyTorch defines it. A new one needs only a row: its derivatives are held to central differences.
const std::map<std::string_view, double (*)(Exact)> definitions = {
    {"abs", [](Exact in) { return std::abs(in.x); }},
    {"add", [](Exact in) { return in.x + in.other; }},
    {"copy", [](Exact in) { return in.x; }},
    {"cos", [](Exact in) { return std::cos(in.x); }},
    {"detach", [](Exact in) { return in.x; }},
    {"div", [](Exact in) { return in.x / in.other; }},
    {"elu", [](Exact in) { return in.x > 0 ? in.x : in.constant * std::expm1(in.x); }},
    {"equal", [](Exact in) { return in.x == in.other ? 1.0 : 0.0; }},
    {"erf", [](Exact in) { return std::erf(in.x); }},
    {"exp", [](Exact in) { return std::exp(in.x) > FLT_MAX ? INFINITY : std::exp(in.x); }},
    {"floor", [](Exact in) { return std::floor(in.x); }},
    {"gelu", [](Exact in) { return in.x * std::erfc(-in.x / std::sqrt(2)) / 2; }},
    {"gelu_tanh",
     [](Exact in) { return in.x / 2 * (1 + std::tanh(std::sqrt(2 / M_PI) * (in.x + 0.044715 * std::pow(in.x, 3)))); }},
    {"greater", [](Exact in) { return in.x > in.other ? 1.0 : 0.0; }},
    {"hardsigmoid", [](Exact in) { return std::clamp(in.x / 6 + 0.5, 0.0, 1.0); }},
    {"hardswish", [](Exact in) { return in.x * std::clamp(in.x / 6 + 0.5, 0.0, 1.0); }},
    {"keep", [](Exact in) { return in.other != 0 ? in.x * in.other : 0; }},
    {"leaky_relu", [](Exact in) { return in.x > 0 ? in.x : in.constant * in.x; }},
    {"log", [](Exact in) { return std::log(in.x); }},
    {"log1p", [](Exact in) { return std::log1p(in.x < ops::Log1p::least ? ops::Log1p::least : in.x); }},
    {"masked", [](Exact in) { return std::isnan(in.other) ? in.x : 0; }},
    {"maximum", [](Exact in) { return std::max(in.x, in.other); }},
    {"minimum", [](Exact in) { return std::min(in.x, in.other); }},
    {"mul", [](Exact in) { return in.x * in.other; }},
    {"pow", [](Exact in) { return std::pow(in.x, in.other); }},
    {"prelu", [](Exact in) { return in.x > 0 ? in.x : in.other * in.x; }},
    {"relu", [](Exact in) { return std::max(in.x, 0.0); }},
    {"relu6", [](Exact in) { return std::clamp(in.x, 0.0, 6.0); }},
    {"rsqrt", [](Exact in) { return 1 / std::sqrt(in.x + in.constant); }},
    {"scale", [](Exact in) { return in.x * in.constant; }},
    {"sigmoid", [](Exact in) { return 1 / (1 + std::exp(-in.x)); }},
    {"silu", [](Exact in) { return in.x / (1 + std::exp(-in.x)); }},
    {"sin", [](Exact in) { return std::sin(in.x); }},
    {"softplus", [](Exact in) { return std::log1p(std::exp(in.x)); }},
    {"sqrt", [](Exact in) { return std::sqrt(in.x); }},
    {"sub", [](Exact in) { return in.x - in.other; }},
    {"tanh", [](Exact in) { return std::tanh(in.x); }},
    {"zero", [](Exact) { return 0.0; }},
};

class EveryFormula : public StepChecks {
 protected:
  using Result = Elementwise::Result;
  static constexpr float constant = 0.375F;

  template <typename Formula>
  void check() {
    SCOPED_TRACE(Formula::name);
    ASSERT_TRUE(definitions.contains(Formula::name)) << "Add a row to `definitions` in " << __FILE__;
    // These keep off the multiples of an eighth, where a formula may have a corner or a pole.
    Values x = {-0x1p-10, 0x1p-10, -200.0, 200.0};
    for (double value = -7.9375; value < 8; value += 0.125) x.push_back(value);
    if (ops::has_derivative<Formula>) check(Formula::name, Result::x_gradient, x);
    if (ops::has_other_derivative<Formula>) check(Formula::name, Result::other_gradient, x);
    x.insert(x.end(), {0, NAN, INFINITY, -INFINITY});
    check(Formula::name, Result::value, x);
  }

  void check(std::string_view name, Result result, const Values& x) {
    const Values other = activations(std::ssize(x)), dy = result == Result::value ? Values{} : activations(x.size());
    const auto definition = definitions.at(name);
    Values expected, sizes;
    for (size_t i = 0; i < x.size(); ++i) {
      const double step = 1e-6, dx = result == Result::x_gradient ? step : 0, dother = step - dx;
      const double rise =
          definition({x[i] + dx, other[i] + dother, constant}) - definition({x[i] - dx, other[i] - dother, constant});
      expected.push_back(dy.empty() ? definition({x[i], other[i], constant}) : dy[i] * rise / (2 * step));
      sizes.push_back(std::abs(expected[i]) + (dy.empty() ? 1e-6 : 0.1 * std::abs(dy[i])));
    }
    const Elementwise::Array array{{}, {Element::activation, {{std::ssize(x)}}, {0}}};
    const Elementwise step{name, result, constant, array, array, dy.empty() ? Elementwise::Array{} : array, array};
    const char* what = result == Result::value        ? "value"
                       : result == Result::x_gradient ? "derivative"
                                                      : "other_derivative";
    EXPECT_TRUE(is_close(run_elementwise(step, 1, x, other, dy), expected, sizes, rounding())) << what;
  }
};

TEST_P(EveryFormula, MatchesItsDefinitionAndItsCentralDifferences) {
  std::apply([&](auto... formula) { (check<decltype(formula)>(), ...); }, ops::Formulas{});
}

INSTANTIATE_TEST_SUITE_P(, EveryFormula, testing::Values(Precision::fp32, Precision::bf16), PrecisionTest::name_of);

}  // namespace
}  // namespace hpctrain::models::test
