#include "models/ops/resample.hpp"

#include <fmt/core.h>

#include <bit>
#include <numeric>

namespace hpctrain::models {
namespace {

constexpr size_t most_taps = size_t{1} << 26;

void refuse_huge_table(size_t entries) {
  if (entries >= most_taps) throw TypeError("needs a table of 2^26 indices or more", "Use a shorter axis.");
}

std::vector<int32_t> table_of(const Taps& map) {
  std::vector<int32_t> words = map.starts;
  for (const auto& [source, weight] : map.taps) words.insert(words.end(), {source, std::bit_cast<int32_t>(weight)});
  return words;
}

}  // namespace

void Taps::add(int64_t source, double weight) {
  if (source < 0 || source >= sources)
    throw TypeError(fmt::format("reads index {} of an axis of {}", source, sources), "");
  refuse_huge_table(std::max<size_t>(taps.size(), sources));
  // A zero would turn an infinite neighbour into NaN.
  if (weight != 0) taps.push_back({static_cast<int32_t>(source), static_cast<float>(weight)});
}

void Taps::end_row() {
  refuse_huge_table(std::max<size_t>(starts.size(), sources));
  starts.push_back(static_cast<int32_t>(taps.size()));
}

Taps Taps::transposed() const {
  Taps result{rows(), std::vector<int32_t>(sources + 1), std::vector<Tap>(taps.size())};
  for (const Tap& tap : taps) ++result.starts[tap.source + 1];
  std::partial_sum(result.starts.begin(), result.starts.end(), result.starts.begin());
  std::vector<int32_t> next = result.starts;
  for (int32_t index = 0; index < rows(); ++index) {
    for (const Tap& tap : row(index)) result.taps[next[tap.source]++] = {index, tap.weight};
  }
  return result;
}

namespace ops {

Types ResampleOp::infer_types(const Types& inputs) const {
  require_real(inputs[0]);
  Type result{inputs[0].element, inputs[0].axes};
  if (axis >= std::ssize(result.axes) || result.axes[axis] != Axis{is_transposed ? taps->rows() : taps->sources})
    throw TypeError(fmt::format("cannot resample axis {} of {}", axis, to_string(result.axes)), "");
  result.axes[axis] = {is_transposed ? taps->sources : taps->rows()};
  return {result};
}

void ResampleOp::gradient(Backward& backward) const {
  ResampleOp transposed = *this;
  transposed.is_transposed = !is_transposed;
  backward.set_gradient(0, backward.graph().add(transposed, {backward.dy(), backward.input(2), backward.input(1)}));
}

void ResampleOp::lower(Lowering& out) const {
  const Type& x = out.input_type(0);
  out.emit(Resample{{out.output_type(0), axis},
                    x.axes[axis].size,
                    out.output_type(0).axes[axis].size,
                    std::ssize(taps->taps),
                    out.input(0),
                    out.input(1),
                    out.output(0),
                    x.element});
}

Value resample(Graph& graph, Value x, int axis, Taps taps) {
  const Values inputs{x, graph.add_constant(table_of(taps)), graph.add_constant(table_of(taps.transposed()))};
  return graph.add(ResampleOp(axis, std::make_shared<Taps>(std::move(taps))), inputs);
}

}  // namespace ops
}  // namespace hpctrain::models
