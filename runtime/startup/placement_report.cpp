#include "runtime/startup/placement_report.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "core/columns.hpp"
#include "core/text.hpp"
#include "io/config/config.hpp"

namespace hpctrain::startup {

std::string placement_table(const std::vector<placement::RankPlacement>& rank_placements) {
  const auto or_dash = [](const std::string& text) { return text.empty() ? "-" : text; };
  std::vector<std::vector<std::string>> rows{{"rank", "host", "GPU", "model", "free", "CPUs"}};
  for (size_t rank = 0; rank < rank_placements.size(); ++rank) {
    const placement::RankPlacement& rank_placement = rank_placements[rank];
    rows.push_back({std::to_string(rank), rank_placement.host, or_dash(rank_placement.gpu_uuid),
                    or_dash(rank_placement.gpu_name),
                    rank_placement.gpu_free_bytes ? format_bytes(*rank_placement.gpu_free_bytes) : "-",
                    format_ranges(rank_placement.cpus)});
  }
  return "placement:" + in_columns(rows);
}

std::string placement_json(const std::vector<placement::RankPlacement>& rank_placements, config::DeviceKind device) {
  using Json = nlohmann::ordered_json;
  std::vector<std::string> lines;
  for (size_t rank = 0; rank < rank_placements.size(); ++rank) {
    const placement::RankPlacement& rank_placement = rank_placements[rank];
    const Json entry{{"rank", rank},
                     {"host", rank_placement.host},
                     {"local_rank", rank_placement.local_rank},
                     {"device", config::to_string(device)},
                     {"gpu_uuid", rank_placement.gpu_uuid.empty() ? Json() : Json(rank_placement.gpu_uuid)},
                     {"cpus", rank_placement.cpus}};
    lines.push_back(entry.dump(-1, ' ', false, Json::error_handler_t::replace));
  }
  return "[\n  " + join(lines, ",\n  ") + "\n]\n";
}

}  // namespace hpctrain::startup
