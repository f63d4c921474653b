#include "io/output/slices.hpp"

#include <fmt/core.h>

#include <cmath>
#include <fstream>
#include <limits>
#include <nlohmann/json.hpp>

#include "core/text.hpp"
#include "io/files/atomic_file.hpp"

namespace hpctrain::output {
namespace {

/// Four digits are more than a picture shows, and keep the file small.
nlohmann::json picture_to_json(const std::vector<float>& values) {
  nlohmann::json numbers = nlohmann::json::array();
  for (const float value : values)
    numbers.push_back(parse_finite(fmt::format("{:.4g}", value)).value_or(std::numeric_limits<double>::quiet_NaN()));
  return numbers;
}

double number_or_nan(const nlohmann::json& number) {
  return number.is_null() ? std::numeric_limits<double>::quiet_NaN() : number.get<double>();
}

std::vector<float> picture_from_json(const nlohmann::json& numbers) {
  std::vector<float> values;
  for (const nlohmann::json& number : numbers) values.push_back(static_cast<float>(number_or_nan(number)));
  return values;
}

}  // namespace

void write_slices(const std::filesystem::path& path, const Slices& slices) {
  nlohmann::json all{{"step", slices.step}, {"of_classes", slices.of_classes}, {"slices", nlohmann::json::array()}};
  for (const ChannelError& error : slices.errors) {
    all["errors"].push_back({{"name", error.name},
                             {"units", error.units},
                             {"rmse", error.rmse},
                             {"baseline", error.baseline},
                             {"is_persistence", error.is_persistence}});
  }
  if (!slices.rmse_by_step.empty())
    all.update({{"rmse_by_step", slices.rmse_by_step}, {"baseline_by_step", slices.baseline_by_step}});
  for (const Slice& slice : slices.slices) {
    all["slices"].push_back({{"file", slice.file},
                             {"row", slice.row},
                             {"depth", slice.depth},
                             {"width", slice.width},
                             {"input", picture_to_json(slice.input)},
                             {"truth", picture_to_json(slice.truth)},
                             {"prediction", picture_to_json(slice.prediction)}});
  }
  files::write_file(path, {all.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace), "\n"});
}

Slices read_slices(const std::filesystem::path& path) try {
  const nlohmann::json all = nlohmann::json::parse(std::ifstream(path));
  Slices read{all.at("step"), all.at("of_classes")};
  for (const nlohmann::json& one : all.at("slices")) {
    const Slice& slice = read.slices.emplace_back(
        Slice{one.at("file"), one.at("row"), one.at("depth"), one.at("width"), picture_from_json(one.at("input")),
              picture_from_json(one.at("truth")), picture_from_json(one.at("prediction"))});
    const size_t size = slice.input.size();
    if (slice.width < 1 || size == 0 || size % slice.width != 0 || slice.truth.size() != size ||
        slice.prediction.size() != size)
      return {};
  }
  for (const nlohmann::json& one : all.value("errors", nlohmann::json::array()))
    read.errors.push_back({one.at("name"), one.at("units"), number_or_nan(one.at("rmse")),
                           number_or_nan(one.at("baseline")), one.at("is_persistence")});
  for (const nlohmann::json& one : all.value("rmse_by_step", nlohmann::json::array()))
    read.rmse_by_step.push_back(number_or_nan(one));
  for (const nlohmann::json& one : all.value("baseline_by_step", nlohmann::json::array()))
    read.baseline_by_step.push_back(number_or_nan(one));
  return read;
} catch (const std::exception&) {
  return {};
}

}  // namespace hpctrain::output
