#include "models/frontends/pt2/call.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace hpctrain::models::pt2 {
namespace {

constexpr int64_t largest_window = 1 << 20;

int64_t clamped_integer(double number) {
  return std::isnan(number) ? 0 : static_cast<int64_t>(std::clamp(number, -0x1p31, 0x1p31));
}

}  // namespace

Tensor Call::self() const { return tensor(node.arguments.at(0).first); }

Tensor Call::tensor(std::string_view name) const {
  return argument(name).tensors.empty() ? scalar(scope, number(name)) : environment.read(name_of(name));
}

Tensors Call::tensors(std::string_view name) const {
  Tensors list;
  for (const std::string& each : argument(name).tensors) list.push_back(environment.read(each));
  return list;
}

std::optional<Tensor> Call::optional_tensor(std::string_view name) const {
  return has(name) ? std::optional(tensor(name)) : std::nullopt;
}

const std::vector<double>& Call::numbers(std::string_view name) const {
  if (!argument(name).is_symbolic) return argument(name).numbers;
  throw TypeError(fmt::format("has a '{}' that depends on the size of the batch, or on the data", name), "");
}

double Call::number(std::string_view name, std::optional<double> otherwise) const {
  return !has(name) && otherwise ? *otherwise : numbers(name).at(0);
}

int64_t Call::integer(std::string_view name, std::optional<int64_t> otherwise) const {
  return !has(name) && otherwise ? *otherwise : clamped_integer(number(name));
}

std::vector<int64_t> Call::integers(std::string_view name) const {
  std::vector<int64_t> list(has(name) ? numbers(name).size() : 0);
  if (has(name)) std::ranges::transform(numbers(name), list.begin(), clamped_integer);
  return list;
}

int Call::axis(std::string_view name, int rank, std::optional<int64_t> otherwise) const {
  return wrap_axis(integer(name, otherwise), rank);
}

std::vector<int> Call::axes(std::string_view name, int rank) const {
  std::vector<int> list;
  for (const int64_t each : integers(name)) list.push_back(wrap_axis(each, rank));
  return list.empty() ? row_major(rank) : list;
}

Extent Call::extent(std::string_view name, int rank, int64_t least, std::optional<Extent> otherwise) const {
  const std::vector<int64_t> given = integers(name);
  Extent sizes{least, least, least};
  if (given.empty()) return otherwise.value_or(sizes);
  for (int index = 0; index < rank; ++index) {
    const int64_t size = sizes[3 - rank + index] = given.at(given.size() == 1 ? 0 : index);
    if (size < least || size > largest_window) throw TypeError(fmt::format("has a {} of {}", name, size), "");
  }
  return sizes;
}

const Axes& Call::result(size_t index) const {
  const std::optional<Axes>& recorded = environment.info(node.outputs.at(index)).axes;
  if (!recorded) throw TypeError("gives a shape that depends on the data, or is no multiple of the batch", "");
  return *recorded;
}

const Argument& Call::argument(std::string_view name) const {
  if (const Argument* found = node.find(name)) return *found;
  throw unsupported(fmt::format("without its '{}'", name));
}

int wrap_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) throw TypeError(fmt::format("names axis {} of {}", axis, rank), "");
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

TypeError unsupported(const std::string& form) { return {"is not supported " + form, ""}; }

}  // namespace hpctrain::models::pt2
