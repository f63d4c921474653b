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
/// 1 with `probability` and otherwise 0, for each element. In evaluation it is that probability.
Tensor bernoulli(const Call& call, const Tensor& like, double probability);

}  // namespace hpctrain::models::pt2
