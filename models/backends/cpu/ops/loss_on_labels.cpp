#include <numeric>
#include <vector>

#include "models/backends/cpu/device/parallel.hpp"
#include "models/backends/cpu/ops/loss.hpp"
#include "models/backends/cpu/ops/loss_softmax.hpp"

namespace hpctrain::models::cpu {
namespace {

/// Up to this many classes, `side_by_side` positions are taken at a time.
constexpr int few_classes = 32;
constexpr int side_by_side = 32;

struct AtomicAdder {
  static void add(double* total, double term) {
#pragma omp atomic
    *total += term;
  }
};

/// One task's predictions. With few classes it counts on its own first, or all threads would fight over a few cells.
template <int lanes>
class Predictions {
 public:
  explicit Predictions(const ClassCounts& counts) : counts_(counts) {}

  void add(const Softmax<lanes>& softmax) {
    for (int lane = 0; lane < lanes; ++lane) {
      right_ += softmax.labels[lane] == softmax.predicted[lane] ? 1 : 0;
      scored_ += softmax.counts(lane) ? 1 : 0;
    }
    if (!counts_.wanted()) return;
    for (int lane = 0; lane < lanes; ++lane) {
      if (!softmax.counts(lane)) continue;
      if constexpr (lanes == 1) {
        counts_.count<AtomicAdder>(softmax.labels[lane], softmax.predicted[lane], 1);
      } else {
        ++pairs_[softmax.labels[lane] * few_classes + softmax.predicted[lane]];
      }
    }
  }

  LossSums finish(double loss, double divisor) const {
    for (size_t pair = 0; counts_.wanted() && pair < pairs_.size(); ++pair) {
      if (pairs_[pair] > 0) counts_.count<AtomicAdder>(pair / few_classes, pair % few_classes, pairs_[pair]);
    }
    return {loss, divisor, static_cast<double>(right_), static_cast<double>(scored_)};
  }

 private:
  ClassCounts counts_;
  int32_t right_ = 0, scored_ = 0;
  std::array<int32_t, lanes == 1 ? 0 : few_classes * few_classes> pairs_{};
};

/// A task's positions, and its scratch memory for Softmax.
struct Positions {
  int64_t begin, end;
  float* scratch;
};

template <int lanes>
LossSums take_cross_entropy(const LabelledLogits& pass, const Positions& task, const CrossEntropy formula,
                            const float* weights, const ClassCounts& counts) {
  Predictions<lanes> predictions(counts);
  std::array<double, lanes> losses{}, divisors{};
  for (int64_t first = task.begin; first < task.end; first += lanes) {
    Softmax<lanes> softmax(pass, first, task.end, task.scratch);
    predictions.add(softmax);
    std::array<float, lanes> label_weights, label_shifted, weighted{};
    for (int lane = 0; lane < lanes; ++lane) {
      const int32_t label = std::max(softmax.labels[lane], 0);
      label_weights[lane] = weights[label];
      label_shifted[lane] = softmax.shifted(label, lane);
    }
    if (formula.smooths()) weighted = softmax.sum([&](int c, int i) { return weights[c] * softmax.shifted(c, i); });
    for (int i = 0; i < lanes; ++i) {
      const float loss = formula.loss(label_weights[i], label_shifted[i], softmax.exponentials[i], weighted[i]);
      losses[i] += softmax.counts(i) ? loss : 0;
      divisors[i] += softmax.counts(i) ? label_weights[i] : 0;
    }
    if (!pass.gradients) continue;
    softmax.write_gradients([&](int c, int i) {
      return formula.gradient(label_weights[i], weights[c], softmax.probability(c, i), c == softmax.labels[i]);
    });
  }
  return predictions.finish(std::accumulate(losses.begin(), losses.end(), 0.0),
                            std::accumulate(divisors.begin(), divisors.end(), 0.0));
}

/// See DiceTerm::of.
struct DiceSums {
  double overlap, size;
};

template <int lanes>
LossSums take_dice_sums(const LabelledLogits& pass, const Positions& task, const ClassCounts& counts, DiceSums* sums) {
  Predictions<lanes> predictions(counts);
  std::fill_n(sums, pass.classes, DiceSums{});
  for (int64_t first = task.begin; first < task.end; first += lanes) {
    const Softmax<lanes> softmax(pass, first, task.end, task.scratch);
    predictions.add(softmax);
    if constexpr (lanes == 1) {
      if (!softmax.counts(0)) continue;
      for (int64_t c = 0; c < pass.classes; ++c) sums[c].size += softmax.probability(c, 0);
      sums[softmax.labels[0]].overlap += softmax.probability(softmax.labels[0], 0);
      sums[softmax.labels[0]].size += 1;
      continue;
    }
    for (int c = 0; c < pass.classes; ++c) {
      float overlap = 0;
      float size = 0;
#pragma omp simd reduction(+ : overlap, size)
      for (int i = 0; i < lanes; ++i) {
        const float probability = softmax.probability(c, i);
        overlap += c == softmax.labels[i] ? probability : 0;
        size += c == softmax.labels[i] ? probability + 1 : softmax.counts(i) ? probability : 0;
      }
      sums[c] = {sums[c].overlap + overlap, sums[c].size + size};
    }
  }
  return predictions.finish(0, 0);
}

template <int lanes>
void write_dice_gradients(const LabelledLogits& pass, const Positions& task, const DiceTerm* terms) {
  for (int64_t first = task.begin; first < task.end; first += lanes) {
    Softmax<lanes> softmax(pass, first, task.end, task.scratch);
    const auto slope = [&](int c, int i) { return DiceTerm(terms[c]).slope(c == softmax.labels[i]); };
    const auto expected = softmax.sum([&](int c, int i) { return softmax.probability(c, i) * slope(c, i); });
    softmax.write_gradients([&](int c, int i) { return softmax.probability(c, i) * (slope(c, i) - expected[i]); });
  }
}

/// No task reaches across the end of a run of positions: a sample for dice, and the whole pass for cross entropy.
template <int lanes>
class LabelLoss final : public Operator {
 public:
  LabelLoss(const Loss& step, const OperatorOptions& options)
      : step_(step),
        precision_(options.precision),
        classes_(step.shape.channels),
        dice_(step.options.kind == LossKind::dice),
        task_positions_(round_up(items_in_task(classes_), lanes)),
        equal_weights_(classes_, 1),
        scratch_bytes_(aligned_size(2 * lanes * classes_ * sizeof(float))) {
    const int64_t samples = largest_pass(options);
    const int64_t tasks = task_count(samples);
    shares_at_ = tasks * scratch_bytes_;
    dice_sums_at_ = shares_at_ + tasks * sizeof(LossSums);
    dice_terms_at_ = dice_sums_at_ + (dice_ ? tasks * classes_ * sizeof(DiceSums) : 0);
    workspace_bytes_ = dice_terms_at_ + (dice_ ? samples * classes_ * sizeof(DiceTerm) : 0);
  }

  size_t workspace_bytes() const override { return workspace_bytes_; }

  void run(const Pass& pass, const Addresses& buffers, std::byte* workspace) override {
    const LabelledLogits logits{precision_, classes_, buffers.of<void>(step_.output),
                                buffers.of<const int32_t>(step_.targets), buffers.of<void>(step_.doutput)};
    const ClassCounts counts{buffers.of<double>(step_.class_counts), buffers.of<double>(step_.confusion), classes_};
    const std::span shares(reinterpret_cast<LossSums*>(workspace + shares_at_), task_count(pass.samples));
    if (dice_) {
      take_dice(logits, counts, pass.samples, workspace, shares);
    } else {
      const CrossEntropy formula(step_.options, classes_);
      const float* weights = step_.class_weights ? buffers.of<float>(step_.class_weights) : equal_weights_.data();
      for_each_vectorised(std::ssize(shares), [&](int64_t task) {
        shares[task] =
            take_cross_entropy<lanes>(logits, positions_of(task, pass.samples, workspace), formula, weights, counts);
      });
    }
    add_to_step_statistics(*buffers.of<StepStatistics>(step_.step_statistics), shares);
  }

 private:
  int64_t run_positions(int64_t samples) const { return step_.shape.positions() * (dice_ ? 1 : samples); }
  int64_t run_tasks(int64_t samples) const { return ceil_div(run_positions(samples), task_positions_); }
  int64_t task_count(int64_t samples) const { return run_tasks(samples) * (dice_ ? samples : 1); }

  Positions positions_of(int64_t task, int64_t samples, std::byte* workspace) const {
    const int64_t run_begin = task / run_tasks(samples) * run_positions(samples);
    const int64_t begin = run_begin + task % run_tasks(samples) * task_positions_;
    return {begin, std::min(begin + task_positions_, run_begin + run_positions(samples)),
            reinterpret_cast<float*>(workspace + task * scratch_bytes_)};
  }

  void take_dice(const LabelledLogits& logits, const ClassCounts& counts, int64_t samples, std::byte* workspace,
                 std::span<LossSums> shares) const {
    auto* sums = reinterpret_cast<DiceSums*>(workspace + dice_sums_at_);
    auto* terms = reinterpret_cast<DiceTerm*>(workspace + dice_terms_at_);
    const int64_t tasks_each = run_tasks(samples);
    for_each_vectorised(std::ssize(shares), [&](int64_t task) {
      shares[task] =
          take_dice_sums<lanes>(logits, positions_of(task, samples, workspace), counts, sums + task * classes_);
    });
    for (int64_t sample = 0; sample < samples; ++sample) {
      for (int64_t c = 0; c < classes_; ++c) {
        DiceSums total{};
        for (int64_t task = sample * tasks_each; task < (sample + 1) * tasks_each; ++task) {
          total = {total.overlap + sums[task * classes_ + c].overlap, total.size + sums[task * classes_ + c].size};
        }
        const DiceTerm& term = terms[sample * classes_ + c] = DiceTerm::of(total.overlap, total.size);
        add_loss_sums(shares.front(), {.loss = term.loss, .divisor = 1});
      }
    }
    if (!logits.gradients) return;
    for_each_vectorised(std::ssize(shares), [&](int64_t task) {
      write_dice_gradients<lanes>(logits, positions_of(task, samples, workspace), terms + task / tasks_each * classes_);
    });
  }

  Loss step_;
  Precision precision_;
  int64_t classes_;
  bool dice_;
  int64_t task_positions_;
  std::vector<float> equal_weights_;
  size_t scratch_bytes_, shares_at_, dice_sums_at_, dice_terms_at_, workspace_bytes_;
};

}  // namespace

OperatorPointer label_loss_operator(const Loss& step, const OperatorOptions& options) {
  if (step.shape.channels <= few_classes) return std::make_unique<LabelLoss<side_by_side>>(step, options);
  return std::make_unique<LabelLoss<1>>(step, options);
}

}  // namespace hpctrain::models::cpu
