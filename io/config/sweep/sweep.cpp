#include "io/config/sweep/sweep.hpp"

#include "core/message.hpp"

namespace hpctrain::config {
namespace {

template <typename Sweep, typename Message>
void pass_head(Sweep& sweep, Message& message) {
  auto& [ranks_per_trial, trials, metric, halving, min_epochs] = sweep.search;
  message(ranks_per_trial, trials, metric, halving, min_epochs, sweep.keys, sweep.resolved, sweep.unlike_scores,
          sweep.unlike_scores_advice);
}

template <typename Trials, typename Message>
void pass_trials(Trials& trials, Message& message) {
  for (auto& [values, settings, conflict, epochs] : trials) message(values, settings, conflict, epochs);
}

}  // namespace

std::string serialize(const SweepConfig& sweep) {
  MessageWriter message;
  pass_head(sweep, message);
  message(sweep.trials.size());
  pass_trials(sweep.trials, message);
  return message.bytes();
}

SweepConfig deserialize_sweep(std::string_view bytes) {
  MessageReader message(bytes);
  SweepConfig sweep;
  pass_head(sweep, message);
  sweep.trials.resize(message.count());
  pass_trials(sweep.trials, message);
  message.expect_end();
  return sweep;
}

}  // namespace hpctrain::config
