#include "core/batch.hpp"

#include <array>
#include <stdexcept>

#include "core/services.hpp"
#include "core/shape.hpp"

namespace hpctrain {

size_t BatchLayout::offset(std::string_view name, int64_t samples) const {
  size_t start = 0;
  for (const Field& one : fields) {
    if (one.name == name) return start;
    start += round_up(samples * one.sample_bytes, memory_alignment);
  }
  throw std::logic_error("the batch has no field '" + std::string(name) + "'");
}

size_t BatchLayout::bytes(int64_t samples) const {
  return offset(fields.back().name, samples) + samples * fields.back().sample_bytes;
}

std::string field_name(FieldRole role, const std::string& section, int64_t step) {
  constexpr std::array roles{field::input, field::target, "weight", "forcing", "last input"};
  return roles.at(static_cast<size_t>(role)) + (section.empty() ? "" : " of " + section) +
         (step == 0 ? "" : ", step " + std::to_string(step + 1));
}

size_t bytes_of(const ExtraFields& fields) {
  size_t bytes = 0;
  for (const ExtraField& one : fields) bytes += one.sample_bytes();
  return bytes;
}

const ExtraField* find_field(const ExtraFields& fields, FieldRole role, const std::string& section, int64_t step) {
  const ExtraField* found = nullptr;
  for (const ExtraField& one : fields) {
    if (one.role == role && one.section == section && (one.step == step || (one.step == 0 && !found))) found = &one;
  }
  return found;
}

BatchLayout supervised_batch(size_t input_bytes, size_t target_bytes, const ExtraFields& extra) {
  BatchLayout layout{{{field::input, input_bytes}, {field::target, target_bytes}}};
  for (const ExtraField& one : extra) layout.fields.push_back({one.name(), one.sample_bytes()});
  layout.fields.push_back({field::keys, sizeof(SampleKey)});
  return layout;
}

}  // namespace hpctrain
