#pragma once

#include <cstdint>
#include <string>
#include <type_traits>
#include <vector>

#include "core/error.hpp"
#include "core/message.hpp"
#include "core/services.hpp"

namespace hpctrain::data {

/// Returns `task(0)` to `task(count - 1)` on every rank, each computed by one of them. If tasks fail, every rank throws
/// the Error of the first, so that the message does not depend on the number of ranks. Rank 0 has task 0.
template <typename Task, typename Result = std::invoke_result_t<Task, int64_t>>
std::vector<Result> share_work(RankGroup& ranks, int64_t count, Task task) {
  const auto share_start = [&](int rank) { return (rank * count + ranks.size() - 1) / ranks.size(); };
  MessageWriter mine;
  try {
    for (int64_t index = share_start(ranks.rank()); index < share_start(ranks.rank() + 1); ++index) {
      mine(ExitCode::success, task(index));
      ranks.note_progress();
    }
  } catch (const Error& fault) {
    mine(fault.code(), std::string(fault.what()), fault.advice());
  }

  const std::vector<std::string> shares = ranks.all_gather(mine.bytes());
  std::vector<Result> results(count);
  for (int rank = 0; rank < ranks.size(); ++rank) {
    MessageReader theirs(shares[rank]);
    for (int64_t index = share_start(rank); index < share_start(rank + 1); ++index) {
      ExitCode code{};
      theirs(code);
      if (code != ExitCode::success) {
        std::string problem;
        std::string advice;
        theirs(problem, advice);
        throw Error(code, problem, advice);
      }
      theirs(results[index]);
    }
    theirs.expect_end();
  }
  return results;
}

/// Does the same for tasks that only pass or fail.
template <typename Check>
void share_checks(RankGroup& ranks, int64_t count, Check check) {
  share_work(ranks, count, [&](int64_t index) {
    check(index);
    return 0;
  });
}

/// Runs `work` on each rank. If it fails on any, every rank throws the Error of the first.
template <typename Work>
void on_every_rank(RankGroup& ranks, Work work) {
  share_checks(ranks, ranks.size(), [&](int64_t) { work(); });
}

}  // namespace hpctrain::data
