#include "runtime/train/graph_capturer.hpp"

#include <fmt/core.h>

#include "core/log.hpp"

namespace hpctrain::train {

std::unique_ptr<models::CapturedGraph> GraphCapturer::capture(AllReduces all_reduces,
                                                              const std::function<void()>& queue_work) {
  bool owes_all_reduces = all_reduces == AllReduces::some && ranks_.size() > 1;
  std::unique_ptr<models::CapturedGraph> captured_graph;
  std::string problem;
  try {
    captured_graph = device_.capture([&] {
      try {
        queue_work();
      } catch (const Error& fault) {
        if (owes_all_reduces) abort_job(fault);  // Unwinding would end the capture while NCCL's thread still uses it.
        throw;
      }
      owes_all_reduces = false;
    });
  } catch (const Error& fault) {
    if (owes_all_reduces) abort_job(fault);
    problem = fault.what();
  }
  return all_succeeded(problem) ? std::move(captured_graph) : nullptr;
}

void GraphCapturer::abort_job(const Error& fault) {
  ranks_.monitor().abort_job({ExitCode::failure,
                              fmt::format("the step could not be captured as a CUDA graph: {}", fault.what()),
                              "Set runtime.cuda_graph = false, and run the same command again."});
}

bool GraphCapturer::all_succeeded(const std::string& problem) {
  const std::vector<std::string> problems = ranks_.all_gather(problem);
  for (size_t rank = 0; rank < problems.size(); ++rank) {
    if (problems[rank].empty()) continue;
    log::warning(
        fmt::format("rank {} could not capture the step as a CUDA graph: {}", ranks_.members()[rank], problems[rank]),
        "Training goes on without one, perhaps more slowly. Set runtime.cuda_graph = false not to try.");
    return false;
  }
  return true;
}

}  // namespace hpctrain::train
