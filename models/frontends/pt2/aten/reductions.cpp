#include <algorithm>
#include <cmath>

#include "models/frontends/pt2/aten/rules.hpp"
#include "models/frontends/pt2/batch_view.hpp"
#include "models/ops/elementwise/comparisons.hpp"
#include "models/ops/elementwise/transcendental.hpp"
#include "models/ops/softmax.hpp"

namespace hpctrain::models::pt2 {
namespace {

using Reduction = std::function<Tensor(Call& call, const Tensor& x, const std::vector<int>& axes)>;

/// The recorded shape says whether the axes are kept.
Rules::mapped_type reducing(Reduction reduction) {
  return [reduce = std::move(reduction)](Call& call) {
    const Tensor x = call.self();
    return reshape(reduce(call, x, call.axes("dim", x.rank())), call.result());
  };
}

Tensor variance(Call& call, const Tensor& x, const std::vector<int>& axes) {
  if (call.output == 1) return mean(x, axes);
  double count = 1;
  for (const int axis : axes) count *= x.size(axis);
  const Tensor spread =
      sum(power(x - mean(x, axes), 2), axes) * (1 / (count - call.number("correction", call.number("unbiased", 1))));
  return call.node.op.starts_with("std") ? power(spread, 0.5) : spread;
}

Tensor vector_norm(Call& call, const Tensor& x, const std::vector<int>& axes) {
  const double order = call.number("ord", call.number("p", 2));
  if (order == 2) return power(sum(x * x, axes), 0.5);
  if (order == HUGE_VAL) return max_along(map<ops::Abs>(x), axes);
  if (!(order >= 1)) throw unsupported("for an order below 1");
  return power(sum(power(map<ops::Abs>(x), order), axes), 1 / order);
}

/// With `sign` -1 it is the minimum.
Rules::mapped_type extremum(double sign) {
  return [sign](Call& call) {
    if (call.has("other")) return combine<ops::Maximum>(call.self() * sign, call.tensor("other") * sign) * sign;
    if (call.output == 1) throw unsupported("for its indices");
    const Tensor x = call.self();
    return reshape(max_along(x * sign, call.axes("dim", x.rank())) * sign, call.result());
  };
}

Tensor log_sum_exp(const Tensor& x, const std::vector<int>& axes) {
  const Tensor top = map<ops::Detach>(max_along(x, axes));
  return map<ops::Log>(sum(map<ops::Exp>(x - top), axes)) + top;
}

Tensor cosine_similarity(Call& call) {
  const int rank = std::max(call.tensor("x1").rank(), call.tensor("x2").rank()), axis = call.axis("dim", rank, 1);
  const auto unit = [&](const char* name) {
    const Tensor x = with_rank(call.tensor(name), rank);
    return x / combine<ops::Maximum>(power(sum(x * x, {axis}), 0.5), scalar(call.scope, call.number("eps", 1e-8)));
  };
  const Tensor first = unit("x1");
  return reshape(sum(first * unit("x2"), {axis}), call.result());
}

Tensor running_sum(Call& call) {
  const Tensor x = call.self();
  const int axis = call.axis("dim", x.rank());
  Taps taps{x.size(axis)};
  for (int64_t row = 0; row < taps.sources; taps.end_row(), ++row) {
    for (int64_t source = 0; source <= row; ++source) taps.add(source, 1);
  }
  return resample(x, axis, taps);
}

}  // namespace

// Each round halves the axis. The halves of an odd length share the middle element.
Tensor max_along(Tensor x, const std::vector<int>& axes) {
  for (const int axis : axes) {
    for (int64_t size = x.size(axis); size > 1; size = x.size(axis)) {
      const int64_t half = ceil_div(size, 2);
      x = combine<ops::Maximum>(slice(x, axis, 0, half), slice(x, axis, size - half, half));
    }
  }
  return x;
}

Tensor softmax(const Tensor& x, int axis) {
  if (!x.has_samples()) return map<ops::Exp>(x - log_sum_exp(x, {axis}));
  const BatchView batch(x, axis);
  return batch.restore(x.graph().add(ops::SoftmaxOp(1), {batch.value}));
}

Rules reduction_rules() {
  using Along = const std::vector<int>&;
  Rules rules{
      {"sum", reducing([](Call&, const Tensor& x, Along axes) { return sum(x, axes); })},
      {"mean", reducing([](Call&, const Tensor& x, Along axes) { return mean(x, axes); })},
      {"logsumexp", reducing([](Call&, const Tensor& x, Along axes) { return log_sum_exp(x, axes); })},
      {"cumsum", running_sum},
      {"softmax", [](Call& call) { return softmax(call.self(), call.axis("dim", call.self().rank())); }},
      {"log_softmax",
       [](Call& call) { return call.self() - log_sum_exp(call.self(), {call.axis("dim", call.self().rank())}); }},
  };
  for (const char* name : {"var", "std", "var_mean", "std_mean"}) rules[name] = reducing(variance);
  for (const char* name : {"linalg_vector_norm", "norm"}) rules[name] = reducing(vector_norm);
  rules["linalg_norm"] = reducing([](Call& call, const Tensor& x, Along axes) {
    if (axes.size() > 1 && call.has("ord")) throw unsupported("for a matrix norm");
    return vector_norm(call, x, axes);
  });
  rules["cosine_similarity"] = cosine_similarity;
  for (const char* name : {"max", "amax"}) rules[name] = extremum(1);
  for (const char* name : {"min", "amin"}) rules[name] = extremum(-1);
  return rules;
}

}  // namespace hpctrain::models::pt2
