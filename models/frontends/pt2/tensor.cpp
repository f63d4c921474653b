#include "models/frontends/pt2/tensor.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "models/ops/concat.hpp"
#include "models/ops/elementwise/add.hpp"
#include "models/ops/elementwise/comparisons.hpp"
#include "models/ops/global_avg_pool.hpp"

namespace hpctrain::models::pt2 {
namespace {

constexpr double most_folded_numbers = 0x1p28;

int64_t elements_of(std::span<const Axis> axes) {
  int64_t count = 1;
  for (const Axis& axis : axes) count *= axis.size;
  return count;
}

int64_t elements_after(const Axes& axes, int axis) { return elements_of(std::span(axes).subspan(axis + 1)); }

Axes at_least_one(const Axes& axes) { return axes.empty() ? Axes(1) : axes; }

Tensor holding(Scope& scope, const Axes& axes, std::vector<float> numbers) {
  return {&scope, axes, {}, std::make_shared<const std::vector<float>>(std::move(numbers))};
}

/// Calls `visit(index, offset)` for each element of `axes`, where the offset follows `strides`.
template <typename Visit>
void walk(const Axes& axes, const std::vector<int64_t>& strides, const Visit& visit) {
  std::vector<int64_t> at(axes.size());
  for (int64_t index = 0, offset = 0, count = elements_of(axes); index < count; ++index) {
    visit(index, offset);
    for (size_t axis = axes.size(); axis-- > 0; at[axis] = 0) {
      offset += strides[axis];
      if (++at[axis] < axes[axis].size) break;
      offset -= at[axis] * strides[axis];
    }
  }
}

/// They are 0 along the axes of length 1, so that those repeat.
std::vector<int64_t> strides_of(const Axes& axes) {
  std::vector<int64_t> strides(axes.size());
  for (int axis = 0; axis < std::ssize(axes); ++axis)
    strides[axis] = axes[axis].size == 1 ? 0 : elements_after(axes, axis);
  return strides;
}

Tensor gathered(const Tensor& x, const Axes& axes, const std::vector<int64_t>& strides) {
  std::vector<float> numbers = x.scope->allocate(axes);
  walk(axes, strides, [&](int64_t index, int64_t offset) { numbers[index] = (*x.numbers)[offset]; });
  return holding(*x.scope, axes, std::move(numbers));
}

Axes with_size(const Tensor& x, int axis, int64_t size) {
  x.size(axis);
  Axes axes = x.axes;
  axes[axis] = {size};
  return axes;
}

bool is_activation(const Tensor& x) { return x.value && x.graph().type(x.value).element == Element::activation; }

/// What depends on the parameters alone stays in float32, as do a reduction's results until they meet activations.
Value add_formula(Graph& graph, const ops::Formula& formula, float attribute, Value x, Value other) {
  ops::ElementwiseOp op(formula, attribute);
  if (other && graph.type(other).element == Element::activation) op.type = {Element::activation, graph.type(x).axes};
  return graph.add(op, {x, other});
}

Axes reduced(const Tensor& x, const std::vector<int>& axes) {
  Axes result = x.axes;
  for (const int axis : axes) result.at(axis) = {std::min<int64_t>(x.size(axis), 1)};
  return result;
}

/// Reduces beneath a pending permutation, if there is one.
std::optional<Tensor> reduced_beneath(Tensor (*reduce)(const Tensor&, const std::vector<int>&), const Tensor& x,
                                      std::vector<int> axes) {
  const auto order = pending_permutation(x);
  if (!order) return std::nullopt;
  for (int& axis : axes) axis = order->at(axis);
  return permute(reduce(permute(x, ops::inverse_order(*order)), axes), *order);
}

}  // namespace

size_t Scope::charge(const Axes& axes) {
  double count = 1;
  for (const Axis& axis : axes) count *= axis.size;
  if ((folded += count) > most_folded_numbers) throw TypeError("takes the model's constants past 2^28 numbers", "");
  return static_cast<size_t>(count);
}

int64_t Tensor::size(int axis) const {
  if (axes.at(axis).per != Axis::Per::fixed) throw mixes_samples();
  return axes[axis].size;
}

int Tensor::sample_axis() const {
  const auto found = std::ranges::find(axes, Axis::Per::sample, &Axis::per);
  return found == axes.end() ? -1 : static_cast<int>(found - axes.begin());
}

bool Tensor::is_empty() const { return std::ranges::count(axes, 0, &Axis::size) > 0; }

TypeError mixes_samples() {
  return {"mixes the samples of a batch, or picks among them, which only batch norm may do", ""};
}

Tensor constant(Scope& scope, const Axes& axes, const std::function<double(int64_t)>& element) {
  std::vector<float> numbers = scope.allocate(axes);
  for (int64_t index = 0; index < std::ssize(numbers); ++index) numbers[index] = static_cast<float>(element(index));
  Tensor result = holding(scope, axes, std::move(numbers));
  if (result.has_samples() && !result.is_empty())
    throw TypeError("makes a constant that depends on the size of the batch", "");
  return result;
}

Tensor scalar(Scope& scope, double number) { return holding(scope, {}, {static_cast<float>(number)}); }

Tensor made_from(const Tensor& like, Value value) {
  return {like.scope, like.graph().type(value).axes, value, {}, {}, like.run};
}

Value value_of(const Tensor& x) {
  if (x.uniform) throw TypeError("uses torch.rand in another way than to draw a mask", "");
  if (x.is_empty()) throw TypeError("works on an empty tensor", "");
  if (x.value) return x.value;
  x.scope->charge(x.axes);
  x.scope->has_minus_infinity |= std::ranges::count(*x.numbers, -HUGE_VALF) > 0;
  return ops::reshape(x.graph(), x.graph().add_constant(*x.numbers), at_least_one(x.axes));
}

Value activation_of(const Tensor& x) {
  return ops::convert(x.graph(), value_of(x), {Element::activation, at_least_one(x.axes)});
}

std::optional<std::vector<int>> pending_permutation(const Tensor& x) {
  const Node* node = x.value ? x.graph().producer(x.value) : nullptr;
  if (!node || !node->as<ops::PermuteOp>() || !is_batch(x.graph().type(node->inputs[0]))) return std::nullopt;
  return node->as<ops::PermuteOp>()->order;
}

// A reshape leaves as many elements after a sample's index as there were, and its new axis must take that index in.
Tensor reshape(const Tensor& x, const Axes& axes) {
  if (x.axes == axes) return x;
  Tensor result = x;
  result.axes = axes;
  if (x.is_empty() && result.is_empty()) return result;
  if (Type{.axes = x.axes}.flat() != Type{.axes = axes}.flat())
    throw TypeError("reshapes " + to_string(x.axes) + " to " + to_string(axes), "");
  if (x.numbers) return result;
  if (const int axis = result.sample_axis(); axis >= 0) {
    const int64_t inner = x.run * elements_after(x.axes, x.sample_axis()), after = elements_after(axes, axis);
    if (inner % after != 0 || axes[axis].size % (inner / after) != 0) throw mixes_samples();
    result.run = inner / after;
  }
  result.value = ops::reshape(x.graph(), value_of(x), at_least_one(axes));
  return result;
}

Tensor flatten(const Tensor& x, int first, int last) {
  Axes axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis <= first || axis > last) axes.emplace_back();
    axes.back() = axes.back() * x.axes[axis];
  }
  return reshape(x, axes);
}

Tensor unsqueeze(const Tensor& x, int axis) {
  Axes axes = x.axes;
  axes.insert(axes.begin() + std::clamp(axis, 0, x.rank()), Axis{});
  return reshape(x, axes);
}

Tensor with_rank(const Tensor& x, int rank) {
  Axes axes = x.axes;
  axes.insert(axes.begin(), std::max(rank - x.rank(), 0), Axis{});
  return reshape(x, axes);
}

Tensor permute(const Tensor& x, const std::vector<int>& order) {
  const Axes axes = ops::PermuteOp(order).infer_types({{.axes = x.axes}}).front().axes;
  if (order == row_major(order.size())) return x;
  if (!x.numbers) return made_from(x, ops::permute(x.graph(), value_of(x), order));
  const std::vector<int64_t> own = strides_of(x.axes);
  std::vector<int64_t> strides(order.size());
  std::ranges::transform(order, strides.begin(), [&](int axis) { return own[axis]; });
  return gathered(x, axes, strides);
}

Tensor transpose(const Tensor& x, int first, int second) {
  std::vector<int> order = row_major(x.rank());
  std::swap(order.at(first), order.at(second));
  return permute(x, order);
}

Tensor expand(const Tensor& x, const Axes& axes) {
  Tensor from = with_rank(x, static_cast<int>(axes.size()));
  if (ops::broadcast(from.axes, axes) != axes)
    throw TypeError("expands " + to_string(x.axes) + " to " + to_string(axes), "");
  Tensor result{x.scope, axes};
  if (from.axes == axes) return from;
  if (result.is_empty()) return holding(*x.scope, axes, {});
  if (from.numbers && !result.has_samples()) return gathered(from, axes, strides_of(from.axes));
  const Value value = value_of(from);
  result.value = ops::convert(x.graph(), value, {x.graph().type(value).element, axes});
  if (result.has_samples()) result.run = from.has_samples() ? from.run : axes[result.sample_axis()].size;
  return result;
}

Tensor slice(const Tensor& x, int axis, int64_t first, int64_t count) {
  if (first == 0 && count == x.size(axis)) return x;
  if (x.numbers || count == 0) return take(x, axis, count, [=](int64_t index) { return first + index; });
  x.size(axis);
  return made_from(x, x.graph().add(ops::SliceOp(axis, first, count), {value_of(x)}));
}

Tensor concat(Tensors parts, int axis) {
  const Tensor any = parts.at(0);
  std::erase_if(parts, std::mem_fn(&Tensor::is_empty));
  if (parts.size() < 2) return parts.empty() ? any : parts[0];
  int64_t length = 0;
  for (const Tensor& part : parts) {
    if (with_size(part, axis, 0) != with_size(parts[0], axis, 0)) throw TypeError("joins tensors of unlike shapes", "");
    joint_run(part, parts[0]);
    length += part.size(axis);
  }
  if (std::ranges::all_of(parts, [](const Tensor& part) { return part.numbers != nullptr; })) {
    const Axes axes = with_size(parts[0], axis, length);
    std::vector<float> numbers = any.scope->allocate(axes);
    for (int64_t outer = 0, done = 0; done < std::ssize(numbers); ++outer) {
      for (const Tensor& part : parts) {
        const int64_t count = elements_after(part.axes, axis - 1);
        std::copy_n(&(*part.numbers)[outer * count], count, &numbers[std::exchange(done, done + count)]);
      }
    }
    return holding(*any.scope, axes, std::move(numbers));
  }
  Values values(parts.size());
  std::ranges::transform(parts, values.begin(), std::ranges::any_of(parts, is_activation) ? activation_of : value_of);
  return made_from(parts[0], ops::concatenate(any.graph(), values, axis));
}

Tensor resample(const Tensor& x, int axis, const Taps& taps) {
  const Axes axes = with_size(x, axis, taps.rows());
  x.scope->charge({{4 * std::ssize(taps.taps) + taps.rows() + taps.sources}});
  if (taps.rows() == 0 || x.is_empty()) return expand(scalar(*x.scope, 0), axes);
  if (!x.numbers) return made_from(x, ops::resample(x.graph(), value_of(x), axis, taps));
  const int64_t inner = elements_after(axes, axis);
  return constant(*x.scope, axes, [&](int64_t index) {
    const int64_t line = index / inner, start = line / taps.rows() * taps.sources;
    double total = 0;
    for (const auto& [source, weight] : taps.row(line % taps.rows()))
      total += weight * (*x.numbers)[(start + source) * inner + index % inner];
    return total;
  });
}

Tensor take(const Tensor& x, int axis, int64_t count, const std::function<int64_t(int64_t)>& source) {
  x.scope->charge({{std::max<int64_t>(count, 0)}});
  Taps taps{x.size(axis)};
  for (int64_t index = 0; index < count; taps.end_row(), ++index) {
    if (const int64_t picked = source(index); picked >= 0) taps.add(picked, 1);
  }
  return resample(x, axis, taps);
}

Tensor sum(const Tensor& x, const std::vector<int>& axes) {
  const Axes result = reduced(x, axes);
  if (result == x.axes) return x;
  if (const auto beneath = reduced_beneath(sum, x, axes)) return *beneath;
  if (!x.numbers) return made_from(x, x.graph().add(ops::SumOp({Element::float32, result}), {value_of(x)}));
  std::vector<float> totals = x.scope->allocate(result);
  walk(x.axes, strides_of(result), [&](int64_t index, int64_t offset) { totals[offset] += (*x.numbers)[index]; });
  return holding(*x.scope, result, std::move(totals));
}

Tensor mean(const Tensor& x, const std::vector<int>& axes) {
  const Axes result = reduced(x, axes);
  if (result == x.axes) return x;
  if (const auto beneath = reduced_beneath(mean, x, axes)) return *beneath;
  if (x.value && is_batch(x.graph().type(x.value)) && result[1] == x.axes[1] && elements_after(result, 1) == 1)
    return made_from(x, x.graph().add(ops::GlobalAvgPoolOp(), {x.value}));
  return sum(x, axes) * (static_cast<double>(elements_of(result)) / elements_of(x.axes));
}

int64_t joint_run(const Tensor& a, const Tensor& b) {
  if (!a.has_samples() || !b.has_samples()) return a.has_samples() ? a.run : b.run;
  if (a.run != b.run || a.rank() - a.sample_axis() != b.rank() - b.sample_axis()) throw mixes_samples();
  return a.run;
}

Tensor fold(const Tensor& a, const Tensor& b, const std::function<double(float, float)>& function) {
  if (!a.numbers || !b.numbers) throw TypeError("is supported only on constants", "");
  const int rank = std::max(a.rank(), b.rank());
  const Axes axes = ops::broadcast(with_rank(a, rank).axes, with_rank(b, rank).axes);
  const std::optional<float> single = single_number(b);
  const Tensor first = expand(a, axes), second = single ? b : expand(b, axes);
  return constant(*a.scope, axes, [&](int64_t index) {
    return function((*first.numbers)[index], (*second.numbers)[single ? 0 : index]);
  });
}

Tensor apply_formula(const ops::Formula& formula, float (*on_host)(Arguments), const Tensor& x, const Tensor* other,
                     float attribute) {
  if (x.numbers && (!other || other->numbers))
    return fold(x, other ? *other : scalar(*x.scope, 0), [=](float a, float b) { return on_host({a, b, attribute}); });
  const int rank = std::max(x.rank(), other ? other->rank() : 0);
  const Tensor first = with_rank(x, rank), second = other ? with_rank(*other, rank) : first;
  Tensor result{x.scope, {}, {}, {}, {}, joint_run(first, second)};
  result.axes = ops::broadcast(first.axes, second.axes);
  for (const Tensor* operand : {&first, &second}) {
    const auto order = operand->axes == result.axes ? pending_permutation(*operand) : std::nullopt;
    if (!order) continue;
    const auto beneath = [&](const Tensor& each) { return value_of(permute(each, ops::inverse_order(*order))); };
    result.value = ops::permute(
        x.graph(), add_formula(x.graph(), formula, attribute, beneath(first), other ? beneath(second) : Value{}),
        *order);
    return result;
  }
  result.value = add_formula(x.graph(), formula, attribute, value_of(first), other ? value_of(second) : Value{});
  return result;
}

Tensor operator+(const Tensor& a, const Tensor& b) {
  for (const auto& [draw, shift] : {std::pair(&a, &b), std::pair(&b, &a)}) {
    if (draw->uniform && single_number(*shift))
      return {
          a.scope,  draw->axes, {}, {}, Uniform{draw->uniform->from + *single_number(*shift), draw->uniform->stream},
          draw->run};
  }
  return combine<ops::Add>(a, b);
}

Tensor operator-(const Tensor& a, const Tensor& b) { return combine<ops::Sub>(a, b); }

Tensor operator*(const Tensor& a, const Tensor& b) {
  if (b.rank() == 0 && b.numbers) return a * b.numbers->front();
  return a.rank() == 0 && a.numbers ? b * a : combine<ops::Mul>(a, b);
}

Tensor operator/(const Tensor& a, const Tensor& b) {
  return b.rank() == 0 && b.numbers && !a.numbers ? a * (1.0 / b.numbers->front()) : combine<ops::Div>(a, b);
}

Tensor operator+(const Tensor& a, double b) { return b == 0 ? a : a + scalar(*a.scope, b); }

Tensor operator*(const Tensor& a, double b) { return b == 1 ? a : map<ops::Scale>(a, b); }

Tensor logical_not(const Tensor& mask) { return scalar(*mask.scope, 1) - mask; }

Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b) {
  return combine<ops::Keep>(a, condition) + combine<ops::Keep>(b, logical_not(condition));
}

std::optional<float> single_number(const Tensor& x) {
  return x.numbers && x.numbers->size() == 1 ? std::optional(x.numbers->front()) : std::nullopt;
}

}  // namespace hpctrain::models::pt2
