#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "models/frontends/pt2/aten/rules.hpp"
#include "models/frontends/pt2/batch_view.hpp"
#include "models/ops/attention.hpp"
#include "models/ops/elementwise/comparisons.hpp"
#include "models/ops/linear.hpp"
#include "models/ops/matmul.hpp"

namespace hpctrain::models::pt2 {
namespace {

constexpr double most_folded_terms = 0x1p22;

Tensor linear(const Tensor& x, const Tensor& weights, const std::optional<Tensor>& bias) {
  const int last = x.rank() - 1;
  if (!x.has_samples() || weights.has_samples()) return add_bias(matmul(x, transpose(weights, 0, 1)), last, bias);
  const BatchView batch(x, last);
  if (weights.rank() != 2 || weights.size(1) != batch.shape.channels)
    throw TypeError("has weights that do not fit its input", "");
  const Value y =
      x.graph().add(ops::linear_per_position(batch.shape, weights.size(0)), {batch.value, weights_of(weights)});
  return add_bias(batch.restore(y), last, bias);
}

/// The product where the rows of `a` hold the samples, which become an axis of the batch of matrices.
Tensor by_sample(const Tensor& a, const Tensor& b) {
  Axes axes = a.axes;
  axes.insert(axes.erase(axes.end() - 2), {{a.axes[a.rank() - 2].size / a.run, Axis::Per::sample}, {a.run}});
  const Tensor product = matmul(reshape(a, axes), unsqueeze(b, b.rank() - 2));
  return flatten(product, product.rank() - 3, product.rank() - 2);
}

/// An operand of einsum.
struct Lettered {
  Tensor tensor;
  std::string letters;

  bool has(char letter) const { return letters.find(letter) != std::string::npos; }
  Axis axis(char letter) const { return has(letter) ? tensor.axes.at(letters.find(letter)) : Axis{}; }

  /// Sums along the letters that `wanted` lacks, and gives an axis for each that it has.
  Tensor arranged(const std::string& wanted) const {
    std::vector<int> order, unwanted;
    Axes axes;
    for (const char letter : wanted) {
      if (has(letter)) order.push_back(static_cast<int>(letters.find(letter)));
      axes.push_back(axis(letter));
    }
    for (int index = 0; index < std::ssize(letters); ++index) {
      if (wanted.find(letters[index]) == std::string::npos) unwanted.push_back(index);
    }
    order.insert(order.end(), unwanted.begin(), unwanted.end());
    return reshape(permute(sum(tensor, unwanted), order), axes);
  }
};

/// The product of two operands, as a batch of matrix products. It keeps the letters in `needed`.
Lettered contracted(const Lettered& a, const Lettered& b, const std::string& needed) {
  std::string batch, rows, terms, columns, seen;
  for (const char letter : a.letters + b.letters) {
    if (seen.find(letter) != std::string::npos) continue;
    seen += letter;
    const bool in_both = a.has(letter) && b.has(letter);
    if (needed.find(letter) == std::string::npos) {
      if (in_both) terms += letter;
    } else if (in_both || (a.axis(letter) * b.axis(letter)).per == Axis::Per::sample) {
      batch += letter;
    } else {
      (a.has(letter) ? rows : columns) += letter;
    }
  }
  const auto matrices = [&](const Lettered& operand, const std::string& first, const std::string& second) {
    const Tensor x = operand.arranged(batch + first + second);
    Axes axes(x.axes.begin(), x.axes.begin() + std::ssize(batch));
    for (const std::string& group : {first, second}) {
      Axis& merged = axes.emplace_back();
      for (const char letter : group) merged = merged * operand.axis(letter);
    }
    return reshape(x, axes);
  };
  const Tensor product = matmul(matrices(a, rows, terms), matrices(b, terms, columns));
  Axes axes(product.axes.begin(), product.axes.end() - 2);
  for (const char letter : rows + columns) axes.push_back(a.axis(letter) * b.axis(letter));
  return {reshape(product, axes), batch + rows + columns};
}

/// Gives the axes of an ellipsis digits for letters, counted from the last.
std::string spelled_out(std::string letters, int rank) {
  std::erase(letters, ' ');
  if (const size_t dots = letters.find("..."); dots != std::string::npos)
    letters.replace(dots, 3,
                    std::string("0123456789").substr(10 - std::clamp<int64_t>(rank + 3 - std::ssize(letters), 0, 10)));
  const auto is_single = [&](char letter) { return std::ranges::count(letters, letter) == 1; };
  if (std::ssize(letters) != rank || !std::ranges::all_of(letters, is_single)) throw unsupported("with a diagonal");
  return letters;
}

Tensor einsum(Call& call) {
  const std::string equation = call.text("equation");
  const size_t arrow = equation.find("->");
  if (arrow == std::string::npos) throw unsupported("without '->'");
  const std::string result = spelled_out(equation.substr(arrow + 2), static_cast<int>(call.result().size()));
  const std::vector<std::string> written = split(equation.substr(0, arrow), ',');
  std::vector<Lettered> operands;
  for (const Tensor& tensor : call.tensors("tensors"))
    operands.push_back({tensor, spelled_out(written.at(operands.size()), tensor.rank())});
  Lettered total = operands.at(0);
  for (size_t next = 1; next < operands.size(); ++next) {
    std::string needed = result;
    for (size_t later = next + 1; later < operands.size(); ++later) needed += operands[later].letters;
    total = contracted(total, operands[next], needed);
  }
  return total.arranged(result);
}

std::optional<Tensor> attention_bias(Call& call, int64_t queries, int64_t keys) {
  if (call.flag("is_causal"))
    return constant(call.scope, {{queries}, {keys}},
                    [=](int64_t index) { return index % keys <= index / keys ? 0 : -HUGE_VAL; });
  std::optional<Tensor> mask = call.optional_tensor("attn_mask");
  if (!mask || call.info_of("attn_mask").type != ScalarType::boolean) return mask;
  return where(*mask, scalar(call.scope, 0), scalar(call.scope, -HUGE_VAL));
}

/// Under `enable_gqa` each of its heads serves several neighbouring heads of the queries.
Tensor for_each_head(const Call& call, const char* name, const Tensor& q) {
  Tensor x = call.tensor(name);
  if (!call.flag("enable_gqa")) return x;
  const int axis = wrap_axis(-3, x.rank());
  const int64_t heads = q.size(wrap_axis(-3, q.rank())), own = x.size(axis);
  return own == heads ? x : take(x, axis, heads, [=](int64_t head) { return head * own / heads; });
}

Tensor attend(Call& call, const Tensor& q, const Tensor& k, const Tensor& v, const std::optional<Tensor>& bias) {
  const int last = q.rank() - 1;
  const double scale = call.number("scale", 1 / std::sqrt(q.size(last))), probability = call.number("dropout_p", 0);
  const auto has_heads_of_q = [&](const Tensor& x) {
    return x.rank() == 4 && x.axes[0] == q.axes[0] && x.axes[1] == q.axes[1] && x.run == q.run;
  };
  if (probability == 0 && q.sample_axis() == 0 && has_heads_of_q(q) && has_heads_of_q(k) && has_heads_of_q(v)) {
    if (bias) joint_run(q, *bias);
    const Values inputs{activation_of(q), activation_of(k), activation_of(v),
                        bias ? value_of(with_rank(*bias, 4)) : Value{}};
    return made_from(q, q.graph().add(ops::AttentionOp(q.axes, v.axes, static_cast<float>(scale)), inputs));
  }
  const Tensor scores = matmul(q * scale, transpose(k, k.rank() - 2, k.rank() - 1));
  return matmul(dropout(call, softmax(bias ? scores + *bias : scores, scores.rank() - 1), probability), v);
}

// A query whose keys are all masked gives zeros, as in PyTorch, where a plain softmax would give NaN.
Tensor attention(Call& call) {
  const Tensor q = call.tensor("query"), k = for_each_head(call, "key", q), v = for_each_head(call, "value", q);
  const std::optional<Tensor> bias = attention_bias(call, q.size(q.rank() - 2), k.size(k.rank() - 2));
  if (!bias || (!bias->numbers && !call.scope.has_minus_infinity)) return attend(call, q, k, v, bias);
  const Tensor is_open = combine<ops::Greater>(*bias, scalar(call.scope, -HUGE_VAL));
  const Tensor has_keys = as_mask(sum(is_open, {wrap_axis(-1, bias->rank())}));
  if (has_keys.numbers && std::ranges::count(*has_keys.numbers, 0.0F) == 0) return attend(call, q, k, v, bias);
  return attend(call, q, k, v, combine<ops::Keep>(*bias, has_keys)) * has_keys;
}

Tensor product_of(const Call& call, size_t first) {
  return matmul(call.tensor(call.node.arguments.at(first).first), call.tensor(call.node.arguments.at(first + 1).first));
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b) {
  const auto without = [](const Tensor& x, int axis) {
    Axes axes = x.axes;
    axes.erase(axes.begin() + axis);
    return reshape(x, axes);
  };
  if (a.rank() == 0 || b.rank() == 0) throw TypeError("multiplies a scalar as a matrix", "");
  if (b.rank() == 1) return without(matmul(a, unsqueeze(b, 1)), a.rank() - 1);
  if (a.rank() == 1) return without(matmul(unsqueeze(a, 0), b), b.rank() - 2);
  // These two stay in float32, which positions times frequencies need.
  const int64_t depth = a.size(a.rank() - 1);
  if (depth == 1 && b.size(b.rank() - 2) == 1) return a * b;
  if (a.numbers && b.numbers && static_cast<double>(a.numbers->size()) * b.size(b.rank() - 1) <= most_folded_terms) {
    const Tensor terms = unsqueeze(a, a.rank()) * unsqueeze(b, b.rank() - 2);
    return without(sum(terms, {terms.rank() - 2}), terms.rank() - 2);
  }
  if (b.rank() == 2 && a.has_samples() && !b.has_samples()) return linear(a, transpose(b, 0, 1), {});
  if (a.sample_axis() == a.rank() - 2 && !b.has_samples()) return by_sample(a, b);

  const int rank = std::max({a.rank(), b.rank(), 3});
  const Tensor left = with_rank(a, rank), right = with_rank(b, rank);
  Axes result = ops::broadcast({left.axes.begin(), left.axes.end() - 2}, {right.axes.begin(), right.axes.end() - 2});
  const int64_t run = joint_run(left, right);
  const auto matrices = [&](const Tensor& x) {
    Axes axes = result;
    axes.insert(axes.end(), {{x.size(rank - 2)}, {x.size(rank - 1)}});
    Tensor all = expand(x, axes);
    all.run = run;
    return flatten(all, 0, rank - 3);
  };
  const Tensor first = matrices(left), second = matrices(right);
  const Value product = ops::MatMulOp::add_to(a.graph(), activation_of(first), activation_of(second));
  result.insert(result.end(), {first.axes[1], second.axes[2]});
  if (std::max(a.rank(), b.rank()) == 2) result.erase(result.begin());
  return reshape(made_from(first, product), result);
}

Value weights_of(const Tensor& weights) {
  if (weights.has_samples()) throw unsupported("with weights that depend on the samples");
  return weights.value && weights.graph().tensor(weights.value) ? weights.value : activation_of(weights);
}

bool is_plain_vector(const Tensor& x, int64_t length) {
  return x.value && x.graph().tensor(x.value) && x.axes == Axes{{length}};
}

Tensor along(const Tensor& vector, const Tensor& x, int axis) {
  Axes axes(x.rank());
  axes.at(axis) = Type{.axes = vector.axes}.flat();
  return reshape(vector, axes);
}

Tensor add_bias(const Tensor& x, int axis, const std::optional<Tensor>& bias) {
  if (!bias) return x;
  if (!x.has_samples() || !is_plain_vector(*bias, x.size(axis))) return x + along(*bias, x, axis);
  const BatchView batch(x, axis);
  return batch.restore(x.graph().add(ops::BiasOp(), {batch.value, bias->value}));
}

Rules product_rules() {
  Rules rules{
      {"linear",
       [](Call& call) {
         const Tensor weights = call.tensor("weight");
         return linear(call.self(), weights, call.optional_tensor("bias"));
       }},
      {"outer", [](Call& call) { return unsqueeze(call.self(), 1) * call.tensor("vec2"); }},
      {"einsum", einsum},
      {"scaled_dot_product_attention", attention},
  };
  for (const char* name : {"matmul", "mm", "bmm", "mv", "dot"})
    rules[name] = [](Call& call) { return product_of(call, 0); };
  for (const char* name : {"addmm", "baddbmm"}) {
    rules[name] = [](Call& call) {
      const Tensor product = product_of(call, 1) * call.number("alpha", 1);
      return call.number("beta", 1) == 0 ? product : product + call.self() * call.number("beta", 1);
    };
  }
  return rules;
}

}  // namespace hpctrain::models::pt2
