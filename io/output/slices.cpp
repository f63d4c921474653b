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

std::vector<float> picture_from_json(const nlohmann::json& numbers) {
  std::vector<float> values;
  for (const nlohmann::json& number : numbers)
    values.push_back(number.is_null() ? std::numeric_limits<float>::quiet_NaN() : number.get<float>());
  return values;
}

}  // namespace

void write_slices(const std::filesystem::path& path, const Slices& slices) {
  nlohmann::json all{{"step", slices.step}, {"of_classes", slices.of_classes}};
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
  return read;
} catch (const std::exception&) {
  return {};
}

}  // namespace hpctrain::output
