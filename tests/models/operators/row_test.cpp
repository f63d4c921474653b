#include <cmath>

#include "tests/models/operators/step_checks.hpp"

namespace hpctrain::models::test {
namespace {

class RowSteps : public StepChecks {
 protected:
  /// On both sides of each width at which a back end changes its ways.
  static constexpr int64_t widths[] = {1, 2, 3, 8, 16, 17, 48, 49, 64, 100, 131, 520, 1031, 4104};

  static int64_t rows_for(int64_t columns) { return columns < 100 ? 13 : 1; }

  /// Rows that hold a NaN, an infinity and a minus infinity, between rows that they must leave alone.
  Values spoilt_rows(int64_t columns) {
    Values x = activations(7 * columns);
    x[2 * columns - 1] = NAN;
    x[3 * columns] = INFINITY;
    x[5 * columns + columns / 2] = -INFINITY;
    return x;
  }
};

TEST_P(RowSteps, SoftmaxOfAnyWidth) {
  for (const int64_t columns : widths) check_softmax(3, columns, activations(3 * rows_for(columns) * columns, 0, 3));
  check_softmax(2, 20, activations(2 * 901 * 20));
}

TEST_P(RowSteps, SoftmaxOfLargeAndInfiniteLogits) {
  for (const int64_t columns : {1, 3, 70, 520}) {
    for (const double mean : {-1e4, 1e4}) check_softmax(1, columns, activations(2 * columns, mean));
    Values x = spoilt_rows(columns);
    x.resize(8 * columns, -INFINITY);
    check_softmax(1, columns, x);
  }
}

TEST_P(RowSteps, LayerNormOfAnyWidth) {
  for (const int64_t columns : widths) check_layer_norm(3, columns, activations(3 * rows_for(columns) * columns), {});
  check_layer_norm(2, 20, activations(2 * 901 * 20), {});
  check_layer_norm(2, 264, activations(2 * 71 * 264), {});
}

TEST_P(RowSteps, LayerNormOfValuesFarFromZero) {
  for (const int64_t columns : {16, 131, 2048}) {
    check_layer_norm(1, columns, activations(5 * columns, is_narrow(GetParam()) ? 100 : 3000), {});
    check_layer_norm(1, columns, exact(Values(columns, GetParam() == Precision::fp16 ? 6e4 : 1e30)), {});
  }
}

TEST_P(RowSteps, LayerNormSpoilsOnlyTheRowsThatAreNotFinite) {
  for (const int64_t columns : {1, 3, 70, 520}) check_layer_norm(1, columns, spoilt_rows(columns), {});
}

TEST_P(RowSteps, LayerNormGivesAnyOfItsGradients) {
  for (int wanted = 0; wanted < 7; ++wanted) {
    for (const int64_t rows : {3, 300})
      check_layer_norm(1, 19, activations(rows * 19), {(wanted & 1) != 0, (wanted & 2) != 0, (wanted & 4) != 0});
  }
}

INSTANTIATE_TEST_SUITE_P(, RowSteps, testing::Values(Precision::fp32, Precision::bf16, Precision::fp16),
                         PrecisionTest::name_of);

}  // namespace
}  // namespace hpctrain::models::test
