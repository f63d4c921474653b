#pragma once

#include "models/engine.hpp"
#include "runtime/checkpoint/weights.hpp"
#include "runtime/startup/data.hpp"
#include "runtime/startup/hardware.hpp"
#include "runtime/startup/sizing.hpp"

namespace hpctrain {

/// The data, and a model that fits it and the devices, as yet without weights.
struct Setup {
  /// It replaces each `auto` that shapes the result by what it chose. A run that resumes keeps its
  /// `earlier_micro_batch` if that shapes it, and has no `init`. All ranks call it.
  Setup(Settings& settings, const Weights& init, std::optional<int64_t> earlier_micro_batch, Hardware& hardware,
        MpiGroup& ranks);

  Data data;
  Task task;
  Workload workload;
  Engine engine;

 private:
  CompiledPlan plan_work(TrainSettings& settings, std::optional<int64_t> earlier_micro_batch, Hardware& hardware,
                         MpiGroup& ranks);
};

}  // namespace hpctrain
