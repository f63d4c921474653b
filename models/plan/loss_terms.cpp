#include "models/plan/loss_terms.hpp"

namespace hpctrain::models {

double mean_loss(const LossOptions& loss, const TermStatistics& terms) {
  double total = 0;
  for (size_t term = 0; term < loss.terms(); ++term) {
    if (terms[term].divisor > 0) total += loss.term(term).factor * (terms[term].loss / terms[term].divisor);
  }
  return total;
}

LossOptions term_alone(const LossOptions& loss, size_t term) {
  const LossKind kind = loss.term(term).kind;
  if (kind != LossKind::cross_entropy) return {.kind = kind, .ignore_index = loss.ignore_index};
  return {kind, loss.label_smoothing, loss.class_weights, loss.ignore_index};
}

bool factor_follows_labels(const Task& task) {
  const LossOptions& loss = task.loss;
  return loss.terms() > 1 && loss.has(LossKind::cross_entropy) &&
         (task.ignores_some_labels() || !loss.class_weights.empty());
}

float gradient_factor(const Task& task, size_t term, double mean_label_weight) {
  const auto [kind, factor] = task.loss.term(term);
  if (term == 0 || kind != LossKind::cross_entropy) return static_cast<float>(factor);
  if (mean_label_weight == 0) return 0;
  // For each sample dice's divisor gains the classes, and cross entropy's the weights of the positions.
  const Shape output = task.graph.output_shape();
  return static_cast<float>(factor * static_cast<double>(output.channels) /
                            (static_cast<double>(output.positions()) * mean_label_weight));
}

}  // namespace hpctrain::models
