#include <array>
#include <cmath>
#include <map>

#include "tests/models/operators/bench.hpp"

namespace hpctrain::models::test {
namespace {

/// One head's matrices, row by row, from the definitions in float64.
struct ReferenceAttention {
  ReferenceAttention(const passes::AttentionSizes& sizes, double scale, const Values& q, const Values& k,
                     const Values& v, const Values& dy)
      : y(dy.size()), dq(q.size()), dk(k.size()), dv(v.size()) {
    const int64_t keys = sizes.keys, d = sizes.width, e = sizes.value_width;
    for (int64_t row = 0; row < sizes.queries; ++row) {
      Values p(keys), dp(keys);
      double total = 0, dot = 0;
      for (int64_t key = 0; key < keys; ++key) {
        for (int64_t i = 0; i < d; ++i) p[key] += scale * q[row * d + i] * k[key * d + i];
        for (int64_t i = 0; i < e; ++i) dp[key] += dy[row * e + i] * v[key * e + i];
        total += p[key] = std::exp(p[key]);
      }
      statistics.push_back(std::log(total));
      for (int64_t key = 0; key < keys; ++key) dot += (p[key] /= total) * dp[key];
      for (int64_t key = 0; key < keys; ++key) {
        const double ds = scale * p[key] * (dp[key] - dot);
        for (int64_t i = 0; i < d; ++i) dq[row * d + i] += ds * k[key * d + i];
        for (int64_t i = 0; i < d; ++i) dk[key * d + i] += ds * q[row * d + i];
        for (int64_t i = 0; i < e; ++i) y[row * e + i] += p[key] * v[key * e + i];
        for (int64_t i = 0; i < e; ++i) dv[key * e + i] += p[key] * dy[row * e + i];
      }
    }
  }

  Values y, statistics, dq, dk, dv;
};

class FusedAttention : public PrecisionTest {
 protected:
  static constexpr int64_t samples = 2;

  struct Case {
    passes::AttentionSizes sizes;
    Layout layout;  ///< of q, k and v. If it has five axes they are packed.
    int64_t windows = 1, heads = 3;
    float scale = 0.25;
    double mean = 0;  ///< of q, k and v
  };

  void SetUp() override {
    PrecisionTest::SetUp();
    if (!has_kernels({64, 64, 64, 64})) GTEST_SKIP() << "attention is composed in this precision";
  }

  static bool has_kernels(const passes::AttentionSizes& sizes) {
    return device().fusions().has_attention_kernels(sizes, GetParam());
  }

  /// Where one head's elements lie in the buffer.
  static std::vector<int64_t> places(const Heads& of, int64_t head) {
    std::vector<int64_t> found;
    for (int64_t i = 0; i < of.rows() * of.width(); ++i) {
      const std::array<int64_t, 5> at{of.part, head / of.heads(), head % of.heads(), i / of.width(), i % of.width()};
      int64_t& index = found.emplace_back();
      for (const int axis : of.type.layout)
        index = index * of.type.axes[axis].length({samples}) + at.at(axis + (of.is_packed() ? 0 : 1));
    }
    return found;
  }

  /// A sum's terms may each be rounded to the activations' type, so the error goes by the largest result.
  static testing::AssertionResult is_near(const Values& actual, const Values& expected, double allowance) {
    const double largest = std::max(std::ranges::max(absolute(expected)), 0.25);
    const double size = allowance * largest * (1 + rounding() / arithmetic_error);
    return is_close(actual, expected, Values(expected.size(), size), rounding());
  }

  void check(const Case& c, double allowance = 1) {
    if (!has_kernels(c.sizes)) return;
    const auto [queries, keys, width, value_width] = c.sizes;
    SCOPED_TRACE(testing::Message() << queries << " queries, " << keys << " keys, widths " << width << ", "
                                    << value_width);
    Bench bench(GetParam());
    const auto heads = [&](int64_t rows, int64_t columns, const Layout& layout) {
      Axes axes{{c.windows, Axis::Per::sample}, {c.heads}, {rows}, {columns}};
      if (layout.size() == 5) axes.insert(axes.begin(), Axis{3});
      return Heads{bench.tensor(), {Element::activation, axes, layout}};
    };
    const auto qkv = [&, &sizes = c.sizes]() -> std::array<Heads, 3> {
      const Heads q = heads(sizes.queries, sizes.width, c.layout);
      if (q.is_packed()) return {q, Heads{q.buffer, q.type, 1}, Heads{q.buffer, q.type, 2}};
      return {q, heads(sizes.keys, sizes.width, c.layout), heads(sizes.keys, sizes.value_width, c.layout)};
    };
    const std::array in = qkv(), out = qkv();
    const Heads y = heads(queries, value_width, {0, 2, 1, 3}), dy = heads(queries, value_width, {0, 2, 1, 3});
    const AttentionForward forward{c.scale, in[0], in[1], in[2], y, bench.floats()};

    std::map<int, Values> values;
    const auto count = [](const Heads& of) { return of.type.flat().length({samples}); };
    for (const Heads& of : in) values[of.buffer.id] = exact(draw_.normal(count(of), c.mean));
    values[dy.buffer.id] = exact(draw_.normal(count(dy)));
    for (const auto& [id, given] : values) bench.set({id}, given);
    for (const Heads& of : {y, out[0], out[1], out[2]}) {
      values[of.buffer.id].resize(count(of));
      bench.set_to_nan(of.buffer, count(of));
    }
    Values statistics;
    for (int64_t head = 0; head < samples * c.windows * c.heads; ++head) {
      const auto take = [&](const Heads& of) {
        Values taken;
        for (const int64_t place : places(of, head)) taken.push_back(values[of.buffer.id][place]);
        return taken;
      };
      const auto put = [&](const Heads& of, const Values& result) {
        for (size_t i = 0; const int64_t place : places(of, head)) values[of.buffer.id][place] = result[i++];
      };
      const ReferenceAttention expected(c.sizes, c.scale, take(in[0]), take(in[1]), take(in[2]), take(dy));
      put(y, expected.y);
      put(out[0], expected.dq);
      put(out[1], expected.dk);
      put(out[2], expected.dv);
      statistics.insert(statistics.end(), expected.statistics.begin(), expected.statistics.end());
    }

    bench.set_to_nan(forward.statistics, statistics.size());
    bench.run(*bench.make(forward, 1, {samples}), {samples}, {y.buffer, forward.statistics});
    EXPECT_TRUE(is_near(bench.get(y.buffer), values[y.buffer.id], allowance));
    EXPECT_TRUE(is_close(bench.get(forward.statistics), statistics, Values(statistics.size(), allowance), 0x1p-22));
    bench.run(*bench.make(AttentionBackward{forward, dy, out[0], out[1], out[2]}, 1, {samples}), {samples},
              {out[0].buffer, out[1].buffer, out[2].buffer});
    for (const Heads& of : out) EXPECT_TRUE(is_near(bench.get(of.buffer), values[of.buffer.id], allowance));
  }

  Draw draw_{static_cast<uint64_t>(GetParam())};
};

TEST_P(FusedAttention, ReadsAndWritesAPackedProjection) {
  check({.sizes = {67, 67, 64, 64}, .layout = {1, 3, 0, 2, 4}, .scale = 0.125});
}

TEST_P(FusedAttention, TakesWindowsAndUnlikeSizesWithTheBatchInside) {
  check({.sizes = {35, 9, 16, 40}, .layout = {2, 0, 1, 3}, .windows = 2});
}

TEST_P(FusedAttention, TakesAnyWidthAndAxesOfLengthOne) {
  check({.sizes = {5, 5, 8, 8}, .layout = {1, 3, 0, 4, 2}, .heads = 1});
  check({.sizes = {1, 7, 3, 33}, .layout = {0, 1, 2, 3}});
  check({.sizes = {33, 1, 5, 1}, .layout = {0, 1, 2, 3}});
  check({.sizes = {64, 64, 1, 1}, .layout = {0, 1, 2, 3, 4}});
}

// The scores are about 150, whose exponential no float holds, and whose rounding errors are as much larger.
TEST_P(FusedAttention, TakesScoresThatWouldOverflow) {
  check({.sizes = {5, 5, 8, 8}, .layout = {1, 3, 0, 4, 2}, .heads = 1, .scale = 0.125, .mean = 12}, 40);
}

INSTANTIATE_TEST_SUITE_P(, FusedAttention, testing::Values(Precision::fp32, Precision::bf16), PrecisionTest::name_of);

}  // namespace
}  // namespace hpctrain::models::test
