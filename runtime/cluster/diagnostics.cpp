#include "runtime/cluster/diagnostics.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "core/log.hpp"
#include "core/message.hpp"

namespace hpctrain {
namespace {

// A fault that every host of a large job has would otherwise fill the log.
constexpr int most_with_one_cure = 4;

std::vector<Finding> gather_distinct(const std::vector<Finding>& mine, RankGroup& ranks) {
  MessageWriter writer;
  writer(mine);
  std::vector<Finding> all;
  std::map<std::string, std::vector<std::string>> problems_by_cure;
  for (const std::string& bytes : ranks.all_gather(writer.bytes())) {
    std::vector<Finding> theirs;
    MessageReader{bytes}(theirs);
    for (Finding& finding : theirs) {
      std::vector<std::string>& seen = problems_by_cure[finding.advice];
      if (std::ranges::count(seen, finding.problem) > 0) continue;
      seen.push_back(finding.problem);
      if (std::ssize(seen) <= most_with_one_cure) all.push_back(std::move(finding));
    }
  }
  for (Finding& finding : all) {
    const std::vector<std::string>& seen = problems_by_cure[finding.advice];
    if (std::ssize(seen) <= most_with_one_cure || finding.problem != seen[most_with_one_cure - 1]) continue;
    finding.problem += fmt::format(" (and {} more like this)", seen.size() - most_with_one_cure);
  }
  return all;
}

}  // namespace

void Findings::settle(RankGroup& ranks) {
  std::vector<Finding> faults;
  for (Finding& finding : gather_distinct(std::exchange(findings_, {}), ranks)) {
    if (finding.code == ExitCode::success) {
      log::warning(finding.problem, finding.advice);
    } else {
      faults.push_back(std::move(finding));
    }
  }
  if (faults.empty()) return;
  if (faults.size() == 1) throw Error(faults[0].code, faults[0].problem, faults[0].advice);
  std::string text = fmt::format("{} problems stop this job", faults.size());
  for (size_t index = 0; index < faults.size(); ++index) {
    text += fmt::format("\n  {}. {}\n     {}", index + 1, faults[index].problem, faults[index].advice);
  }
  throw Error(faults[0].code, text);
}

}  // namespace hpctrain
