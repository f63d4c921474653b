#pragma once

#include "models/engine.hpp"
#include "runtime/checkpoint/weights.hpp"
#include "runtime/startup/data.hpp"
#include "runtime/startup/hardware.hpp"
#include "runtime/startup/sizing.hpp"

namespace hpctrain::startup {

/// The data, and a model that fits it and the devices, as yet without weights.
struct Setup {
  /// Resolves each `auto` setting that affects the result. A resumed run passes no `init`, and keeps
  /// `earlier_micro_batch` if the micro-batch affects the result. Under `micro_batch_follows_ranks` batch norm does not
  /// fix what `auto` is. All ranks call it.
  Setup(config::Settings& settings, const checkpoint::Weights& init, std::optional<int64_t> earlier_micro_batch,
        Hardware& hardware, cluster::MpiGroup& ranks, bool micro_batch_follows_ranks = false);

  /// For the training data.
  data::LoaderOptions loader_options(const config::Settings& settings) const;

  Data data;
  models::Task task;
  Workload workload;
  models::Engine engine;

 private:
  models::CompiledPlan plan_work(config::Settings& all, std::optional<int64_t> earlier_micro_batch,
                                 bool micro_batch_follows_ranks, Hardware& hardware, cluster::MpiGroup& ranks);
};

}  // namespace hpctrain::startup
