#include "io/data/extra_fields.hpp"

#include <cstring>

#include "io/data/normalise.hpp"
#include "io/data/selections/selected_data.hpp"

namespace hpctrain::data {
namespace {

TargetRules rules_of(const ExtraField& field, const config::DataSettings& settings, TargetRules rules) {
  if (field.role != FieldRole::target) {
    rules = TargetKind::values;
    rules.are_weights = field.role == FieldRole::weight;
    rules.allows_nan = field.role == FieldRole::last_input;
  } else if (!field.section.empty()) {
    rules = TargetRules(config::loss_of_section(settings.sections.at(field.section), rules.loss));
  }
  return rules;
}

}  // namespace

ExtraReader::ExtraReader(ComposedField composed, const config::DataSettings& settings, const TargetRules& rules,
                         int readers)
    : field_(composed.field) {
  const config::DataSettings own = own_settings(settings);
  if (field_.role == FieldRole::input || field_.role == FieldRole::forcing) {
    inputs.emplace(std::move(composed.shards), composed.axes, own, readers, false, composed.channels);
    return;
  }
  std::vector<Geometry> geometries;
  for (size_t shard = 0; settings.has_patches() && shard < composed.shards.size(); ++shard)
    geometries.push_back(input_geometry(composed.shards[shard], composed.axes));
  const TargetShape shape = composed.target_shape();
  targets.emplace(std::move(composed.shards), shape, std::move(geometries), rules_of(field_, settings, rules),
                  composed.axes, own, readers, false);
  if (field_.role != FieldRole::target) targets->take_as_it_is(field_.shape);
}

config::DataSettings ExtraReader::own_settings(const config::DataSettings& settings) const {
  config::DataSettings own = field_.section.empty() ? settings : config::settings_of_section(settings, field_.section);
  if (field_.role != FieldRole::target) own.classes.reset();
  if (field_.role == FieldRole::weight) own.target_mean = own.target_std = {};
  return own;
}

void ExtraReader::scale_as(const config::DataSettings& settings) {
  inputs ? inputs->scale_as(own_settings(settings)) : targets.value().scale_as(own_settings(settings));
}

void ExtraReader::read(const Rows& rows, std::byte* samples, size_t stride) const {
  thread_local std::vector<std::byte> stored;
  thread_local std::vector<float> planes;
  const size_t bytes = inputs ? inputs->format().sample_bytes() : field_.sample_bytes();
  stored.resize(rows.count * bytes);
  inputs ? inputs->read(rows, stored.data()) : targets.value().read(rows, stored.data());
  const int64_t channels = field_.shape.channels, positions = field_.shape.positions();
  for (int64_t row = 0; row < rows.count; ++row, samples += stride) {
    if (!inputs) {
      std::memcpy(samples, &stored[row * bytes], bytes);
      continue;
    }
    planes.resize(field_.shape.elements());
    normalise(inputs->format(), inputs->transform(), &stored[row * bytes], planes.data());
    for (int64_t position = 0; position < positions; ++position) {
      for (int64_t c = 0; c < channels; ++c)
        reinterpret_cast<float*>(samples)[position * channels + c] = planes[c * positions + position];
    }
  }
}

void ExtraReader::add_to_hash(const Rows& rows, ValueHash& hash) const {
  inputs ? inputs->add_to_hash(rows, hash) : targets.value().add_to_hash(rows, hash);
}

}  // namespace hpctrain::data
