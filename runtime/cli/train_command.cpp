#include "runtime/cli/train_command.hpp"

#include "runtime/sweep/sweep.hpp"
#include "runtime/sweep/sweep_store.hpp"
#include "runtime/train/lone_run.hpp"

namespace hpctrain {

ExitCode run_job(const JobOptions& options, MpiGroup& ranks, Clock::time_point started) {
  Configuration config = share_configuration(options.config, ranks);
  Settings& settings = config.settings;
  const Terms terms{options.fresh, options.only_check, started,
                    find_time_allowed(settings.runtime.time_limit, started)};
  Findings findings;
  if (ranks.rank() == 0) findings.attempt([&] { OutputFolder(settings.output.dir).check_writable(); });
  if (!config.sweep) return train_lone_run(settings, terms, ranks, findings);
  if (!options.fresh) continue_stored_sweep(config, ranks);
  return train_sweep(*config.sweep, settings, terms, ranks, findings);
}

}  // namespace hpctrain
