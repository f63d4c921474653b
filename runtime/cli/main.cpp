#include <cstdio>
#include <cstdlib>

#include "core/log.hpp"
#include "runtime/cli/arguments.hpp"
#include "runtime/cluster/launcher.hpp"
#include "runtime/cluster/signals.hpp"

namespace hpctrain {
namespace {

/// For the commands that are the work of one process.
void run_alone(const Command& command) {
  if (const auto* fault = std::get_if<Error>(&command)) throw Error(*fault);
  if (const auto* printing = std::get_if<TextToPrint>(&command)) std::fputs(printing->text.c_str(), stdout);
  if (const auto* packing = std::get_if<PackOptions>(&command)) pack(*packing);
  if (const auto* inspection = std::get_if<InspectOptions>(&command)) inspect(*inspection);
}

ExitCode run_together(const Command& command, MpiGroup& ranks, Clock::time_point started) {
  if (ranks.rank() > 0) log::keep_to_errors();
  try {
    if (const auto* job = std::get_if<JobOptions>(&command)) return run_job(*job, ranks, started);
    ranks.monitor().set_timeout(std::chrono::years(1));
    if (ranks.rank() == 0) run_alone(command);
    ranks.barrier();
    return ExitCode::success;
  } catch (const FailedElsewhere& failure) {
    return failure.code();
  } catch (const std::exception&) {
    return ranks.fail(current_fault());
  }
}

ExitCode run_on_ranks(const Command& command, Clock::time_point started) {
  const auto* job = std::get_if<JobOptions>(&command);
  if (job && !job->only_check) catch_stop_signals();
  std::optional<ArrivalWatch> arrivals;
  if (job) arrivals.emplace([job] { return arrival_terms(*job); });
  MpiSession session;
  MpiGroup ranks(session.world());
  arrivals.reset();
  const ExitCode code = run_together(command, ranks, started);
  session.set_outcome(code);
  return code;
}

ExitCode run(int argc, const char* const* argv) {
  const auto started = Clock::now();
  // So that CUDA numbers GPUs as nvidia-smi does. MPI_Init may start the driver, which reads this only once.
  setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID", 0);
  const Command command = parse_arguments(argc, argv);
  if (std::holds_alternative<JobOptions>(command) || find_launch()) return run_on_ranks(command, started);
  run_alone(command);
  return ExitCode::success;
}

}  // namespace
}  // namespace hpctrain

int main(int argc, char** argv) {
  try {
    return static_cast<int>(hpctrain::run(argc, argv));
  } catch (const std::exception&) {
    const hpctrain::Error fault = hpctrain::current_fault();
    hpctrain::log::error(fault);
    return static_cast<int>(fault.code());
  }
}
