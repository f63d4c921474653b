#include "tests/models/operators/loss_reference.hpp"

#include <algorithm>
#include <cmath>

namespace hpctrain::models::test::reference {
namespace {

Values log_softmax(int64_t classes, Values logits) {
  for (auto row = logits.begin(); row != logits.end(); row += classes) {
    const double largest = *std::max_element(row, row + classes);
    double sum = 0;
    for (int64_t c = 0; c < classes; ++c) sum += std::exp(row[c] - largest);
    for (int64_t c = 0; c < classes; ++c) row[c] -= largest + std::log(sum);
  }
  return logits;
}

void add_cross_entropy(const LossOptions& options, int64_t classes, const Values& logs, const Values& labels,
                       Losses& losses) {
  const Values weights = options.class_weights.empty() ? Values(classes, 1) : options.class_weights;
  const double smoothing = options.label_smoothing;
  for (int64_t position = 0; position < std::ssize(labels); ++position) {
    const auto label = static_cast<int64_t>(labels[position]);
    if (label == ignored_label) continue;
    const auto wanted = [&](int64_t c) {
      return weights[c] * ((c == label ? 1 - smoothing : 0) + smoothing / classes);
    };
    double all_wanted = 0;
    for (int64_t c = 0; c < classes; ++c) all_wanted += wanted(c);
    for (int64_t c = 0, i = position * classes; c < classes; ++c, ++i) {
      if (c == label || smoothing > 0) losses.step_statistics.loss -= wanted(c) * logs[i];
      losses.doutput[i] = all_wanted * std::exp(logs[i]) - wanted(c);
      losses.doutput_sizes[i] = all_wanted;
    }
    losses.step_statistics.divisor += weights[label];
  }
}

void add_dice(const Shape& shape, const Values& logs, const Values& labels, Losses& losses) {
  const int64_t classes = shape.channels;
  for (int64_t first = 0; first < std::ssize(labels); first += shape.positions()) {
    Values numerators(classes, 1), denominators(classes, 1), slopes(classes);
    for (int64_t position = first; position < first + shape.positions(); ++position) {
      for (int64_t c = 0; c < classes && labels[position] != ignored_label; ++c) {
        const double p = std::exp(logs[position * classes + c]), t = labels[position] == c ? 1 : 0;
        numerators[c] += 2 * p * t;
        denominators[c] += p + t;
      }
    }
    for (int64_t c = 0; c < classes; ++c) losses.step_statistics.loss += 1 - numerators[c] / denominators[c];
    losses.step_statistics.divisor += classes;
    for (int64_t position = first; position < first + shape.positions(); ++position) {
      if (labels[position] == ignored_label) continue;
      double mean = 0, largest = 0;
      for (int64_t c = 0; c < classes; ++c) {
        slopes[c] = (numerators[c] / denominators[c] - (labels[position] == c ? 2 : 0)) / denominators[c];
        mean += slopes[c] * std::exp(logs[position * classes + c]);
        largest = std::max(largest, std::abs(slopes[c]));
      }
      for (int64_t c = 0, i = position * classes; c < classes; ++c, ++i) {
        losses.doutput[i] = std::exp(logs[i]) * (slopes[c] - mean);
        losses.doutput_sizes[i] = largest;
      }
    }
  }
}

void add_predictions(int64_t classes, const Values& output, const Values& labels, Losses& losses) {
  losses.class_counts.resize(3 * classes);
  losses.confusion.resize(classes <= max_confusion_classes ? classes * classes : 0);
  for (int64_t position = 0; position < std::ssize(labels); ++position) {
    const auto label = static_cast<int64_t>(labels[position]);
    if (label == ignored_label) continue;
    const double* logits = &output.at(position * classes);
    const int64_t predicted = std::max_element(logits, logits + classes) - logits;
    losses.step_statistics.score += predicted == label ? 1 : 0;
    losses.step_statistics.scored += 1;
    losses.class_counts[label] += predicted == label ? 1 : 0;
    losses.class_counts[classes + label] += 1;
    losses.class_counts[2 * classes + predicted] += 1;
    if (!losses.confusion.empty()) losses.confusion[label * classes + predicted] += 1;
  }
}

double softplus(double z) { return z > 40 ? z : std::log1p(std::exp(z)); }

void add_value_loss(LossKind kind, const Values& output, const Values& targets, Losses& losses) {
  for (size_t i = 0; i < output.size(); ++i) {
    const double z = output[i], t = targets.at(i), error = z - t, distance = std::abs(error);
    if (std::isnan(t)) continue;
    losses.step_statistics.divisor = ++losses.step_statistics.scored;
    const double sign = error == 0 ? 0 : error / distance;
    const auto add = [&](double loss, double gradient, double score) {
      losses.step_statistics.loss += loss;
      losses.step_statistics.score += score;
      losses.doutput[i] = gradient;
      losses.doutput_sizes[i] = 1;
    };
    if (kind == LossKind::mse) add(error * error, 2 * error, distance);
    if (kind == LossKind::l1) add(distance, sign, distance);
    if (kind == LossKind::huber && distance < 1) add(error * error / 2, error, distance);
    if (kind == LossKind::huber && !(distance < 1)) add(distance - 0.5, sign, distance);
    if (kind == LossKind::bce) {
      add(t * softplus(-z) + (1 - t) * softplus(z), 1 / (1 + std::exp(-z)) - t, (z > 0) == (t > 0.5) ? 1 : 0);
    }
  }
}

}  // namespace

Losses loss(const LossOptions& options, const Shape& shape, const Values& output, const Values& targets) {
  Losses losses{.doutput = Values(output.size()), .doutput_sizes = Values(output.size())};
  if (options.target_kind() == TargetKind::values) {
    add_value_loss(options.kind, output, targets, losses);
    return losses;
  }
  const Values logs = log_softmax(shape.channels, output);
  if (options.kind == LossKind::dice) {
    add_dice(shape, logs, targets, losses);
  } else {
    add_cross_entropy(options, shape.channels, logs, targets, losses);
  }
  add_predictions(shape.channels, output, targets, losses);
  return losses;
}

}  // namespace hpctrain::models::test::reference
