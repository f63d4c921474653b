#include <cmath>
#include <numbers>

#include "models/frontends/pt2/aten/rules.hpp"
#include "models/ops/registry.hpp"

namespace hpctrain::models::pt2 {
namespace {

template <typename Kind>
Tensor of_self(Call& call) {
  return map<Kind>(call.self());
}

Tensor scaled_other(const Call& call) { return call.tensor("other") * call.number("alpha", 1); }

Tensor is_above(const Tensor& a, const Tensor& b) { return combine<ops::Greater>(a, b); }

Tensor sign_of(const Tensor& x) { return is_above(x, scalar(*x.scope, 0)) - is_above(scalar(*x.scope, 0), x); }

Tensor truncated(const Tensor& x) { return sign_of(x) * map<ops::Floor>(map<ops::Abs>(x)); }

/// A true division, since multiplying by the inverse could fall short of a whole number.
Tensor floor_quotient(const Tensor& a, const Tensor& b) { return map<ops::Floor>(combine<ops::Div>(a, b)); }

Tensor divided(Call& call) {
  const Tensor a = call.self(), b = call.tensor("other");
  const std::string mode = call.text("rounding_mode");
  return mode == "floor" ? floor_quotient(a, b) : mode == "trunc" ? truncated(combine<ops::Div>(a, b)) : a / b;
}

Tensor raised(Call& call) {
  const Tensor base = call.self(), exponent = call.tensor("exponent");
  if (exponent.numbers && exponent.rank() == 0) return power(base, exponent.numbers->front());
  return combine<ops::Pow>(base, exponent);
}

Tensor clamped(Tensor x, const std::optional<Tensor>& least, const std::optional<Tensor>& most) {
  if (least && most && least->rank() + most->rank() == 0 && single_number(*least) == 0.0F &&
      single_number(*most) == 6.0F)
    return map<ops::Relu6>(x);
  if (least) x = combine<ops::Maximum>(x, *least, 1);
  return most ? combine<ops::Minimum>(x, *most, 1) : x;
}

/// A uniform draw that is compared with a number is a Bernoulli draw.
Tensor compared(Call& call, bool is_greater, bool allows_equal) {
  const Tensor x = call.self(), other = call.tensor("other");
  if (const std::optional<float> bound = single_number(other); bound && x.uniform)
    return is_greater ? is_at_least(x, *bound) : logical_not(is_at_least(x, *bound));
  return tested(x, [&](const Tensor& each) {
    const Tensor strictly = is_greater ? is_above(each, other) : is_above(other, each);
    return allows_equal ? strictly + combine<ops::Equal>(each, other) : strictly;
  });
}

Tensor equals_other(Call& call) {
  return tested(call.self(), [&](const Tensor& each) { return combine<ops::Equal>(each, call.tensor("other")); });
}

/// Stochastic depth is often written as floor(keep + rand).
Tensor floored(Call& call) {
  const Tensor x = call.self();
  return x.uniform && x.uniform->from >= 0 && x.uniform->from <= 1 ? is_at_least(x, 1) : map<ops::Floor>(x);
}

Tensor mask_of(const Call& call, const char* name) {
  if (call.result_info().type != ScalarType::boolean) throw unsupported("on integers");
  const bool is_mask = !call.argument(name).tensors.empty() && call.info_of(name).type == ScalarType::boolean;
  return is_mask ? call.tensor(name) : as_mask(call.tensor(name));
}

Tensor either(Call& call) {
  return logical_not(logical_not(mask_of(call, "self")) * logical_not(mask_of(call, "other")));
}

Tensor added(Call& call) {
  return call.result_info().type == ScalarType::boolean ? either(call) : call.self() + scaled_other(call);
}

Tensor with_slopes(Call& call) {
  const Tensor x = call.self();
  return combine<ops::Prelu>(x, along(call.tensor("weight"), x, std::min(1, x.rank() - 1)));
}

Tensor gated(Call& call) {
  const Tensor x = call.self();
  const int axis = call.axis("dim", x.rank(), -1);
  const int64_t half = x.size(axis) / 2;
  return slice(x, axis, 0, half) * map<ops::Sigmoid>(slice(x, axis, half, half));
}

Rules activation_rules() {
  return {
      {"relu", of_self<ops::Relu>},
      {"relu6", of_self<ops::Relu6>},
      {"silu", of_self<ops::Silu>},
      {"sigmoid", of_self<ops::Sigmoid>},
      {"tanh", of_self<ops::Tanh>},
      {"hardsigmoid", of_self<ops::HardSigmoid>},
      {"hardswish", of_self<ops::HardSwish>},
      {"hardtanh",
       [](Call& call) {
         return clamped(call.self(), scalar(call.scope, call.number("min_val", -1)),
                        scalar(call.scope, call.number("max_val", 1)));
       }},
      {"gelu",
       [](Call& call) {
         return call.text("approximate") == "tanh" ? of_self<ops::GeluTanh>(call) : of_self<ops::Gelu>(call);
       }},
      {"leaky_relu", [](Call& call) { return map<ops::LeakyRelu>(call.self(), call.number("negative_slope", 0.01)); }},
      {"prelu", with_slopes},
      {"elu",
       [](Call& call) {
         if (call.number("input_scale", 1) != 1) throw unsupported("with an input_scale");
         return map<ops::Elu>(call.self(), call.number("alpha", 1)) * call.number("scale", 1);
       }},
      {"selu", [](Call& call) { return map<ops::Elu>(call.self(), 1.6732632423543772) * 1.0507009873554805; }},
      {"celu",
       [](Call& call) {
         return map<ops::Elu>(call.self() * (1 / call.number("alpha", 1)), 1) * call.number("alpha", 1);
       }},
      {"softplus",
       [](Call& call) {
         return map<ops::Softplus>(call.self() * call.number("beta", 1)) * (1 / call.number("beta", 1));
       }},
      {"log_sigmoid", [](Call& call) { return map<ops::Softplus>(call.self() * -1) * -1; }},
      {"mish", [](Call& call) { return call.self() * map<ops::Tanh>(of_self<ops::Softplus>(call)); }},
      {"glu", gated},
  };
}

Rules logic_rules() {
  Rules rules{
      {"gt", [](Call& call) { return compared(call, true, false); }},
      {"ge", [](Call& call) { return compared(call, true, true); }},
      {"lt", [](Call& call) { return compared(call, false, false); }},
      {"le", [](Call& call) { return compared(call, false, true); }},
      {"eq", equals_other},
      {"ne", [](Call& call) { return logical_not(equals_other(call)); }},
      {"isnan", [](Call& call) { return logical_not(combine<ops::Equal>(call.self(), call.self())); }},
      {"where", [](Call& call) { return where(call.tensor("condition"), call.tensor("self"), call.tensor("other")); }},
      {"masked_fill", [](Call& call) { return where(call.tensor("mask"), call.tensor("value"), call.self()); }},
  };
  for (const char* name : {"logical_not", "bitwise_not"})
    rules[name] = [](Call& call) { return logical_not(mask_of(call, "self")); };
  for (const char* name : {"logical_and", "bitwise_and", "__and__"})
    rules[name] = [](Call& call) { return mask_of(call, "self") * mask_of(call, "other"); };
  for (const char* name : {"logical_or", "bitwise_or", "__or__"}) rules[name] = either;
  return rules;
}

}  // namespace

Tensor power(const Tensor& x, double exponent) {
  if (exponent == 0.5) return map<ops::Sqrt>(x);
  if (exponent == -0.5) return map<ops::Rsqrt>(x);
  if (exponent != std::floor(exponent) || std::abs(exponent) > 0x1p16)
    return combine<ops::Pow>(x, scalar(*x.scope, exponent));
  if (exponent < 0) return scalar(*x.scope, 1) / power(x, -exponent);
  if (exponent < 2) return exponent == 1 ? x : map<ops::Zero>(x) + 1;
  const Tensor root = power(x, std::floor(exponent / 2));
  return std::fmod(exponent, 2) == 0 ? root * root : root * root * x;
}

Rules pointwise_rules() {
  Rules rules{
      {"add", added},
      {"sub", [](Call& call) { return call.self() - scaled_other(call); }},
      {"rsub", [](Call& call) { return call.tensor("other") - call.self() * call.number("alpha", 1); }},
      {"mul", [](Call& call) { return call.self() * call.tensor("other"); }},
      {"div", divided},
      {"true_divide", divided},
      {"floor_divide", [](Call& call) { return floor_quotient(call.self(), call.tensor("other")); }},
      {"remainder",
       [](Call& call) {
         return call.self() - floor_quotient(call.self(), call.tensor("other")) * call.tensor("other");
       }},
      {"addcmul",
       [](Call& call) {
         return call.self() + call.tensor("tensor1") * call.tensor("tensor2") * call.number("value", 1);
       }},
      {"addcdiv",
       [](Call& call) {
         return call.self() + call.tensor("tensor1") / call.tensor("tensor2") * call.number("value", 1);
       }},
      {"lerp", [](Call& call) { return call.self() + (call.tensor("end") - call.self()) * call.tensor("weight"); }},
      {"neg", [](Call& call) { return call.self() * -1; }},
      {"pow", raised},
      {"square", [](Call& call) { return power(call.self(), 2); }},
      {"reciprocal", [](Call& call) { return power(call.self(), -1); }},
      {"sqrt", of_self<ops::Sqrt>},
      {"rsqrt", of_self<ops::Rsqrt>},
      {"exp", of_self<ops::Exp>},
      {"log", of_self<ops::Log>},
      {"log2", [](Call& call) { return of_self<ops::Log>(call) * std::numbers::log2e; }},
      {"log10", [](Call& call) { return of_self<ops::Log>(call) * std::numbers::log10e; }},
      {"log1p", of_self<ops::Log1p>},
      {"erf", of_self<ops::Erf>},
      {"sin", of_self<ops::Sin>},
      {"cos", of_self<ops::Cos>},
      {"tan", [](Call& call) { return of_self<ops::Sin>(call) / of_self<ops::Cos>(call); }},
      {"abs", of_self<ops::Abs>},
      {"sign", [](Call& call) { return sign_of(call.self()); }},
      {"floor", floored},
      {"ceil", [](Call& call) { return map<ops::Floor>(call.self() * -1) * -1; }},
      {"trunc", [](Call& call) { return truncated(call.self()); }},
      {"maximum", [](Call& call) { return combine<ops::Maximum>(call.self(), call.tensor("other")); }},
      {"minimum", [](Call& call) { return combine<ops::Minimum>(call.self(), call.tensor("other")); }},
  };
  for (const char* name : {"clamp", "clip", "clamp_min", "clamp_max"})
    rules[name] = [](Call& call) {
      return clamped(call.self(), call.optional_tensor("min"), call.optional_tensor("max"));
    };
  rules.merge(activation_rules());
  rules.merge(logic_rules());
  return rules;
}

}  // namespace hpctrain::models::pt2
