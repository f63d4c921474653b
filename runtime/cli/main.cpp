#include <cstdlib>

#include "core/console.hpp"
#include "core/log.hpp"
#include "io/report/report.hpp"
#include "runtime/cli/arguments.hpp"
#include "runtime/cli/result_output.hpp"
#include "runtime/cluster/crash_handler.hpp"
#include "runtime/cluster/launcher.hpp"
#include "runtime/cluster/signals.hpp"

namespace hpctrain::cli {
namespace {

/// A parsed command, with standard output if that is reserved for its result.
struct Invocation {
  Command command;
  cluster::Clock::time_point started;
  std::optional<ResultOutput> result;
};

/// Returns null unless the command reads its configuration on the ranks.
const startup::ConfigSource* config_for_ranks(const Command& command) {
  if (const auto* job = std::get_if<JobOptions>(&command)) return &job->config;
  if (const auto* profiling = std::get_if<telemetry::ProfileOptions>(&command)) return &profiling->config;
  if (const auto* evaluation = std::get_if<infer::EvaluateOptions>(&command)) return &evaluation->config;
  if (const auto* prediction = std::get_if<infer::PredictOptions>(&command)) return &prediction->config;
  if (const auto* exporting = std::get_if<infer::ExportOptions>(&command)) return &exporting->config;
  return nullptr;
}

/// Whether a signal may kill the command without any clean-up.
bool has_nothing_to_tidy(const Command& command) {
  const auto* job = std::get_if<JobOptions>(&command);
  if (job) return job->only_check;
  return std::holds_alternative<telemetry::ProfileOptions>(command) ||
         std::holds_alternative<infer::ExportOptions>(command);
}

bool prints_a_result(const Command& command) {
  return std::holds_alternative<infer::EvaluateOptions>(command) || std::holds_alternative<ModelOptions>(command) ||
         std::holds_alternative<telemetry::ProfileOptions>(command) || std::holds_alternative<ReportOptions>(command) ||
         std::holds_alternative<TextToPrint>(command);
}

/// Runs the commands that need only one process.
void run_alone(const Invocation& call) {
  const Command& command = call.command;
  if (const auto* fault = std::get_if<Error>(&command)) throw Error(*fault);
  if (const auto* printing = std::get_if<TextToPrint>(&command)) call.result->print(printing->text);
  if (const auto* packing = std::get_if<tools::PackOptions>(&command)) tools::pack(*packing);
  if (const auto* inspection = std::get_if<tools::InspectOptions>(&command)) tools::inspect(*inspection);
  if (const auto* listing = std::get_if<ModelOptions>(&command)) call.result->print(describe_model(*listing));
  if (const auto* drawing = std::get_if<ReportOptions>(&command))
    call.result->print(report::write_report(drawing->dir).string() + "\n");
}

ExitCode run_together(const Invocation& call, const cluster::MpiSession& session, cluster::MpiGroup& ranks) {
  if (ranks.rank() > 0) log::keep_to_errors();
  // Printing a result may block on its reader for any time, which is not a stall.
  const auto lift_timeout = [&] { ranks.monitor().set_timeout(std::chrono::years(1)); };
  try {
    session.check_thread_level();
    if (const auto* job = std::get_if<JobOptions>(&call.command)) return run_job(*job, ranks, call.started);
    if (const auto* prediction = std::get_if<infer::PredictOptions>(&call.command)) {
      infer::predict(*prediction, ranks);
    } else if (const auto* exporting = std::get_if<infer::ExportOptions>(&call.command)) {
      if constexpr (HPCTRAIN_HAS_ONNX) infer::export_model(*exporting, ranks);
    } else if (const auto* evaluation = std::get_if<infer::EvaluateOptions>(&call.command)) {
      const std::string record = infer::evaluate(*evaluation, ranks);
      lift_timeout();
      if (ranks.rank() == 0) call.result->print(record);
    } else if (const auto* profiling = std::get_if<telemetry::ProfileOptions>(&call.command)) {
      const std::string tables = telemetry::profile(*profiling, ranks);
      lift_timeout();
      if (ranks.rank() == 0) call.result->print(tables);
    } else {
      cluster::check_world_size(ranks.size());
      lift_timeout();
      if (ranks.rank() == 0) run_alone(call);
    }
    ranks.barrier();
    return ExitCode::success;
  } catch (const cluster::FailedElsewhere& failure) {
    return failure.code();
  } catch (const std::exception&) {
    return ranks.fail(current_fault());
  }
}

// A failure here skips MPI_Finalize, since the other ranks may already be waiting for this one.
cluster::MpiGroup join_ranks(const cluster::MpiSession& session) {
  try {
    return cluster::MpiGroup(session.world());
  } catch (const std::exception&) {
    cluster::fail_without_mpi(current_fault());
  }
}

ExitCode run_on_ranks(const Invocation& call) {
  const startup::ConfigSource* config = config_for_ranks(call.command);
  if (config && !has_nothing_to_tidy(call.command)) cluster::catch_stop_signals();
  cluster::check_mpi_can_start();
  std::optional<cluster::ArrivalWatch> arrivals;
  if (config) arrivals.emplace([config] { return startup::arrival_options(*config); });
  cluster::MpiSession session;
  cluster::MpiGroup ranks = join_ranks(session);
  arrivals.reset();
  const ExitCode code = run_together(call, session, ranks);
  session.set_outcome(code);
  return code;
}

ExitCode run(int argc, const char* const* argv) {
  const auto started = cluster::Clock::now();
  // This makes CUDA number GPUs as nvidia-smi does. MPI_Init may start the driver, which reads it only once.
  setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID", 0);
  // This makes NCCL reduce in a CUDA graph as it does outside one. Buffers that it registers for a graph can also hang
  // a replay that has both small and large all-reduces (https://github.com/NVIDIA/nccl/issues/2389).
  setenv("NCCL_GRAPH_REGISTER", "0", 0);
  Invocation call{parse_arguments(argc, argv), started};
  if (prints_a_result(call.command)) call.result.emplace();
  if (config_for_ranks(call.command) || cluster::find_launch()) return run_on_ranks(call);
  run_alone(call);
  return ExitCode::success;
}

ExitCode run_and_report(int argc, const char* const* argv) {
  try {
    return run(argc, argv);
  } catch (const cluster::FailedElsewhere& failure) {
    return failure.code();
  } catch (const std::exception&) {
    const Error fault = current_fault();
    log::error(fault);
    return fault.code();
  }
}

}  // namespace
}  // namespace hpctrain::cli

int main(int argc, char** argv) {
  hpctrain::cluster::let_writes_fail();
  hpctrain::cluster::leave_step_if_alone();
  const hpctrain::cluster::CrashHandler crash_handler;
  const hpctrain::ExitCode code = hpctrain::cli::run_and_report(argc, argv);
  hpctrain::console::flush();
  return static_cast<int>(code);
}
