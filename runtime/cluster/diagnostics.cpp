#include "runtime/cluster/diagnostics.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "core/log.hpp"
#include "core/message.hpp"

namespace hpctrain::cluster {
namespace {

// A fault that every host of a large job has would otherwise fill the log.
constexpr int most_with_same_advice = 4;

std::vector<Diagnostic> gather_distinct(const std::vector<Diagnostic>& mine, RankGroup& ranks) {
  MessageWriter writer;
  writer(mine);
  std::vector<Diagnostic> all;
  std::map<std::string, std::vector<std::string>> problems_by_advice;
  for (const std::string& bytes : ranks.all_gather(writer.bytes())) {
    std::vector<Diagnostic> theirs;
    MessageReader{bytes}(theirs);
    for (Diagnostic& diagnostic : theirs) {
      std::vector<std::string>& seen = problems_by_advice[diagnostic.advice];
      if (std::ranges::count(seen, diagnostic.problem) > 0) continue;
      seen.push_back(diagnostic.problem);
      if (std::ssize(seen) <= most_with_same_advice) all.push_back(std::move(diagnostic));
    }
  }
  for (Diagnostic& diagnostic : all) {
    const std::vector<std::string>& seen = problems_by_advice[diagnostic.advice];
    if (std::ssize(seen) <= most_with_same_advice || diagnostic.problem != seen[most_with_same_advice - 1]) continue;
    diagnostic.problem += fmt::format(" (and {} more like this)", seen.size() - most_with_same_advice);
  }
  return all;
}

}  // namespace

void Diagnostics::settle(RankGroup& ranks) {
  std::vector<Diagnostic> faults;
  for (Diagnostic& diagnostic : gather_distinct(std::exchange(diagnostics_, {}), ranks)) {
    if (diagnostic.code == ExitCode::success) {
      log::warning(diagnostic.problem, diagnostic.advice);
    } else {
      faults.push_back(std::move(diagnostic));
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

}  // namespace hpctrain::cluster
