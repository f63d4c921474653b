#include "models/backends/cpu/device/cpu_device.hpp"
#include "tests/models/operators/bench.hpp"

namespace hpctrain::models::test {
namespace {

/// Two heads of 64 in each sample.
AttentionBackward attention_among(int64_t tokens, Bench& bench) {
  const auto heads = [&] {
    return Heads{bench.tensor(), {Element::activation, {sample_axis, {2}, {tokens}, {64}}, row_major(4)}};
  };
  return {{0.125, heads(), heads(), heads(), heads(), bench.floats()}, heads(), heads(), heads(), heads()};
}

TEST(CpuAttention, GivesTheSameBitsOnAnyNumberOfThreads) {
  constexpr int64_t samples = 2, tokens = 70, count = samples * 2 * tokens * 64;
  const auto results_on = [&](int threads) {
    cpu::make_device(threads, 1);
    Bench bench(Precision::fp32);
    const AttentionBackward step = attention_among(tokens, bench);
    const AttentionForward& forward = step.forward;
    Draw draw(1);
    for (const Heads& of : {forward.q, forward.k, forward.v, step.dy})
      bench.set(of.buffer, rounded(draw.normal(count)));
    for (const Heads& of : {forward.y, step.dq, step.dk, step.dv}) bench.set_to_nan(of.buffer, count);
    bench.set_to_nan(forward.statistics, count / 64);
    bench.run(*bench.make(forward, 1, {samples}), {samples}, {forward.y.buffer, forward.statistics});
    bench.run(*bench.make(step, 1, {samples}), {samples}, {step.dq.buffer, step.dk.buffer, step.dv.buffer});
    return std::vector{bench.get(forward.y.buffer), bench.get(step.dq.buffer), bench.get(step.dk.buffer),
                       bench.get(step.dv.buffer)};
  };
  // The latest device to be made sets the process's threads.
  device();
  const std::vector<Values> alone = results_on(1);
  for (const int threads : {3, 5}) EXPECT_TRUE(results_on(threads) == alone) << threads;
  make_device_under_test();
}

TEST(CpuAttention, NeedsMemoryOnlyInProportionToTheTokens) {
  Bench bench(Precision::fp32);
  const AttentionBackward small = attention_among(1024, bench), large = attention_among(8192, bench);
  EXPECT_LE(bench.make(large)->workspace_bytes(), 8 * bench.make(small)->workspace_bytes());
  EXPECT_LE(bench.make(large.forward)->workspace_bytes(), 8 * bench.make(small.forward)->workspace_bytes());
}

}  // namespace
}  // namespace hpctrain::models::test
