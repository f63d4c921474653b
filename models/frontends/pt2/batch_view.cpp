#include "models/frontends/pt2/batch_view.hpp"

#include "models/ops/views.hpp"

namespace hpctrain::models::pt2 {

BatchView::BatchView(const Tensor& x, int channel_axis) : x_(x) {
  const int samples = x.sample_axis();
  if (samples < 0) throw TypeError("is supported only on tensors that have samples", "");
  x.size(channel_axis);
  const int64_t rest = x.axes[samples].size / x.run;
  Axes split{{rest}, sample_axis, {x.run}}, axes = x.axes;
  std::erase(split, Axis{});
  parts_ = static_cast<int>(split.size());
  axes.insert(axes.erase(axes.begin() + samples), split.begin(), split.end());

  order_ = {samples + (rest > 1 ? 1 : 0), channel_axis + (channel_axis > samples ? parts_ - 1 : 0)};
  for (int axis = 0; axis < std::ssize(axes); ++axis) {
    if (axis != order_[0] && axis != order_[1]) order_.push_back(axis);
  }
  Tensor batch = permute(reshape(x, axes), order_);
  if (batch.rank() > 5) {
    merged_.assign(batch.axes.begin() + 2, batch.axes.end() - 2);
    batch = flatten(batch, 2, batch.rank() - 3);
  }
  value = activation_of(batch);
  shape = sample_shape(x.graph().type(value));
}

Tensor BatchView::restore(Value y) const {
  Tensor batch{x_.scope, x_.graph().type(y).axes, y};
  if (!merged_.empty()) {
    Axes axes = batch.axes;
    axes.insert(axes.erase(axes.begin() + 2), merged_.begin(), merged_.end());
    batch = reshape(batch, axes);
  }
  return flatten(permute(batch, ops::inverse_order(order_)), x_.sample_axis(), x_.sample_axis() + parts_ - 1);
}

const Shape& BatchView::with_spatial_axes(int count) const {
  if (x_.sample_axis() >= x_.rank() - count) throw mixes_samples();
  if (count == 3 && !merged_.empty())
    throw TypeError("works in 3-D on a batch that has been merged with another axis", "");
  return shape;
}

}  // namespace hpctrain::models::pt2
