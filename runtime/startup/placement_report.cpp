#include "runtime/startup/placement_report.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "core/columns.hpp"
#include "core/text.hpp"
#include "io/config/config.hpp"

namespace hpctrain {

std::string placement_table(const std::vector<Seat>& seats) {
  const auto or_dash = [](const std::string& text) { return text.empty() ? "-" : text; };
  std::vector<std::vector<std::string>> rows{{"rank", "host", "GPU", "model", "free", "CPUs"}};
  for (size_t rank = 0; rank < seats.size(); ++rank) {
    const Seat& seat = seats[rank];
    rows.push_back({std::to_string(rank), seat.host, or_dash(seat.gpu_uuid), or_dash(seat.gpu_name),
                    seat.gpu_free_bytes ? format_bytes(*seat.gpu_free_bytes) : "-", format_ranges(seat.cpus)});
  }
  return "placement:" + in_columns(rows);
}

std::string placement_json(const std::vector<Seat>& seats, DeviceKind device) {
  using Json = nlohmann::ordered_json;
  std::vector<std::string> lines;
  for (size_t rank = 0; rank < seats.size(); ++rank) {
    const Seat& seat = seats[rank];
    const Json entry{{"rank", rank},
                     {"host", seat.host},
                     {"local_rank", seat.local_rank},
                     {"device", to_string(device)},
                     {"gpu_uuid", seat.gpu_uuid.empty() ? Json() : Json(seat.gpu_uuid)},
                     {"cpus", seat.cpus}};
    lines.push_back(entry.dump(-1, ' ', false, Json::error_handler_t::replace));
  }
  return "[\n  " + join(lines, ",\n  ") + "\n]\n";
}

}  // namespace hpctrain
