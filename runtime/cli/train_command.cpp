#include "runtime/cli/train_command.hpp"

#include "core/log.hpp"
#include "runtime/sweep/sweep.hpp"
#include "runtime/sweep/sweep_store.hpp"
#include "runtime/train/single_run.hpp"

namespace hpctrain::cli {

ExitCode run_job(const JobOptions& options, cluster::MpiGroup& ranks, cluster::Clock::time_point started) {
  config::Configuration config = startup::share_configuration(options.config, ranks);
  config::Settings& settings = config.settings;
  train::RunOptions run_options{options.fresh, options.only_check, started,
                                train::find_time_allowed(settings.runtime.time_limit, started)};
  cluster::Diagnostics diagnostics;
  if (ranks.rank() == 0) diagnostics.attempt([&] { output::OutputFolder(settings.output.dir).check_writable(); });
  if (!config.sweep) return train::train_single_run(settings, run_options, ranks, diagnostics);
  run_options.began_leniently = !options.fresh && sweep::continue_stored_sweep(config, ranks);
  if (const std::string& problem = config.sweep->unlike_scores; !problem.empty()) {
    if (!run_options.began_leniently) throw Error(ExitCode::bad_config, problem, config.sweep->unlike_scores_advice);
    log::warning(problem, "Its metric cannot be changed now, so compare the trials by another column of sweep.csv.");
  }
  return sweep::train_sweep(*config.sweep, settings, run_options, ranks, diagnostics);
}

}  // namespace hpctrain::cli
