#include "models/frontends/pt2/aten/rules.hpp"
#include "models/ops/elementwise/comparisons.hpp"

// The ops that make tensors, fill them or change their types. Every type is held as floats.

namespace hpctrain::models::pt2 {
namespace {

/// It has the result's shape, and its samples lie as those of `self` do.
Tensor spread(Call& call, const Tensor& x) {
  Tensor result = expand(x, call.result());
  const bool is_like_self = call.has("self") && call.info_of("self").axes == call.result();
  if (is_like_self) result.run = joint_run(with_rank(x, result.rank()), call.self());
  return result;
}

Tensor converted(const Tensor& x, ScalarType from, ScalarType to) {
  if (to == ScalarType::boolean) return from == to ? x : as_mask(x);
  if (is_floating(to) || !is_floating(from)) return x;
  const Tensor zero = scalar(*x.scope, 0);
  return tested(x, [&](const Tensor& each) {
    return map<ops::Floor>(combine<ops::Maximum>(each, zero)) - map<ops::Floor>(combine<ops::Maximum>(each * -1, zero));
  });
}

Tensor to_type(Call& call) {
  const ScalarType from = call.info_of("self").type, to = call.result_info().type;
  if (from != to) return converted(call.self(), from, to);
  if (call.node.op != "_to_copy" && !call.flag("copy") &&
      call.info_of("self").is_contiguous == call.result_info().is_contiguous)
    call.write_back = [](const Tensor& /*base*/, const Tensor& view) { return view; };
  return call.self();
}

/// A write through it changes its base's values, and leaves the gradient as it was.
Tensor detached(Call& call) {
  call.write_back = [](const Tensor& base, const Tensor& view) { return base + map<ops::Detach>(view - base); };
  return map<ops::Detach>(call.self());
}

Tensor evenly_spaced(Call& call, double start, double step) {
  const Tensor numbers = constant(call.scope, call.result(), [=](int64_t index) { return start + index * step; });
  return converted(numbers, ScalarType::float32, call.result_info().type);
}

Tensor grid_axis(Call& call) {
  Axes axes(call.result().size());
  const size_t axis =
      call.text("indexing") == "xy" && axes.size() > 1 && call.output < 2 ? 1 - call.output : call.output;
  axes.at(axis) = call.result().at(axis);
  return expand(reshape(call.tensors("tensors").at(call.output), axes), call.result());
}

}  // namespace

Rules factory_rules() {
  Rules rules{
      {"arange", [](Call& call) { return evenly_spaced(call, call.number("start", 0), call.number("step", 1)); }},
      {"linspace",
       [](Call& call) {
         const double start = call.number("start");
         return evenly_spaced(call, start, (call.number("end") - start) / std::max(call.number("steps") - 1, 1.0));
       }},
      {"eye",
       [](Call& call) {
         const int64_t columns = call.result().at(1).size;
         return constant(call.scope, call.result(), [=](int64_t index) { return index / columns == index % columns; });
       }},
      {"meshgrid", grid_axis},
      {"broadcast_tensors", [](Call& call) { return expand(call.tensors("tensors").at(call.output), call.result()); }},
      {"scalar_tensor", [](Call& call) { return call.tensor("s"); }},
      {"fill", [](Call& call) { return spread(call, call.tensor("value")); }},
      {"copy",
       [](Call& call) {
         return spread(call, converted(call.tensor("src"), call.info_of("src").type, call.result_info().type));
       }},
      {"detach", detached},
  };
  for (const char* name : {"zeros", "zeros_like", "new_zeros", "zero", "empty", "empty_like", "new_empty"})
    rules[name] = [](Call& call) { return spread(call, scalar(call.scope, 0)); };
  for (const char* name : {"ones", "ones_like", "new_ones"})
    rules[name] = [](Call& call) { return spread(call, scalar(call.scope, 1)); };
  for (const char* name : {"full", "full_like", "new_full"})
    rules[name] = [](Call& call) { return spread(call, call.tensor("fill_value")); };
  for (const char* name : {"clone", "lift_fresh_copy"}) rules[name] = [](Call& call) { return call.self(); };
  for (const char* name : {"to", "_to_copy", "type_as"}) rules[name] = to_type;
  return rules;
}

}  // namespace hpctrain::models::pt2
