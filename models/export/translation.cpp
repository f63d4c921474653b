#include "models/export/translation.hpp"

#include <algorithm>
#include <cstring>

namespace hpctrain::models::to_onnx {

Translation::Translation(const Graph& from, std::vector<NamedTensor> tensors, Builder& to)
    : graph_(from), tensors_(std::move(tensors)), builder_(to), views_(from.value_count()) {
  while (bases_.size() < views_.size()) bases_.push_back({static_cast<int>(bases_.size())});
}

void Translation::define(Value value, Name name) { views_.at(value.id) = {{axes_of(value), std::move(name)}}; }

void Translation::define_view(Value value, Value of) { bases_.at(value.id) = bases_.at(of.id); }

Name Translation::name_of(Value value, const Axes& axes) {
  const Value base = bases_.at(value.id);
  std::vector<View>& views = views_[base.id];
  if (const auto found = std::ranges::find(views, axes, &View::axes); found != views.end()) return found->name;
  views.push_back({axes, views.empty() ? write_initializer(base, axes) : builder_.reshape(views.front().name, axes)});
  return views.back().name;
}

Name Translation::write_initializer(Value value, const Axes& axes) {
  if (graph_.tensor(value)) {
    const NamedTensor tensor = std::move(tensors_.at(graph_.source(value).index));
    return builder_.floats(tensor.values, axes, tensor.name);
  }
  const Constant* constant = graph_.constant(value);
  if (!constant || graph_.type(value).element != Element::float32)
    throw std::logic_error("the export reads a value that it has not written");
  std::vector<float> numbers(constant->words.size());
  std::memcpy(numbers.data(), constant->words.data(), numbers.size() * sizeof(float));
  return builder_.floats(numbers, axes);
}

}  // namespace hpctrain::models::to_onnx
