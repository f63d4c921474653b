#include "runtime/cluster/arrival_watch.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "core/console.hpp"
#include "core/log.hpp"
#include "core/text.hpp"
#include "runtime/cluster/launcher.hpp"
#include "runtime/cluster/rank_status.hpp"

namespace hpctrain::cluster {
namespace {

namespace fs = std::filesystem;

constexpr Seconds usual_arrival{2};
constexpr Seconds time_to_write_markers{2};
constexpr Seconds time_to_report_absence{3};

// The marker files go into the nearest existing ancestor of the shared folder, so that removing them leaves no trace.
fs::path marker_folder(fs::path folder) {
  std::error_code unreadable;
  while (!fs::is_directory(folder, unreadable) && folder.has_relative_path()) folder = folder.parent_path();
  const char* job = std::getenv("PMIX_NAMESPACE");
  return folder / fmt::format(".hpctrain-arrivals-{:x}", std::hash<std::string_view>()(job ? job : ""));
}

Error absence(const std::vector<int>& absent, int size, Seconds timeout) {
  const std::string waited =
      fmt::format("MPI did not start within {} (runtime.timeout)", format_duration(timeout.count()));
  if (absent.empty() || std::ssize(absent) == size) {
    return {ExitCode::failure, waited,
            "Check that the hosts can reach each other, with `mpirun hostname` or `srun hostname`."};
  }
  return {ExitCode::failure,
          fmt::format("{}: {} never arrived", waited, name_ranks(absent, std::vector<std::string>(size))),
          "Check that the program starts on every host, and that all hosts share the output folder."};
}

void watch_arrivals(const std::stop_token& stop, const Launch& launch, const ArrivalWatch::Options& options) {
  if (!sleep_unless_stopped(stop, options.timeout - usual_arrival - time_to_write_markers)) return;
  const fs::path folder = marker_folder(options.shared_folder);
  const auto marker = [&](int rank) { return folder / std::to_string(rank); };
  std::error_code ignored;
  fs::create_directory(folder, ignored);
  std::ofstream(marker(launch.rank)).close();
  if (!sleep_unless_stopped(stop, time_to_write_markers)) {
    fs::remove(marker(launch.rank), ignored);
    fs::remove(folder, ignored);
    return;
  }

  std::vector<int> absent;
  for (int rank = 0; rank < launch.size; ++rank) {
    if (!fs::exists(marker(rank), ignored)) absent.push_back(rank);
  }
  const auto absent_below = std::ranges::count_if(absent, [&](int rank) { return rank < launch.rank; });
  const bool is_lowest = launch.rank == 0 || (absent_below == launch.rank && fs::exists(marker(launch.rank), ignored));
  if (is_lowest) log::error(absence(absent, launch.size, options.timeout));
  console::flush(std::chrono::seconds(1));
  // The other ranks must read the marker files before they are removed, and must not end the job before the lowest rank
  // has printed the error.
  std::this_thread::sleep_for(is_lowest ? time_to_report_absence / 3 : time_to_report_absence);
  fs::remove_all(folder, ignored);
  std::_Exit(static_cast<int>(ExitCode::failure));
}

}  // namespace

ArrivalWatch::ArrivalWatch(std::function<Options()> find_options) {
  const std::optional<Launch> launch = find_launch();
  if (!launch) return;
  thread_ = std::jthread([launch = *launch, find_options = std::move(find_options)](const std::stop_token& stop) {
    if (sleep_unless_stopped(stop, usual_arrival)) watch_arrivals(stop, launch, find_options());
  });
}

}  // namespace hpctrain::cluster
