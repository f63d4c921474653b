#pragma once

#include "models/frontends/pt2/call.hpp"

// ATen's ops, by family. To add one, give its family a row.

namespace hpctrain::models::pt2 {

Rules view_rules();
Rules indexing_rules();
Rules factory_rules();
Rules pointwise_rules();
Rules reduction_rules();
Rules product_rules();
Rules norm_rules();
Rules window_rules();
Rules draw_rules();

// What one family lends to others.

/// The WriteBack of a view that repeats elements.
Tensor refuse_write(const Tensor& base, const Tensor& view);
Tensor power(const Tensor& x, double exponent);
Tensor max_along(Tensor x, const std::vector<int>& axes);
Tensor softmax(const Tensor& x, int axis);
Tensor matmul(const Tensor& a, const Tensor& b);
/// Adds a vector along `axis`, if there is one.
Tensor add_bias(const Tensor& x, int axis, const std::optional<Tensor>& bias);
/// A vector, as it broadcasts along `axis` of `x`.
Tensor along(const Tensor& vector, const Tensor& x, int axis);
/// Weights as a convolution or a linear layer takes them.
Value weights_of(const Tensor& weights);
/// Whether a kernel can take it as a parameter, and add to its gradient.
bool is_plain_vector(const Tensor& x, int64_t length);
Tensor dropout(const Call& call, const Tensor& x, double probability);
/// A mask of where a uniform draw is at least `bound`. In evaluation it is the chance of that.
Tensor is_at_least(const Tensor& draw, double bound);
/// Applies a function that gives masks. For a drawn mask it does so in a form that keeps the mean right in evaluation.
Tensor tested(const Tensor& x, const std::function<Tensor(const Tensor&)>& test);
/// A mask of where `x` is not zero.
Tensor as_mask(const Tensor& x);

}  // namespace hpctrain::models::pt2
