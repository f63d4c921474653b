#include "models/plan/loss_terms.hpp"

namespace hpctrain::models {

std::vector<Term> terms_of(const Task& task) {
  const std::vector<Head> heads = task.all_heads();
  std::vector<Term> terms;
  for (int64_t step = 0; step < task.steps; ++step) {
    for (size_t head = 0; head < heads.size(); ++head) {
      const LossOptions& loss = heads[head].loss;
      for (size_t kind = 0; kind < loss.terms(); ++kind)
        terms.push_back({step, head, term_alone(loss, kind), loss.term(kind).factor / static_cast<double>(task.steps)});
    }
  }
  return terms;
}

double mean_loss(std::span<const Term> terms, std::span<const StepStatistics> statistics) {
  double total = 0;
  for (size_t term = 0; term < terms.size(); ++term) {
    if (statistics[term].divisor > 0) total += terms[term].factor * (statistics[term].loss / statistics[term].divisor);
  }
  return total;
}

LossOptions term_alone(const LossOptions& loss, size_t term) {
  LossOptions alone = loss;
  alone.kind = loss.term(term).kind;
  alone.sum.clear();
  if (alone.kind == LossKind::cross_entropy) return alone;
  alone.label_smoothing = 0;
  alone.class_weights.clear();
  return alone;
}

bool factors_follow_targets(const Task& task) {
  if (task.scales_loss()) return true;
  const LossOptions& loss = task.loss;
  const bool of_one_target = task.steps == 1 && task.heads.empty();
  if (of_one_target && (loss.terms() == 1 || !loss.has(LossKind::cross_entropy))) return false;
  return task.ignores_some_targets() || !loss.class_weights.empty() || task.find_field(FieldRole::weight) != nullptr;
}

double full_divisor(const Task& task, const Term& term) {
  const Shape output = task.graph.output_shape(term.head);
  if (term.options.kind == LossKind::dice) return static_cast<double>(output.channels);
  return static_cast<double>(term.options.kind == LossKind::cross_entropy ? output.positions() : output.elements());
}

float gradient_factor(const Task& task, const Term& term, double divisor, double first_divisor) {
  return divisor > 0 ? static_cast<float>(term.factor * (task.scales_loss() ? 1 : first_divisor) / divisor) : 0;
}

}  // namespace hpctrain::models
