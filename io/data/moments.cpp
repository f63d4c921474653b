#include "io/data/moments.hpp"

#include <algorithm>
#include <cmath>

namespace hpctrain::data {

void Moments::add(double value) {
  if (!std::isfinite(value)) {
    ++not_finite_;
    infinite_ += std::isinf(value) ? 1 : 0;
    return;
  }
  if (count_++ == 0) origin_ = value;
  least_ = std::min(least_, value);
  greatest_ = std::max(greatest_, value);
  sum_ += value - origin_;
  squares_ += (value - origin_) * (value - origin_);
}

void Moments::merge(const Moments& other) {
  not_finite_ += other.not_finite_;
  infinite_ += other.infinite_;
  if (other.count_ == 0) return;
  if (count_ == 0) origin_ = other.origin_;
  const double shift = other.origin_ - origin_;
  const auto count = static_cast<double>(other.count_);
  squares_ += other.squares_ + 2 * shift * other.sum_ + count * shift * shift;
  sum_ += other.sum_ + count * shift;
  count_ += other.count_;
  least_ = std::min(least_, other.least_);
  greatest_ = std::max(greatest_, other.greatest_);
}

double Moments::deviation() const {
  const double offset = sum_ / static_cast<double>(count_);
  return std::sqrt(std::max(squares_ / static_cast<double>(count_) - offset * offset, 0.0));
}

double Moments::usable_deviation() const {
  return least_ < greatest_ && std::isnormal(static_cast<float>(deviation())) ? deviation() : 1;
}

}  // namespace hpctrain::data
