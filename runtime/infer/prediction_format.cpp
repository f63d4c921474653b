#include "runtime/infer/prediction_format.hpp"

#include <algorithm>
#include <cmath>

#include "io/data/selections/origins.hpp"
#include "io/data/volumes/volumes.hpp"

namespace hpctrain::infer {
namespace {

predictions::PredictionLayout layout_of(const data::Dataset& dataset, const Shape& output,
                                        const predictions::PredictionValues& values) {
  predictions::PredictionLayout layout{
      {}, values.stored_channels(), values.has_channel_axis(), output.rank, values.type()};
  int64_t first = 0;
  for (const data::Shard& shard : dataset.input_shards()) {
    layout.sources.push_back(
        {shard.array.file, shard.rows(), dataset.volumes() ? dataset.volumes()->extent_of(first) : output.extent});
    first += shard.rows();
  }
  return layout;
}

std::optional<predictions::NetcdfView> view_of(const data::Sources& sources, const models::Task& task,
                                               const data::Dataset& dataset, int64_t lead) {
  std::vector<int64_t> delays;
  while (std::ssize(delays) < task.steps) delays.push_back((std::ssize(delays) + 1) * lead);
  predictions::NetcdfView view{data::grid_coordinates(sources), data::sample_times(sources, delays)};
  if (view.grid.empty() && !view.times) return std::nullopt;
  if (task.graph.output_shape().extent != dataset.item_format().shape.extent) view.grid.clear();
  if (lead > 0) view.reference_times = data::sample_times(sources, {0});
  if (view.reference_times) view.reference_times->name = "reference_time";
  view.is_one_series =
      std::ranges::all_of(sources.series.value().chains(), [](const data::Chain& chain) { return chain.series == 1; });
  if (!task.loss.takes_logits()) view.variables = dataset.axes().variables;
  return view;
}

}  // namespace

PredictionFormat::PredictionFormat(const models::Task& task, const data::Dataset& dataset,
                                   const config::Settings& settings, predictions::Form form, bool with_steps)
    : task_(task) {
  for (const Head& head : task.all_heads()) {
    const Shape output = task.graph.output_shape(values_.size());
    config::Settings own = settings;
    own.train.loss = head.loss;
    if (!head.name.empty()) own.data = config::settings_of_section(settings.data, head.name);
    // With several heads, --as is for those that have classes.
    const bool has_form =
        head.loss.takes_logits() || (head.name.empty() && std::ranges::none_of(task.heads, [](const Head& other) {
                                       return other.loss.takes_logits();
                                     }));
    values_.emplace_back(has_form ? form : predictions::Form::outputs, output.channels, own);
    predictions::PredictionLayout& layout = head.name.empty() ? layout_ : layout_.heads.emplace_back();
    layout = layout_of(dataset, output, values_.back());
    if (!head.name.empty()) layout.name = head.name;
    if (with_steps) layout.steps = task.steps;
  }
  const data::Sources* sources = dataset.sources();
  if (sources == nullptr) return;
  layout_.files = sources->list.files;
  layout_.origins = [sources](const auto& visit) { data::for_each_origin(*sources, visit); };
  if (layout_.is_uniform()) layout_.view = view_of(*sources, task, dataset, settings.data.forecast.lead);
  const ExtraField* last = task.find_field(FieldRole::last_input);
  if (last && last->shape == task.graph.output_shape() && !task.loss.takes_logits() && !task.feedback.fill.empty())
    continued_ = dataset.axes().continued;
}

void PredictionFormat::set_offsets(const std::vector<uint64_t>& offsets) {
  auto offset = offsets.end() - std::ssize(layout_.heads);
  encoders_.emplace_back(values_.front(), layout_, std::vector(offsets.begin(), offset));
  for (const predictions::PredictionLayout& head : layout_.heads)
    encoders_.emplace_back(values_[encoders_.size()], head, std::vector{*offset++});
}

int64_t PredictionFormat::mask(std::span<const float> values, const float* last) {
  masked_.assign(values.begin(), values.end());
  int64_t count = 0;
  for (size_t index = 0; index < masked_.size();) {
    for (const int64_t input : continued_) {
      const bool is_missing = input >= 0 && std::isnan(last[index]);
      if (is_missing) masked_[index] = last[index];
      count += is_missing ? 1 : 0;
      ++index;
    }
  }
  return count;
}

int64_t PredictionFormat::encode(const outputs::OutputBlock& block, predictions::Writes& writes) {
  int64_t not_finite = 0;
  for (size_t head = 0; head < encoders_.size(); ++head) {
    const Shape shape = block.shape_of(task_.graph.output_shape(head));
    const bool is_masked = head == 0 && !continued_.empty();
    const float* last = is_masked ? block.fields.field<float>(field_name(FieldRole::last_input, "", 0)) : nullptr;
    for (int64_t row = 0; row < block.fields.count * task_.steps; ++row) {
      const int64_t start = row / task_.steps * shape.elements();
      std::span<const float> values(block.outputs[row % task_.steps * encoders_.size() + head] + start,
                                    shape.elements());
      if (is_masked) {
        not_finite -= mask(values, last + start);
        values = masked_;
      }
      not_finite += encoders_[head].encode(block.first_sample * task_.steps + row,
                                           block.region.value_or(whole_roi(shape.extent)), values, writes);
    }
  }
  return not_finite;
}

}  // namespace hpctrain::infer
