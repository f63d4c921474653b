#include <utility>

#include "tests/models/operators/step_checks.hpp"

namespace hpctrain::models::test {
namespace {

class Broadcasts : public StepChecks {
 protected:
  static Type image(const Axis& samples, int64_t channels, int64_t positions, Element element = Element::activation) {
    return {element, {samples, {channels}, {positions}}, channels_last(3)};
  }

  /// A type that broadcasts to `axes` if `shrinks`, with any element type and perhaps any layout.
  Type draw_type(Axes axes, bool shrinks, bool shuffles) {
    Layout layout = row_major(axes.size());
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      if (shrinks && draw_.between(0, 2) == 0) axes[axis] = {};
      if (shuffles) std::swap(layout[axis], layout[draw_.between(0, axis)]);
    }
    return {draw_.coin() ? Element::activation : Element::float32, axes, layout};
  }
};

TEST_P(Broadcasts, OfSlopesAndGates) {
  for (const int64_t channels : {1, 3, 12, 16, 40}) {
    const int64_t positions = 1100 / channels + 1;
    const Type full = image(sample_axis, channels, positions);
    for (const Type& other : {full, image({}, 1, 1, Element::float32), image({}, channels, 1, Element::float32),
                              image(sample_axis, channels, 1), image(sample_axis, 1, positions)}) {
      check_broadcast(full, other, full, full, 3);
    }
  }
}

TEST_P(Broadcasts, OfRandomShapesTypesAndLayouts) {
  for (int trial = 0; trial < 60; ++trial) {
    Axes axes{draw_.coin() ? sample_axis : Axis{1, Axis::Per::micro_batch}};
    for (int64_t more = draw_.between(0, 3); more > 0; --more) axes.push_back({draw_.one_of({1, 2, 3, 4, 8, 17})});
    const auto input = [&] { return draw_type(axes, true, draw_.between(0, 3) == 0); };
    const Type x = input(), other = input(), dy = input();
    check_broadcast(x, other, dy, draw_type(axes, false, draw_.between(0, 3) == 0), draw_.between(1, 4));
  }
}

TEST_P(Broadcasts, AlongTheMostAxes) {
  Type full{Element::activation, Axes(max_axes, {2}), row_major(max_axes)}, even = full, odd = full;
  for (size_t axis = 0; axis < max_axes; ++axis) (axis % 2 == 0 ? odd : even).axes[axis] = {};
  check_broadcast(even, odd, full, full, 1);
}

TEST_P(Broadcasts, ThatThreadsShare) {
  const Type full = image(sample_axis, 7, 3301);
  check_broadcast(full, image(sample_axis, 7, 1), {full.element, full.axes, row_major(3)}, full, 3);
}

INSTANTIATE_TEST_SUITE_P(, Broadcasts, testing::Values(Precision::fp32, Precision::bf16, Precision::fp16),
                         PrecisionTest::name_of);

using AxisSums = StepChecks;

TEST_P(AxisSums, OfShortAxesAndFewColumns) {
  for (const int64_t reduced : {1, 3, 16, 33, 200}) {
    for (const int64_t inner : {1, 3, 8, 20, 35}) {
      Sum step{sample_axis, {reduced}, {inner}};
      if (draw_.coin()) step.x_element = Element::float32;
      if (draw_.coin()) step.y_element = Element::float32;
      step.accumulates = step.y_element == Element::float32 && draw_.coin();
      check_sum(step, draw_.one_of({1, 2, 7}));
    }
  }
}

TEST_P(AxisSums, WithManyResults) {
  check_sum({sample_axis * Axis{2500}, {3}, {}}, 5);
  check_sum({sample_axis, {5}, {1031}}, 2);
  check_sum({{2}, sample_axis * Axis{33}, {1048}}, 3);
}

TEST_P(AxisSums, LongOnesKeepTheirDigits) {
  check_sum({{}, sample_axis * Axis{40000}, {}, Element::activation, Element::float32, true}, 3, 100);
  check_sum({sample_axis, {33001}, {}, Element::activation, Element::float32}, 2, 100);
  check_sum({sample_axis, {2100}, {16}}, 2, GetParam() == Precision::fp16 ? 20 : 100);
  check_sum({{}, sample_axis * Axis{4001}, {3}, Element::float32, Element::float32, true}, 3, 100);
}

INSTANTIATE_TEST_SUITE_P(, AxisSums, testing::Values(Precision::fp32, Precision::bf16, Precision::fp16),
                         PrecisionTest::name_of);

}  // namespace
}  // namespace hpctrain::models::test
