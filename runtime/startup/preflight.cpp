#include "runtime/startup/preflight.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "core/log.hpp"
#include "core/message.hpp"
#include "core/text.hpp"
#include "io/data/index/file_patterns.hpp"
#include "runtime/startup/limits.hpp"
#include "runtime/startup/placement_report.hpp"
#include "runtime/startup/versions.hpp"

namespace hpctrain::startup {
namespace {

// This many files show whether a file system is missing, without every host asking its servers about every file.
constexpr int64_t most_files_probed = 256;

std::vector<std::string> files_to_probe(const config::DataSettings& data, data::FoundFiles& found,
                                        cluster::Diagnostics& diagnostics) {
  std::vector<std::string> probed;
  const auto add = [&](const std::vector<std::string>& patterns, const char* key) {
    if (found.contains(patterns)) return;
    const std::vector<std::string>& files = found[patterns] = data::expand_patterns(patterns, key);
    const int64_t stride = ceil_div(std::ssize(files), most_files_probed);
    for (size_t index = 0; index < files.size(); index += stride) probed.push_back(files[index]);
  };
  cluster::Diagnostics left_to_indexing;
  // A command that does not train may have other names for its files.
  (data.train.empty() ? left_to_indexing : diagnostics).attempt([&] {
    add(data.train, "data.train");
    add(data.validation, "data.validation");
    add(data.train_targets, "data.train_targets");
    add(data.validation_targets, "data.validation_targets");
  });
  return probed;
}

// What the first host cannot read is bad data, which indexing reports.
void check_shards_visible(const config::DataSettings& data,
                          const std::vector<placement::RankPlacement>& rank_placements, data::FoundFiles& found,
                          RankGroup& ranks, cluster::Diagnostics& diagnostics) {
  std::vector<std::string> files;
  if (ranks.rank() == 0) files = files_to_probe(data, found, diagnostics);
  std::erase_if(files, [](const std::string& file) { return access(file.c_str(), R_OK) != 0; });
  MessageWriter writer;
  writer(files);
  MessageReader{ranks.broadcast(writer.bytes())}(files);

  const placement::RankPlacement& rank_placement = rank_placements[ranks.rank()];
  if (rank_placement.local_rank > 0) return;
  const auto hidden =
      std::ranges::find_if(files, [](const std::string& file) { return access(file.c_str(), R_OK) != 0; });
  if (hidden == files.end()) return;
  diagnostics.add({ExitCode::unavailable,
                   fmt::format("{} cannot read {}, though {} can: {}", rank_placement.host, *hidden,
                               rank_placements[0].host, std::strerror(errno)),
                   "Put the data on a file system that every host mounts, or at the same path on each."});
}

}  // namespace

data::FoundFiles run_preflight(const config::Settings& settings, const placement::JobPlacement& job_placement,
                               cluster::MpiGroup& ranks, cluster::Diagnostics& diagnostics) {
  const std::vector<placement::RankPlacement>& rank_placements = job_placement.rank_placements();
  const std::vector<Version> versions = loaded_versions(job_placement.device());
  const Limits limits = read_limits();
  log::info(describe(versions));
  log::info("limits: " + describe(limits));
  if (ranks.rank() == 0) log::info(placement_table(rank_placements));

  compare_versions(versions, ranks.hosts(), ranks, diagnostics);
  if (job_placement.device() == config::DeviceKind::cuda)
    check_cudnn_suits_driver(rank_placements[ranks.rank()].host, diagnostics);
  check_limits(limits, rank_placements[ranks.rank()], job_placement.device(), ranks.size(), diagnostics);
  data::FoundFiles found;
  check_shards_visible(settings.data, rank_placements, found, ranks, diagnostics);
  return found;
}

}  // namespace hpctrain::startup
