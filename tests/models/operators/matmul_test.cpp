#include <cmath>

#include "tests/models/operators/bench.hpp"

namespace hpctrain::models::test {
namespace {

class MatrixProducts : public PrecisionTest {
 protected:
  static constexpr int64_t samples = 3;

  static double element(const Values& values, const Type& type, std::array<int64_t, 3> at) {
    int64_t index = 0;
    for (const int axis : type.layout) index = index * type.axes[axis].length({samples}) + at.at(axis);
    return values[index];
  }

  /// Any layout that the op accepts as it is.
  Type draw_factor(Axis matrices, int64_t rows, int64_t columns) {
    Type type{Element::activation, {matrices, {rows}, {columns}}, row_major(3)};
    for (int64_t turns = draw_.between(0, 5); turns > 0; --turns)
      std::next_permutation(type.layout.begin(), type.layout.end());
    type.layout = ops::MatMulOp(type.axes, type.axes, 1, false).input_layout({type}, 0).value_or(type.layout);
    return type;
  }

  void check(Axis matrices, int64_t rows, int64_t depth, int64_t columns) {
    Bench bench(GetParam());
    const MatMul step{0.375F,
                      {bench.tensor(), draw_factor(matrices, rows, depth)},
                      {bench.tensor(), draw_factor(matrices, depth, columns)},
                      bench.tensor()};
    SCOPED_TRACE(to_string(step.a.type.axes) + " by " + to_string(step.b.type.axes));
    const int64_t count = matrices.length({samples});
    const Values a = exact(draw_.normal(count * rows * depth)), b = exact(draw_.normal(count * depth * columns));
    Values expected(count * rows * columns), sizes = expected;
    for (int64_t index = 0; index < std::ssize(expected); ++index) {
      for (int64_t k = 0, matrix = index / (rows * columns); k < depth; ++k) {
        const double term = step.factor * element(a, step.a.type, {matrix, index / columns % rows, k}) *
                            element(b, step.b.type, {matrix, k, index % columns});
        expected[index] += term;
        sizes[index] += std::abs(term);
      }
    }
    bench.set(step.a.buffer, a);
    bench.set(step.b.buffer, b);
    bench.set_to_nan(step.y, expected.size());
    bench.run(*bench.make(step, 2, {samples}), {samples}, {step.y});
    EXPECT_TRUE(is_close(bench.get(step.y), expected, sizes, rounding()));
  }

  Draw draw_{static_cast<uint64_t>(GetParam())};
};

TEST_P(MatrixProducts, TakeEveryLayoutAndAxesOfLengthOne) {
  for (int trial = 0; trial < 120; ++trial) {
    const auto size = [this] { return draw_.one_of({1, 2, 7}); };
    check({size(), trial % 4 == 0 ? Axis::Per::fixed : Axis::Per::sample}, size(), size(), size());
  }
}

TEST_P(MatrixProducts, TakeSeveralBlocksOfRowsAndOfColumns) {
  for (int trial = 0; trial < 3; ++trial) check(sample_axis, 101, 5, 35);
}

INSTANTIATE_TEST_SUITE_P(, MatrixProducts, testing::Values(Precision::fp32, Precision::bf16, Precision::fp16),
                         PrecisionTest::name_of);

}  // namespace
}  // namespace hpctrain::models::test
