#include "models/passes/batch_fields.hpp"

namespace hpctrain::models::passes {

Value BatchFields::load_input() {
  const InputFormat& format = graph.training ? task.training_input : task.inference_input;
  const InputTransform transform = task.transform_of(format);
  const Value stored = graph.input(field::input);
  graph.type(stored) = {Element::byte, {sample_axis, {static_cast<int64_t>(format.sample_bytes())}}};
  const ops::LoadInputOp op({format.type,
                             format.shape,
                             format.stored_elements,
                             format.strides,
                             transform.scale,
                             transform.function,
                             {},
                             {},
                             augmentation_});
  return graph.add(op, {stored, augmentation_.moves.any() ? graph.sample_keys() : Value{},
                        state(graph.training ? "training_channels" : "inference_channels")});
}

Value BatchFields::target(size_t head, int64_t step) {
  const Head described = task.all_heads()[head];
  const bool has_labels = described.loss.target_kind() == TargetKind::labels;
  Shape shape = graph.output_shape(head);
  if (has_labels) shape.channels = 1;
  return words(field_name(FieldRole::target, described.name, step), shape,
               has_labels ? Element::int32 : Element::float32, static_cast<uint32_t>(task.target_padding()));
}

Value BatchFields::floats(FieldRole role, const std::string& section, int64_t step) {
  const ExtraField* found = task.find_field(role, section, step);
  return found ? words(found->name(), found->shape, Element::float32, 0) : Value{};
}

Value BatchFields::state(const std::string& name, const std::optional<Type>& type) {
  const auto bytes = static_cast<int64_t>(state_.region(name).bytes);
  return bytes == 0 ? Value{} : graph.add_state(name, type.value_or(Type{Element::byte, {{bytes}}}));
}

Value BatchFields::words(const std::string& name, const Shape& shape, Element element, uint32_t padding) {
  Value& value = loaded_[name];
  if (value) return value;
  value = graph.add_input(name, batch_of(shape, element));
  if (augmentation_.moves.any() && shape.positions() > 1)
    value = graph.add(ops::MoveTargetsOp(augmentation_, shape, padding), {value, graph.sample_keys()});
  return value;
}

}  // namespace hpctrain::models::passes
