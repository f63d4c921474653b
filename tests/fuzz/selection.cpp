#include "io/data/selections/selection.hpp"

#include "io/data/selections/picks.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace hpctrain::fuzz {
namespace {

void check_picks(const data::Selection& selection) {
  const data::StoredArray array{.shape = {5, 3, 7}, .dimensions = {{.name = "time"}, {.name = "level"}, {.name = "x"}}};
  const auto labels_of = [](size_t axis) {
    return axis == 1 ? std::vector<std::string>{"250", "500", "850"} : std::vector<std::string>();
  };
  std::vector<data::Pick> picks;
  try {
    picks = data::pick_indices(selection, array, array.shape, labels_of);
  } catch (const Error& fault) {
    return require(fault.code() == ExitCode::bad_config || fault.code() == ExitCode::bad_data, "the usual exit code");
  }
  require(picks.size() == array.shape.size(), "a pick for each axis");
  for (size_t axis = 0; axis < picks.size(); ++axis) {
    for (int64_t place = 0; place < picks[axis].size(); ++place)
      require(picks[axis].at(place) >= 0 && picks[axis].at(place) < array.shape[axis], "indices within the array");
  }
}

}  // namespace

bool accepts(std::string_view bytes) {
  return passes(ExitCode::bad_config, [&] {
    for (const std::string& text : data::split_selections(bytes))
      check_picks(data::parse_selection(text, "data.input"));
  });
}

}  // namespace hpctrain::fuzz
