// In real training each thread runs its grid-stride loop many times. On a small GPU that happens at sizes that a test
// can afford. scripts/gpu-check.sh looks for races in these tests alone, so they reach every use of shared memory.
#include <array>
#include <cmath>
#include <numeric>

#include "tests/models/backends/cuda/small_gpu.hpp"
#include "tests/models/operators/draws_reference.hpp"
#include "tests/models/operators/geometries.hpp"
#include "tests/models/operators/loss_reference.hpp"
#include "tests/models/operators/norm_act_reference.hpp"
#include "tests/models/operators/reference.hpp"
#include "tests/models/operators/step_checks.hpp"

namespace hpctrain::models::test {
namespace {

class FullGrids : public PrecisionTest {
 protected:
  template <typename Kind>
  void run(const Kind& step, const Pass& pass, std::initializer_list<Buffer> written, int64_t micro_batch = 1) {
    bench_.run(*cuda::make_operator(step, gpu_.context(GetParam(), micro_batch, pass.samples)), pass, written);
  }

  Buffer holding(Buffer buffer, const Values& values) {
    bench_.set(buffer, values);
    return buffer;
  }
  Buffer unset(Buffer buffer, size_t count) { return holding(buffer, Values(count, NAN)); }
  Buffer zeros(size_t count) { return holding(bench_.floats(), Values(count, 0)); }
  template <typename Record>
  Buffer record(const Record& value) {
    const Buffer buffer = bench_.record();
    bench_.set_record(buffer, value);
    return buffer;
  }

  void expect_close(Buffer buffer, const reference::Sized& expected, double rounded_by = 0) {
    EXPECT_TRUE(is_close(bench_.get(buffer), expected.values, expected.sizes, rounded_by)) << "buffer " << buffer.id;
  }

  /// Checks batch norm, or group norm if it has `groups`.
  void check_norm(const Shape& shape, int64_t samples, int64_t micro_batch, int64_t groups = 0) {
    const int64_t count = samples * shape.elements();
    const int64_t channels = shape.channels;
    reference::NormActInputs in{.micro_batch = micro_batch,
                                .x = exact(draw_.normal(count, 20)),
                                .weight = rounded(draw_.normal(channels)),
                                .bias = rounded(draw_.normal(channels))};
    in.x.front() = 0;  // An outlier, as at a padded corner, is a poor shift for the variance.
    const NormAct spec{.shape = shape,
                       .affine = groups > 0 ? Affine::group_norm : Affine::batch_norm,
                       .eps = 1e-5F,
                       .groups = groups,
                       .x = holding(bench_.tensor(), in.x),
                       .weight = holding(bench_.floats(), in.weight),
                       .bias = holding(bench_.floats(), in.bias),
                       .statistics = unset(bench_.floats(), ceil_div(samples, micro_batch) * 2 * channels)};
    const NormActForward forward{spec, unset(bench_.tensor(), count), zeros(2 * channels), zeros(2 * channels)};
    run(forward, {samples}, {forward.y, spec.statistics, forward.running_sums, forward.running_counts}, micro_batch);
    const auto outputs = reference::norm_act(spec, in);
    expect_close(forward.y, outputs.y, rounding());
    expect_close(spec.statistics, outputs.statistics);
    if (groups == 0) expect_close(forward.running_sums, outputs.running_sums);

    const Values dy = exact(draw_.normal(count));
    const NormActBackward backward{
        spec, holding(bench_.tensor(), dy), unset(bench_.tensor(), count), {}, zeros(channels), zeros(channels)};
    run(backward, {samples}, {backward.dx, backward.dweight, backward.dbias}, micro_batch);
    const auto gradients = reference::norm_act_gradients(spec, in, dy);
    expect_close(backward.dx, gradients.dx, rounding());
    expect_close(backward.dweight, gradients.dweight);
    expect_close(backward.dbias, gradients.dbias);
  }

  SmallGpu gpu_;
  Bench bench_{GetParam()};
  Draw draw_{2};
};

TEST_P(FullGrids, BatchNormOfLongMicroBatches) { check_norm({264, {1, 13, 15}, 2}, 5, 3); }

TEST_P(FullGrids, BatchNormOfMoreMicroBatchesThanABlockHasThreads) { check_norm({3, {1, 1, 5}, 1}, 601, 2); }

TEST_P(FullGrids, GroupNormOfMoreGroupsThanTheGridTakesAtOnce) { check_norm({264}, 101, 1, 88); }

TEST_P(FullGrids, WindowSumsAndCopies) {
  const PoolGeometry geometry = make_pool({5, {1, 47, 45}, 2}, cubic_window(2, 3, 2, 1));
  const Values x = draw_.integers(3 * geometry.input.elements(), -3, 3);
  const Values y = reference::sum_windows(geometry, 1, x);
  const SumWindows sum{geometry, 1, holding(bench_.tensor(), x), unset(bench_.tensor(), y.size())};
  const CopySlice copy{
      {{geometry.output.positions(), Axis::Per::sample}, {}}, 5, 5, 0, 5, 0, sum.y, unset(bench_.tensor(), y.size())};
  const SpreadWindows spread{geometry, 1, copy.to, unset(bench_.tensor(), x.size())};
  run(sum, {3}, {sum.y});
  run(copy, {3}, {copy.to});
  run(spread, {3}, {spread.dx});
  EXPECT_TRUE(is_exactly(bench_.get(copy.to), y));
  EXPECT_TRUE(is_exactly(bench_.get(spread.dx), reference::spread_windows(geometry, 1, y)));
}

TEST_P(FullGrids, DropoutAndAugmentation) {
  const Shape shape{1, {1, 3, 3}, 2};
  const std::vector<SampleKey> keys = draw_.keys(6500);
  const Values x = draw_.integers(std::ssize(keys) * shape.elements(), 1, 99);
  const Augmentation augmentation{{{0, 0, 1}, true, 1}, 1};
  const Buffer stored = holding(bench_.floats(), x), key_buffer = bench_.keys(keys);
  const MoveTargets move{augmentation, shape, 0, holding(bench_.floats(), x), stored, key_buffer};
  const LoadInput load{ElementType::float32,
                       shape,
                       9,
                       {9, 3, 1},
                       1,
                       InputFunction::none,
                       record(InputChannel{0, 0, 1}),
                       unset(bench_.tensor(), x.size()),
                       augmentation,
                       stored,
                       key_buffer};
  const Dropout dropout{shape.elements(), 0.5F, 1, 0, load.y, unset(bench_.tensor(), x.size()), key_buffer};
  const Pass pass{std::ssize(keys)};
  run(move, pass, {move.moved});
  run(load, pass, {load.y});
  run(dropout, pass, {dropout.y});
  Values expected = reference::augmented(augmentation, shape, keys, x, 0);
  EXPECT_TRUE(is_exactly(bench_.get(move.moved), expected));
  for (int64_t i = 0; i < std::ssize(x); ++i) expected[i] *= reference::is_kept(dropout, keys[i / 9], i % 9) ? 2 : 0;
  EXPECT_TRUE(is_exactly(bench_.get(dropout.y), expected));
}

TEST_P(FullGrids, MaxPool) {
  const PoolGeometry geometry = make_pool({5, {1, 47, 45}, 2}, cubic_window(2, 3, 2, 1));
  const int64_t samples = 5;
  const Values x = exact(draw_.normal(samples * geometry.input.elements()));
  const auto [y, choices] = reference::max_pool(geometry, x);
  const MaxPoolForward forward{geometry, holding(bench_.tensor(), x), unset(bench_.tensor(), y.size()),
                               holding(bench_.add(Stored::pool_choice), Values(y.size(), 99))};
  run(forward, {samples}, {forward.y, forward.choices});
  EXPECT_TRUE(is_exactly(bench_.get(forward.y), y));

  const Values dy = draw_.integers(std::ssize(y), -9, 9);
  const MaxPoolBackward backward{geometry, holding(bench_.tensor(), dy), forward.choices,
                                 unset(bench_.tensor(), x.size())};
  run(backward, {samples}, {backward.dx});
  EXPECT_TRUE(is_exactly(bench_.get(backward.dx), reference::max_pool_dx(geometry, dy, choices)));
}

TEST_P(FullGrids, Losses) {
  // With 70 classes, the pairs of label and prediction outnumber a block's slots for counting them. With 130, a
  // position takes two warps.
  for (const auto& [kind, classes] :
       {std::pair(LossKind::cross_entropy, 70), std::pair(LossKind::cross_entropy, 130), std::pair(LossKind::dice, 3),
        std::pair(LossKind::dice, 9), std::pair(LossKind::dice, 130), std::pair(LossKind::huber, 9)}) {
    const Shape shape{classes, {1, classes < 100 ? 31 : 1, 33}, 2};
    const bool labels = kind != LossKind::huber;
    const Values output = exact(draw_.normal(2 * shape.elements()));
    const Values targets = draw_.integers(2 * (labels ? shape.positions() : shape.elements()), -1, classes - 1);
    const Loss step{.options = {kind},
                    .shape = shape,
                    .output = holding(bench_.tensor(), output),
                    .step_statistics = record(StepStatistics{}),
                    .doutput = unset(bench_.tensor(), output.size()),
                    .targets = holding(bench_.add(labels ? Stored::int32 : Stored::float32), targets),
                    .confusion = labels ? holding(bench_.add(Stored::float64), Values(classes * classes)) : Buffer{}};
    run(step, {.samples = 2}, {step.step_statistics, step.doutput, step.confusion});
    const reference::Losses expected = reference::loss(step.options, shape, output, targets);
    const StepStatistics& step_statistics = expected.step_statistics;
    const auto got = bench_.get_record<StepStatistics>(step.step_statistics);
    EXPECT_TRUE(is_close({got.loss, got.score, got.divisor},
                         {step_statistics.loss, step_statistics.score, step_statistics.divisor},
                         {step_statistics.loss, step_statistics.score, 0}));
    expect_close(step.doutput, {expected.doutput, expected.doutput_sizes}, rounding());
    if (!labels) continue;
    EXPECT_TRUE(is_exactly(bench_.get(step.confusion), expected.confusion));
  }
}

TEST_P(FullGrids, GradientNormAndUpdate) {
  const int64_t count = 50003;
  const Values weights = draw_.integers(count, -9, 9);
  const Values gradients = draw_.integers(count, -9, 9);
  const ClipAndCheckFinite clip_and_check{count, 0, holding(bench_.floats(), gradients),
                                          record(StepStatistics{.divisor = 1}), record(ClipState{})};
  run(clip_and_check, {}, {clip_and_check.clip_state});
  EXPECT_DOUBLE_EQ(bench_.get_record<ClipState>(clip_and_check.clip_state).gradient_norm,
                   std::sqrt(std::inner_product(gradients.begin(), gradients.end(), gradients.begin(), 0.0)));

  const UpdateWeights update{.options = {OptimizerKind::sgd},
                             .count = count,
                             .weights = holding(bench_.floats(), weights),
                             .gradients = clip_and_check.gradients,
                             .rates = record(UpdateRates{.lr = 0.5}),
                             .clip_state = clip_and_check.clip_state};
  run(update, {}, {update.weights, update.gradients});
  EXPECT_TRUE(is_exactly(bench_.get(update.weights), plus(weights, gradients, -0.5)));
  EXPECT_TRUE(is_exactly(bench_.get(update.gradients), Values(count, 0)));
}

// With zero betas and eps each update direction is its gradient's sign, so a tensor of equal weights moves by `lr`
// times them.
TEST_P(FullGrids, LambWithSeveralTensorsInABlockAndSeveralBlocksInATensor) {
  const std::array<int64_t, 6> starts{0, 128, 384, 20096, 20224, 24576};
  const int64_t count = starts.back();
  Values gradients = draw_.integers(count, 0, 1);
  Values weights(count);
  Values expected(count);
  for (int64_t i = 0, tensor = 0; i < count; ++i) {
    if (i == starts[tensor + 1]) ++tensor;
    gradients[i] = 2 * gradients[i] - 1;
    weights[i] = static_cast<double>(tensor + 1);
    expected[i] = weights[i] * (1 - 0.5 * gradients[i]);
  }
  const UpdateWeights update{.options = {OptimizerKind::lamb},
                             .count = count,
                             .weights = holding(bench_.floats(), weights),
                             .gradients = holding(bench_.floats(), gradients),
                             .first_moments = zeros(count),
                             .second_moments = zeros(count),
                             .rates = record(UpdateRates{.lr = 0.5}),
                             .clip_state = record(ClipState{.gradient_scale = 1}),
                             .tensors = std::ssize(starts) - 1,
                             .tensor_starts = record(starts)};
  run(update, {}, {update.weights, update.gradients, update.first_moments, update.second_moments});
  EXPECT_TRUE(is_exactly(bench_.get(update.weights), expected));
}

// With so many weights, LAMB's threads run their loops more than once.
TEST(MixedGpus, TakeTheNormsOfClippingAndLambInTheSameOrder) {
  const std::array<int64_t, 3> starts{0, 128, 1 << 20};
  const int64_t count = starts.back();
  Draw draw(1);
  const Values gradients = rounded(draw.normal(count));
  const Values weights = rounded(draw.normal(count));
  SmallGpu gpu;
  const auto norm_and_weights = [&](int multiprocessors) {
    cuda::OperatorContext context = gpu.context(Precision::fp32, 1, 1);
    context.queue.multiprocessors = multiprocessors;
    Bench bench(Precision::fp32);
    const UpdateWeights update{.options = {.kind = OptimizerKind::lamb, .eps = 1},
                               .count = count,
                               .weights = bench.floats(),
                               .gradients = bench.floats(),
                               .first_moments = bench.floats(),
                               .second_moments = bench.floats(),
                               .rates = bench.record(),
                               .clip_state = bench.record(),
                               .tensors = std::ssize(starts) - 1,
                               .tensor_starts = bench.record()};
    const ClipAndCheckFinite clip_and_check{count, 1, update.gradients, bench.record(), update.clip_state};
    bench.set(update.weights, weights);
    bench.set(update.gradients, gradients);
    for (const Buffer moments : {update.first_moments, update.second_moments}) bench.set(moments, Values(count, 0));
    bench.set_record(update.rates, UpdateRates{.lr = 0.5});
    bench.set_record(update.clip_state, ClipState{});
    bench.set_record(update.tensor_starts, starts);
    bench.set_record(clip_and_check.step_statistics, StepStatistics{.divisor = 1});
    const auto clipping = cuda::make_operator(clip_and_check, context);
    const auto updating = cuda::make_operator(update, context);
    bench.run(*clipping, {}, {clip_and_check.clip_state});
    bench.run(*updating, {}, {update.weights, update.gradients, update.first_moments, update.second_moments});
    // The scratch memory has a partial sum for each block, so it shows the grid even where rounding hides the order.
    Values results = bench.get(update.weights);
    results.insert(results.end(), {bench.get_record<ClipState>(clip_and_check.clip_state).gradient_norm,
                                   static_cast<double>(clipping->workspace_bytes()),
                                   static_cast<double>(updating->workspace_bytes())});
    return results;
  };
  const Values on_h100 = norm_and_weights(132);
  const double norm = std::sqrt(std::inner_product(gradients.begin(), gradients.end(), gradients.begin(), 0.0));
  EXPECT_NEAR(on_h100[count], norm, 1e-12 * norm);
  EXPECT_TRUE(is_exactly(norm_and_weights(7), on_h100));
}

INSTANTIATE_TEST_SUITE_P(, FullGrids, testing::Values(Precision::fp32, Precision::bf16), PrecisionTest::name_of);

class FullGridsOfGeneralOps : public StepChecks {
 protected:
  std::unique_ptr<Operator> make(const Step& step, const OperatorOptions& options) override {
    cuda::OperatorContext context = gpu_.context(options.precision, options.micro_batch, 1);
    context.options = options;
    return std::visit([&](const auto& kind) { return cuda::make_operator(kind, context); }, step);
  }

  SmallGpu gpu_;
};

TEST_P(FullGridsOfGeneralOps, Elementwise) {
  for (const int64_t channels : {7, 16}) {
    const Type full{Element::activation, {sample_axis, {1201}, {channels}}, row_major(3)};
    check_broadcast(full, {Element::activation, {sample_axis, {}, {channels}}, row_major(3)}, full, full, 3);
  }
}

TEST_P(FullGridsOfGeneralOps, Sums) {
  check_sum({sample_axis, {5}, {3}}, 1101);
  check_sum({sample_axis, {70}, {33}}, 13);
  check_sum({sample_axis, {1500}, {24}}, 2);
  check_sum({{}, sample_axis * Axis{40000}, {}, Element::activation, Element::float32, true}, 2);
}

TEST_P(FullGridsOfGeneralOps, SoftmaxAndLayerNorm) {
  for (const auto& [rows, columns] : {std::pair{6201, 3}, {101, 131}, {25, 4096}}) {
    check_softmax(1, columns, activations(rows * columns));
    check_layer_norm(1, columns, activations(rows * columns), {});
  }
}

INSTANTIATE_TEST_SUITE_P(, FullGridsOfGeneralOps, testing::Values(Precision::fp32, Precision::bf16),
                         PrecisionTest::name_of);

}  // namespace
}  // namespace hpctrain::models::test
