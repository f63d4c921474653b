#include <cfloat>

#include "models/frontends/pt2/aten/rules.hpp"
#include "models/frontends/pt2/batch_view.hpp"
#include "models/ops/batch_norm.hpp"
#include "models/ops/group_norm.hpp"
#include "models/ops/layer_norm.hpp"

// A norm runs in its kernel wherever that takes its input, and is otherwise written as other ops.

namespace hpctrain::models::pt2 {
namespace {

std::vector<int> axes_from(int first, const Tensor& x) {
  std::vector<int> axes;
  for (int axis = first; axis < x.rank(); ++axis) axes.push_back(axis);
  return axes;
}

Tensor standardised(const Tensor& x, const std::vector<int>& axes, double eps) {
  const Tensor centred = x - mean(x, axes);
  return centred * map<ops::Rsqrt>(mean(centred * centred, axes), eps);
}

/// A norm's optional weight and bias, for the channels along `axis`.
struct ScaleAndShift {
  ScaleAndShift(const Call& call, int along_axis)
      : weight(call.optional_tensor("weight")), bias(call.optional_tensor("bias")), axis(along_axis) {}

  Tensor apply(const Tensor& x) const {
    const Tensor scaled = weight ? x * along(*weight, x, axis) : x;
    return bias ? scaled + along(*bias, x, axis) : scaled;
  }

  /// Runs a norm's op, whose inputs are x, the weight, the bias and `more`. Those that are not parameters follow it.
  template <typename Kind>
  Tensor apply_with(const Kind& op, const Tensor& x, const Values& more = {}) const {
    const BatchView batch(x, axis);
    const int64_t channels = batch.shape.channels;
    const bool are_plain =
        (!weight || is_plain_vector(*weight, channels)) && (!bias || is_plain_vector(*bias, channels));
    const auto vector = [&](const std::optional<Tensor>& given, double otherwise) {
      return value_of(given && are_plain ? *given : expand(scalar(*x.scope, otherwise), {{channels}}));
    };
    Values inputs{batch.value, vector(weight, 1), vector(bias, 0)};
    inputs.insert(inputs.end(), more.begin(), more.end());
    const Tensor y = batch.restore(x.graph().add(op, inputs));
    return are_plain ? y : apply(y);
  }

  std::optional<Tensor> weight, bias;
  int axis;
};

float eps_of(const Call& call) { return static_cast<float>(call.number("eps", 1e-5)); }

Tensor batch_norm(Call& call) {
  const Tensor x = call.self();
  const ScaleAndShift affine(call, 1);
  const bool trains = call.flag("training");
  // Weight standardisation is often written as a batch norm.
  if (!x.has_samples() && trains && !call.has("running_mean")) {
    std::vector<int> axes = axes_from(0, x);
    std::erase(axes, 1);
    return affine.apply(standardised(x, axes, eps_of(call)));
  }
  if (!call.has("running_mean"))
    throw unsupported("without running statistics, since a prediction would depend on its batch");
  if (call.info_of("running_mean").axes != Axes{x.axes.at(1)})
    throw TypeError("has running statistics that do not fit its input", "");
  const auto momentum = trains ? std::optional(static_cast<float>(call.number("momentum"))) : std::nullopt;
  const Values running =
      call.environment.running_statistics(call.name_of("running_mean"), call.name_of("running_var"), momentum);
  return affine.apply_with(ops::BatchNormOp(eps_of(call)), x, running);
}

Tensor group_norm(Call& call, int64_t groups) {
  const Tensor x = call.self();
  const ScaleAndShift affine(call, 1);
  if (groups < 1 || x.size(1) % groups != 0) throw TypeError("has groups that do not divide its channels", "");
  if (x.axes[0] == sample_axis) return affine.apply_with(ops::GroupNormOp(groups, eps_of(call)), x);
  const Tensor flat = flatten(x, 1, x.rank());
  const Tensor grouped = reshape(flat, {x.axes[0], {groups}, {flat.size(1) / groups}});
  return affine.apply(reshape(standardised(grouped, {2}, eps_of(call)), x.axes));
}

Tensor instance_norm(Call& call) {
  if (call.has("running_mean")) throw unsupported("with running statistics");
  return group_norm(call, call.self().size(1));
}

int first_normalised_axis(const Call& call) {
  return wrap_axis(-std::ssize(call.integers("normalized_shape")), call.self().rank());
}

Tensor layer_norm(Call& call) {
  const int first = first_normalised_axis(call);
  const Tensor x = flatten(call.self(), first, call.self().rank());
  const ScaleAndShift affine(call, first);
  return reshape(x.has_samples() ? affine.apply_with(ops::LayerNormOp(1, eps_of(call)), x)
                                 : affine.apply(standardised(x, {first}, eps_of(call))),
                 call.result());
}

Tensor rms_norm(Call& call) {
  const Tensor x = call.self();
  const Tensor y =
      x * map<ops::Rsqrt>(mean(x * x, axes_from(first_normalised_axis(call), x)), call.number("eps", FLT_EPSILON));
  return call.has("weight") ? y * call.tensor("weight") : y;
}

Tensor weight_norm(Call& call) {
  const Tensor v = call.tensor("v");
  std::vector<int> axes = axes_from(0, v);
  std::erase(axes, call.integer("dim", 0));
  return v * (call.tensor("g") * map<ops::Rsqrt>(sum(v * v, axes)));
}

}  // namespace

Rules norm_rules() {
  return {{"batch_norm", batch_norm},
          {"group_norm", [](Call& call) { return group_norm(call, call.integer("num_groups")); }},
          {"instance_norm", instance_norm},
          {"layer_norm", layer_norm},
          {"rms_norm", rms_norm},
          {"_weight_norm", weight_norm}};
}

}  // namespace hpctrain::models::pt2
