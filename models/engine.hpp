#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "core/services.hpp"
#include "models/compiled_plan.hpp"
#include "models/ir/records.hpp"

namespace hpctrain::models {

/// A model on a device: a compiled plan and its memory. Running it queues work, and neither allocates nor waits.
class Engine {
 public:
  /// Sums an array in device memory over all ranks, for the work that is queued after the call.
  using AllReduce = std::function<void(std::variant<std::span<float>, std::span<double>>)>;

  Engine(const Task& task, CompiledPlan compiled, Device& device, Waiter& waiter);

  const Plan& plan() const { return compiled_.plan; }
  /// For a profile, which puts operators of its own round these.
  CompiledPlan& compiled() { return compiled_; }
  /// The device's address of a region of the plan's state.
  std::byte* address(const Region& region) const { return state_.get() + region.offset; }
  template <typename T>
  std::span<T> view(const Region& region) const {
    return {reinterpret_cast<T*>(address(region)), region.bytes / sizeof(T)};
  }

  /// Sets StateLayout::saved, which is all floats, from element `first` on. It waits for the device.
  void load(std::span<const float> flat, size_t first = 0);

  /// Lets the operators choose how to run by timing. All ranks call it, after `load` and before any pass.
  void tune(RankGroup& ranks);

  /// Adds a pass to the gradients and the step statistics. `after_step` gets the index of each step that has been
  /// queued.
  void train(const Pass& pass, const std::function<void(size_t)>& after_step);
  /// The same for a part of a micro-batch, whose batch norms call `all_reduce`. A rank without a pass calls both
  /// functions just as the others do, and adds zeros.
  void train_shared(const std::optional<Pass>& pass, const MicroBatchShare& share, const AllReduce& all_reduce,
                    const std::function<void(size_t)>& after_step);
  /// Adds a pass to the step statistics and the counts of classes, if the task scores on the device.
  void infer(const Pass& pass);
  /// The device's address of one of Program::outputs, from `infer` until the next pass.
  const std::byte* output(size_t index = 0) const {
    return inference_.addresses.of<const std::byte>(plan().inference.outputs.at(index));
  }
  /// Runs the optimizer on the all-reduced gradients, with the step statistics and the rates that are on the device.
  void update();

 private:
  /// The addresses of a program's buffers, which of those are fields of the batch, and which each step may use.
  struct Bindings {
    Addresses addresses;
    std::vector<std::pair<Buffer, std::string>> fields;
    std::vector<std::vector<Buffer>> operands;

    void point_to_batch(const Pass& pass);
  };

  void run(const Operators& steps, Bindings& bindings, const Pass& pass, const std::function<void(size_t)>& after_step);
  Bindings bind(const Program& program) const;
  void write(const Region& region, const void* values);

  CompiledPlan compiled_;
  Precision precision_;
  Device& device_;
  Waiter& waiter_;
  Memory state_, arena_, workspace_, shared_sums_;
  Bindings training_, inference_, update_;
};

}  // namespace hpctrain::models
