#include "models/attention_comparison.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>
#include <set>

#include "core/small_floats.hpp"
#include "models/backends/scratchpad.hpp"
#include "models/ops/registry.hpp"

// The fused graph runs at its full size, since the size decides which kernel the library makes. The composed form
// stores the scores, so it runs on only some of the heads, and in fp32, so that all the rounding is the fused graph's.

namespace hpctrain::models {
namespace {

/// A row's error may be this much of its norm, or of the typical row's. Rounding to bf16 explains about 0.004.
constexpr double allowed_row_error = 0.02;
constexpr int64_t most_heads_compared = 32, most_scores_compared = int64_t{1} << 22;

/// Compares a forward step, and perhaps its backward step, at one size of pass.
class AttentionTrial {
 public:
  AttentionTrial(const AttentionForward& step, const OperatorOptions& options, Device& device, Waiter& waiter)
      : pad_(device, waiter),
        options_(options),
        pass_{options.pass_sizes.back(), 1, options.precision},
        step_(step),
        all_heads_(step.q.batch(pass_) * step.q.heads()),
        heads_(std::min(all_heads_, std::clamp<int64_t>(most_scores_compared / (step.q.rows() * step.k.rows()), 2,
                                                        most_heads_compared))) {}

  /// Each of these gives the name of the first result that differs, or null.
  const char* forward() {
    // The scores then have a variance of 1, so the softmax is neither flat nor one-hot.
    const double spread = step_.scale == 0 ? 1 : 1 / std::sqrt(std::abs(step_.scale) * std::sqrt(step_.q.width()));
    place(step_.q, step_.k, step_.v, [&](const Heads& heads) { return random_buffer(heads, spread); });
    step_.y.buffer = result_buffer(step_.y);
    step_.statistics = pad_.add(step_.queries(pass_) * sizeof(float));
    pad_.run(step_, options_);

    q_ = sampled(step_.q);
    k_ = sampled(step_.k);
    v_ = sampled(step_.v);
    const Matrices scores = multiply(q_, transposed(k_), step_.scale);
    p_ = matrices(step_.q.rows(), step_.k.rows());
    compose(SoftmaxForward{heads_ * step_.q.rows(), step_.k.rows(), scores.buffer, p_.buffer});
    return agrees(gather(step_.y), multiply(p_, v_)) ? nullptr : "output";
  }

  const char* backward(AttentionBackward step) {
    step.forward = step_;
    step.dy.buffer = random_buffer(step.dy, 1);
    place(step.dq, step.dk, step.dv, [&](const Heads& heads) { return result_buffer(heads); });
    pad_.run(step, options_);

    const Matrices dy = sampled(step.dy), dp = multiply(dy, transposed(v_));
    const Matrices ds = matrices(step_.q.rows(), step_.k.rows());
    compose(SoftmaxBackward{heads_ * step_.q.rows(), step_.k.rows(), p_.buffer, dp.buffer, ds.buffer});
    const std::vector<float> dq = gather(step.dq), dk = gather(step.dk), dv = gather(step.dv);
    if (!agrees(dq, multiply(ds, k_, step_.scale))) return "queries' gradient";
    if (!agrees(dk, multiply(transposed(ds), q_, step_.scale))) return "keys' gradient";
    return agrees(dv, multiply(transposed(p_), dy)) ? nullptr : "values' gradient";
  }

 private:
  /// Floats, with a matrix for each head that is compared.
  using Matrices = MatMul::Factor;

  template <typename Make>
  static void place(Heads& q, Heads& k, Heads& v, const Make& make) {
    q.buffer = make(q);
    for (Heads* other : {&k, &v}) other->buffer = q.is_packed() ? q.buffer : make(*other);
  }

  /// The numbers repeat after a prime count, which is quick and gives no two heads the same ones.
  Buffer random_buffer(const Heads& heads, double spread) {
    const int64_t count = heads.type.flat().length(pass_), period = std::min<int64_t>(count, 1'000'003);
    return pad_.add(heads.type.bytes(pass_), [&](std::byte* bytes) {
      auto* values = reinterpret_cast<BFloat16*>(bytes);
      std::normal_distribution<float> normal(0, static_cast<float>(spread));
      std::generate_n(values, period, [&] { return BFloat16(normal(random_)); });
      for (int64_t at = period; at < count; at += period)
        std::copy_n(values, std::min(period, count - at), values + at);
    });
  }

  /// It starts as NaN, or an earlier trial's results could pass for this one's.
  Buffer result_buffer(const Heads& heads) {
    const size_t size = heads.type.bytes(pass_);
    return pad_.add(size, [&](std::byte* bytes) { std::memset(bytes, 0xFF, size); });
  }

  /// The heads that are compared, which are evenly spaced from the first to the last.
  std::vector<float> gather(const Heads& heads) {
    const auto* all = reinterpret_cast<const BFloat16*>(pad_.read(heads.buffer));
    const HeadStrides strides = heads.strides(pass_);
    std::vector<float> dense;
    for (int64_t index = 0; index < heads_; ++index) {
      const int64_t head = index * (all_heads_ - 1) / std::max<int64_t>(heads_ - 1, 1);
      const BFloat16* row =
          all + strides.first + head / heads.heads() * strides.batch + head % heads.heads() * strides.head;
      for (int64_t i = 0; i < heads.rows() * heads.width(); ++i)
        dense.push_back(static_cast<float>(row[i / heads.width() * strides.row + i % heads.width()]));
    }
    return dense;
  }

  Type matrix_type(int64_t rows, int64_t columns) const {
    return {Element::activation, {{heads_}, {rows}, {columns}}, row_major(3)};
  }
  Matrices matrices(int64_t rows, int64_t columns) {
    return {pad_.add(heads_ * rows * columns * sizeof(float)), matrix_type(rows, columns)};
  }
  Matrices sampled(const Heads& heads) {
    const std::vector<float> dense = gather(heads);
    const size_t size = dense.size() * sizeof(float);
    return {pad_.add(size, [&](std::byte* bytes) { std::memcpy(bytes, dense.data(), size); }),
            matrix_type(heads.rows(), heads.width())};
  }
  static Matrices transposed(Matrices of) {
    std::swap(of.type.axes[1], of.type.axes[2]);
    of.type.layout = {0, 2, 1};
    return of;
  }

  void compose(const Step& step) { pad_.run(step, {.precision = Precision::fp32, .pass_sizes = {1}}); }
  Matrices multiply(const Matrices& a, const Matrices& b, float factor = 1) {
    Matrices product = matrices(a.type.axes[1].size, b.type.axes[2].size);
    compose(MatMul{factor, a, b, product.buffer});
    return product;
  }

  bool agrees(const std::vector<float>& found, const Matrices& composed) {
    const int64_t width = composed.type.axes[2].size;
    const auto* expected = reinterpret_cast<const float*>(pad_.read(composed.buffer));
    // These are squares.
    std::vector<double> errors(found.size() / width), norms(errors.size());
    double typical = 0;
    for (size_t i = 0; i < found.size(); ++i) {
      const double value = expected[i], error = found[i] - value;
      errors[i / width] += error * error;
      norms[i / width] += value * value;
      typical += value * value / static_cast<double>(norms.size());
    }
    return std::ranges::equal(errors, norms, [&](double error, double norm) {
      return error <= allowed_row_error * allowed_row_error * std::max(norm, typical);
    });
  }

  Scratchpad pad_;
  OperatorOptions options_;
  PassSize pass_;
  AttentionForward step_;
  int64_t all_heads_, heads_;
  std::mt19937 random_{1};
  Matrices q_, k_, v_, p_;
};

/// It is the same for steps that differ only in their buffers.
std::string trial_key(const AttentionForward& forward, const AttentionBackward* backward, int64_t samples) {
  std::vector operands{&forward.q, &forward.k, &forward.v, &forward.y};
  if (backward) operands.insert(operands.end(), {&backward->dy, &backward->dq, &backward->dk, &backward->dv});
  std::string key = fmt::format("{} {}", forward.scale, samples);
  for (const Heads* heads : operands) {
    const HeadStrides strides = heads->strides({samples});
    key += fmt::format(" {} {} {} {}", to_string(heads->type.axes), strides.batch, strides.head, strides.row);
  }
  return key;
}

std::optional<AttentionFault> try_attention(const AttentionForward& forward, const AttentionBackward* backward,
                                            const OperatorOptions& options, Device& device, Waiter& waiter) {
  const std::string sizes = fmt::format("{}x{}x{}x{}", forward.q.batch({options.pass_sizes.back()}), forward.q.heads(),
                                        forward.q.rows(), forward.q.width());
  try {
    AttentionTrial trial(forward, options, device, waiter);
    const char* wrong = trial.forward();
    if (!wrong && backward) wrong = trial.backward(*backward);
    if (!wrong) return std::nullopt;
    return AttentionFault{false,
                          fmt::format("differs from the composed form in the {}, for queries of {}", wrong, sizes)};
  } catch (const Error& fault) {
    if (fault.code() != ExitCode::unavailable) throw;
    return AttentionFault{false, fmt::format("failed for queries of {}: {}", sizes, fault.what())};
  }
}

}  // namespace

bool has_fused_attention(const Plan& plan) {
  const auto is_fused = [](const Step& step) { return std::holds_alternative<AttentionForward>(step); };
  return std::ranges::any_of(plan.training.steps, is_fused) || std::ranges::any_of(plan.inference.steps, is_fused);
}

std::optional<AttentionFault> compare_fused_attention(const CompiledPlan& compiled, bool deterministic, Device& device,
                                                      Waiter& waiter) {
  for (const Operators* operators : {&compiled.training, &compiled.inference}) {
    for (const auto& kernel : *operators) {
      if (!kernel->refusal().empty()) return AttentionFault{true, kernel->refusal()};
    }
  }
  std::set<std::string> tried;
  std::optional<AttentionFault> fault;
  const auto try_all = [&](const Program& program, const Operators& operators, const std::vector<int64_t>& sizes) {
    // The last steps go first, since a backward step's trial covers its forward step.
    for (size_t index = operators.size(); index-- > 0;) {
      const auto* backward = std::get_if<AttentionBackward>(&program.step(index));
      const auto* forward = backward ? &backward->forward : std::get_if<AttentionForward>(&program.step(index));
      if (!forward || !operators[index]->is_library_graph()) continue;
      for (const int64_t samples : sizes) {
        if (fault || !tried.insert(trial_key(*forward, backward, samples)).second) continue;
        tried.insert(trial_key(*forward, nullptr, samples));
        fault = try_attention(*forward, backward, {Precision::bf16, deterministic, samples, {samples}}, device, waiter);
      }
    }
  };
  try_all(compiled.plan.training, compiled.training, compiled.sizes.training);
  try_all(compiled.plan.inference, compiled.inference, compiled.sizes.inference);
  return fault;
}

}  // namespace hpctrain::models
