#include "io/output/attempts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/files/atomic_file.hpp"

namespace hpctrain::output {
namespace {

using AttemptJson = nlohmann::ordered_json;

/// These are indexed by Ending.
constexpr std::array<std::string_view, 6> ending_names{"none", "finished", "paused", "signal", "time_limit", "failed"};

/// Calls `visit(name, member)` for each member that is stored as it is.
template <typename Rank, typename Visit>
void visit_rank(Rank& rank, const Visit& visit) {
  visit("host", rank.host);
  visit("device", rank.device);
  visit("data", rank.data);
  visit("compute", rank.compute);
  visit("communication", rank.communication);
  visit("validation", rank.validation);
  visit("saving", rank.saving);
}

template <typename Whole, typename Visit>
void visit_attempt(Whole& attempt, const Visit& visit) {
  visit("started_at", attempt.started_at);
  visit("seconds", attempt.seconds);
  visit("first_step", attempt.first_step);
  visit("last_step", attempt.last_step);
  visit("total_steps", attempt.total_steps);
  visit("batch", attempt.batch);
  visit("steps_per_epoch", attempt.steps_per_epoch);
  visit("samples_per_epoch", attempt.samples_per_epoch);
  visit("fault", attempt.fault);
}

auto storing_in(AttemptJson& object) {
  return [&object](const char* name, const auto& member) { object[name] = member; };
}

/// A number that was not finite has been stored as null.
auto loading_from(const AttemptJson& object) {
  return [&object](const char* name, auto& member) {
    if (const AttemptJson& stored = object.at(name); !stored.is_null()) stored.get_to(member);
  };
}

std::map<int64_t, std::filesystem::path> attempt_files(const std::filesystem::path& folder) {
  std::map<int64_t, std::filesystem::path> files;
  std::error_code unreadable;
  for (const std::filesystem::path& path : std::filesystem::directory_iterator(folder, unreadable)) {
    const std::optional<int64_t> number = parse_integer(path.stem().string());
    if (path.extension() == ".json" && number > 0 && number < INT32_MAX) files.emplace(*number, path);
  }
  return files;
}

std::optional<Attempt> read_attempt(const std::filesystem::path& path) try {
  const AttemptJson object = AttemptJson::parse(std::ifstream(path));
  Attempt attempt;
  visit_attempt(attempt, loading_from(object));
  const auto* const name = std::ranges::find(ending_names, object.at("ending").get<std::string>());
  if (name == ending_names.end()) return std::nullopt;
  attempt.ending = static_cast<Ending>(name - ending_names.begin());
  for (const AttemptJson& rank : object.at("ranks")) visit_rank(attempt.ranks.emplace_back(), loading_from(rank));
  return attempt;
} catch (const AttemptJson::exception&) {
  return std::nullopt;
} catch (const std::ios::failure&) {
  return std::nullopt;
}

}  // namespace

AttemptFile::AttemptFile(const std::filesystem::path& folder) {
  std::error_code fault;
  std::filesystem::create_directories(folder, fault);
  if (fault) {
    throw Error(ExitCode::cannot_write, fmt::format("cannot make the folder {}: {}", folder.string(), fault.message()),
                "Check the free space, your quota and your rights there, or set output.dir to another folder.");
  }
  files::remove_unfinished(folder, "");
  const auto files = attempt_files(folder);
  path_ = folder / fmt::format("{:04}.json", files.empty() ? 1 : files.rbegin()->first + 1);
}

void AttemptFile::write(const Attempt& attempt) const {
  AttemptJson object;
  visit_attempt(attempt, storing_in(object));
  object["ending"] = std::string(ending_names.at(static_cast<size_t>(attempt.ending)));
  AttemptJson& ranks = object["ranks"] = AttemptJson::array();
  for (const RankTime& rank : attempt.ranks) visit_rank(rank, storing_in(ranks.emplace_back()));
  files::write_file(path_, {object.dump(-1, ' ', false, AttemptJson::error_handler_t::replace), "\n"});
}

std::vector<Attempt> read_attempts(const std::filesystem::path& folder) {
  std::vector<Attempt> attempts;
  for (const auto& [number, path] : attempt_files(folder)) {
    if (std::optional<Attempt> attempt = read_attempt(path)) attempts.push_back(std::move(*attempt));
  }
  return attempts;
}

}  // namespace hpctrain::output
