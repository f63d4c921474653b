#include <cmath>

#include "tests/models/operators/norm_act_fixture.hpp"

namespace hpctrain::models::test {
namespace {

class NormAddReluSteps : public PrecisionTest {
 protected:
  /// One norm's buffers, and what they hold.
  struct Branch {
    NormActBackward step;
    reference::NormActInputs in;
    reference::Sized result;
  };

  Branch draw_branch(Bench& bench, const NormActCase& c, Buffer dsum) {
    const int64_t channels = c.shape.channels, count = c.pass_sizes.front() * c.shape.elements();
    Branch branch{{formula_for(bench, c), dsum},
                  {.micro_batch = c.micro_batch,
                   .x = exact(draw_.normal(count, c.mean)),
                   .weight = rounded(draw_.normal(channels)),
                   .bias = rounded(draw_.normal(channels))}};
    NormActBackward& step = branch.step;
    const reference::NormActOutputs expected = reference::norm_act(step.spec, branch.in);
    branch.result = expected.y;
    bench.set(step.spec.x, branch.in.x);
    bench.set(step.spec.weight, branch.in.weight);
    bench.set(step.spec.bias, branch.in.bias);
    bench.set_to_nan(step.spec.statistics, expected.statistics.values.size());
    bench.run(*bench.make(NormActForward{step.spec}, c.micro_batch, c.pass_sizes), {c.pass_sizes.front()},
              {step.spec.statistics});
    if (draw_.between(0, 3) > 0) step.dx = bench.tensor();
    bench.set_to_nan(step.dx, count);
    if (draw_.between(0, 3) > 0) step.dweight = bench.floats(), step.dbias = bench.floats();
    for (const Buffer gradient : {step.dweight, step.dbias}) bench.set(gradient, Values(channels));
    return branch;
  }

  void check(const NormActCase& c, size_t norms) {
    SCOPED_TRACE(testing::Message() << to_string(c.shape) << ", " << norms << " norms, " << c.groups << " groups");
    Bench bench(GetParam());
    const int64_t samples = c.pass_sizes.front(), count = samples * c.shape.elements();
    const Buffer dsum = bench.tensor();
    NormAddReluForward forward{.y = bench.tensor(), .mask = bench.add(Stored::pool_choice)};
    NormAddReluBackward backward{bench.tensor(), draw_.coin() ? bench.tensor() : Buffer{}, forward.mask};
    Values z = norms == 1 ? exact(draw_.normal(count)) : Values(count), sizes = absolute(z);
    if (norms == 1) bench.set(forward.residual = bench.tensor(), z);
    std::vector<Branch> branches;
    while (branches.size() < norms) {
      const Branch& branch = branches.emplace_back(draw_branch(bench, c, dsum));
      forward.norms.push_back(branch.step.spec);
      backward.norms.push_back(branch.step);
      z = plus(z, branch.result.values);
      sizes = plus(sizes, branch.result.sizes);
    }
    // The shortcut's norm may be rounded before it is added.
    if (norms == 2) sizes = plus(sizes, absolute(branches[1].result.values), rounding() / arithmetic_error);

    bench.set_to_nan(forward.y, count);
    bench.set_to_nan(forward.mask, count / 16);
    bench.run(*bench.make(forward, c.micro_batch, c.pass_sizes), {samples}, {forward.y, forward.mask});
    const Values y = bench.get(forward.y), words = bench.get(forward.mask);
    for (double& value : z) value = std::max(value, 0.0);
    EXPECT_TRUE(is_close(y, z, sizes, rounding()));

    const Values dy = exact(draw_.normal(count)),
                 more_dy = backward.more_dy ? exact(draw_.normal(count)) : Values(count);
    Values expected = exact(plus(dy, more_dy));
    for (int64_t i = 0; i < count; ++i) {
      ASSERT_EQ(static_cast<int>(words[i / 16]) >> i % 16 & 1, y[i] > 0) << i;
      if (y[i] == 0) expected[i] = 0;
    }
    bench.set(backward.dy, dy);
    bench.set(backward.more_dy, more_dy);
    bench.set_to_nan(dsum, count);
    const NormActBackward &first = backward.norms.front(), &last = backward.norms.back();
    bench.run(*bench.make(backward, c.micro_batch, c.pass_sizes), {samples},
              {dsum, first.dx, first.dweight, first.dbias, last.dx, last.dweight, last.dbias});
    EXPECT_TRUE(is_exactly(bench.get(dsum), expected));
    for (const auto& [step, in, result] : branches) {
      const reference::NormActGradients wanted = reference::norm_act_gradients(step.spec, in, expected);
      for (const auto& [buffer, sized] :
           {std::pair(step.dx, wanted.dx), {step.dweight, wanted.dweight}, {step.dbias, wanted.dbias}}) {
        if (!buffer) continue;
        EXPECT_TRUE(is_close(bench.get(buffer), sized.values, sized.sizes, buffer == step.dx ? rounding() : 0));
      }
    }
  }

  Draw draw_{static_cast<uint64_t>(GetParam())};
};

TEST_P(NormAddReluSteps, WithOneNormOrTwoOfEitherKind) {
  for (int round = 0; round < 24; ++round) {
    // The bench reads the mask sixteen bits at a time.
    const Shape shape{draw_.one_of({8, 24, 64, 264}), {1, draw_.between(1, 9), 2 * draw_.between(1, 6)}, 2};
    check({.shape = shape,
           .affine = round % 3 == 0 ? Affine::group_norm : Affine::batch_norm,
           .activation = Activation::none,
           .micro_batch = draw_.between(1, 4),
           .pass_sizes = {draw_.between(1, 7)},
           .groups = reference::draw_groups(draw_, shape)},
          1 + round % 2);
  }
}

INSTANTIATE_TEST_SUITE_P(, NormAddReluSteps, testing::Values(Precision::fp32, Precision::bf16, Precision::fp16),
                         PrecisionTest::name_of);

}  // namespace
}  // namespace hpctrain::models::test
