#include "runtime/validation/overlap_metrics.hpp"

#include <limits>

namespace hpctrain::validation {

void add_overlap_metrics(output::Scores& scores, std::span<const double> counts) {
  const size_t classes = counts.size() / 3;
  scores.dice_by_class.assign(classes, std::numeric_limits<double>::quiet_NaN());
  double iou = 0;
  double occurring = 0;
  double dice = 0;
  double foreground = 0;
  for (size_t index = 0; index < classes; ++index) {
    const double both = counts[index];
    const double sizes = counts[classes + index] + counts[2 * classes + index];
    if (sizes == 0) continue;
    iou += both / (sizes - both);
    occurring += 1;
    scores.dice_by_class[index] = 2 * both / sizes;
    if (index == 0) continue;
    dice += scores.dice_by_class[index];
    foreground += 1;
  }
  scores.metrics.emplace_back("iou", occurring > 0 ? iou / occurring : 0);
  if (foreground > 0) scores.metrics.emplace_back("dice", dice / foreground);
}

}  // namespace hpctrain::validation
