#include "runtime/cli/train_command.hpp"

#include "core/log.hpp"
#include "runtime/sweep/sweep.hpp"
#include "runtime/sweep/sweep_store.hpp"
#include "runtime/train/single_run.hpp"

namespace hpctrain {

ExitCode run_job(const JobOptions& options, MpiGroup& ranks, Clock::time_point started) {
  Configuration config = share_configuration(options.config, ranks);
  Settings& settings = config.settings;
  Terms terms{options.fresh, options.only_check, started, find_time_allowed(settings.runtime.time_limit, started)};
  Findings findings;
  if (ranks.rank() == 0) findings.attempt([&] { OutputFolder(settings.output.dir).check_writable(); });
  if (!config.sweep) return train_lone_run(settings, terms, ranks, findings);
  terms.began_leniently = !options.fresh && continue_stored_sweep(config, ranks);
  if (const std::string& problem = config.sweep->unlike_scores; !problem.empty()) {
    if (!terms.began_leniently) throw Error(ExitCode::bad_config, problem, config.sweep->unlike_scores_cure);
    log::warning(problem, "Its metric cannot be changed now, so compare the trials by another column of sweep.csv.");
  }
  return train_sweep(*config.sweep, settings, terms, ranks, findings);
}

}  // namespace hpctrain
