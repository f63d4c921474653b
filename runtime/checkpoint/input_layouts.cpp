#include "runtime/checkpoint/input_layouts.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "core/error.hpp"
#include "io/data/selections/forecast_channels.hpp"

namespace hpctrain::checkpoint {
namespace {

constexpr const char* layouts_entry = "hpctrain.training";

InputLayout layout_from_json(const nlohmann::json& json) {
  const auto sizes = json.at("size").get<std::vector<int64_t>>();
  const auto kept = json.at("channels").get<std::vector<int64_t>>();
  const auto is_channel = [&](int64_t channel) { return channel >= 0 && channel < std::ssize(kept); };
  if (sizes.size() > 3 || std::ranges::any_of(sizes, [](int64_t size) { return size < 1; }) || kept.empty() ||
      !std::ranges::all_of(kept, is_channel))
    throw std::invalid_argument("bad size or channels");
  return {{std::ssize(kept), extent_of(sizes), static_cast<int>(sizes.size())}, kept};
}

}  // namespace

InputLayout plain_layout(const Shape& shape) {
  InputLayout layout{shape, std::vector<int64_t>(shape.channels)};
  std::iota(layout.kept.begin(), layout.kept.end(), 0);
  return layout;
}

InputLayouts input_layouts(const data::Dataset& dataset, const config::DataSettings& settings) {
  const data::Sources* sources = dataset.sources();
  if (!sources) return {{"", plain_layout(dataset.item_format().shape)}};
  InputLayouts layouts;
  for (const data::FieldSpec& field : sources->list.fields) {
    if (field.role != FieldRole::input) continue;
    const bool is_first = field.section.empty();
    InputLayout& layout = layouts[field.section];
    layout.shape = is_first ? dataset.item_format().shape
                            : find_field(dataset.extra_fields(), FieldRole::input, field.section)->shape;
    const data::Channels kept =
        data::channels_of(*sources, field, is_first ? settings.channels : settings.sections.at(field.section).channels);
    data::FieldLayout slots;
    for (const data::InputChannel& channel : data::add_history(*sources, kept, settings.forecast, 0, slots))
      layout.kept.push_back(channel.kept);
  }
  return layouts;
}

files::Metadata with_input_layouts(files::Metadata metadata, const InputLayouts& layouts) {
  const InputLayout& first = layouts.at("");
  if (layouts.size() == 1 && first.kept == plain_layout(first.shape).kept) return metadata;
  nlohmann::json training = nlohmann::json::parse(metadata.at(layouts_entry));
  for (const auto& [name, layout] : layouts)
    training["inputs"][name] = {{"size", spatial_sizes(layout.shape.extent, layout.shape.rank)},
                                {"channels", layout.kept}};
  metadata[layouts_entry] = training.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  return metadata;
}

std::optional<InputLayouts> input_layouts_in(const files::Metadata& metadata, const std::string& source) try {
  if (!metadata.contains(layouts_entry)) return std::nullopt;
  const nlohmann::json training = nlohmann::json::parse(metadata.at(layouts_entry));
  if (!training.contains("inputs")) return std::nullopt;
  InputLayouts layouts;
  for (const auto& input : training["inputs"].items()) layouts[input.key()] = layout_from_json(input.value());
  return layouts;
} catch (const std::exception& fault) {
  throw Error(ExitCode::bad_data, "cannot read the inputs that " + source + " records: " + fault.what(),
              "If a later hpctrain wrote the file, use that one. Otherwise copy the file again.");
}

}  // namespace hpctrain::checkpoint
