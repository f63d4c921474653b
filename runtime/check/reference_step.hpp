#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "models/backends/device.hpp"
#include "runtime/check/operands.hpp"

namespace hpctrain::check {

/// Values that differ by more than rounding can explain.
struct Mismatch {
  Operand operand;
  int64_t count = 0;
  double found = 0;  ///< this and the next are of the one that differs most
  double expected = 0;
};

/// One step of a plan on the CPU, by which another device's results are judged.
///
/// A result may be off by 0.1% of itself and 0.01% of its tensor's largest, or up to 1% if it is a long sum. That is
/// too strict where terms cancel, as in a gradient that is zero in theory, and where rounding tips a ReLU or a
/// max-pool. So the step is then run again with its inputs changed in their last bits, and a value is excused if that
/// moves it about as far.
class ReferenceStep {
 public:
  /// Copies an operand from the other device to the host.
  using Fetch = std::function<void(const Operand&, std::byte* to)>;

  /// Takes the step's inputs, before the other device runs it. Throws ExitCode::unavailable if memory runs out.
  ReferenceStep(const models::Step& step, const models::OperatorOptions& options, models::Device& cpu,
                const Fetch& fetch);
  /// Roughly the host memory that it will take.
  static size_t bytes_needed(const std::vector<Operand>& operands);

  /// Runs the step. False if a result is not finite, so that nothing can be judged.
  bool run(const models::Pass& pass);
  /// After `run`, and after the other device has run the step. It calls `note_progress` as it goes.
  std::optional<Mismatch> compare(const models::Pass& pass, const Fetch& fetch,
                                  const std::function<void()>& note_progress);

 private:
  struct Suspect {
    int64_t index;
    double found, expected;
  };
  struct Slot {
    Operand operand;
    Memory before;  ///< null for what is only written
    Memory values;
    std::vector<Suspect> suspects;
    int64_t unlisted_suspects = 0;
  };

  void find_suspects(Slot& slot, const std::byte* found) const;
  void run_perturbed(const models::Pass& pass, int round);

  double terms_;  ///< in each sum of a product
  std::unique_ptr<models::Operator> operator_;
  Memory workspace_;
  Memory found_;  ///< room for any one of the other device's results
  std::vector<Slot> slots_;
  models::Addresses addresses_;
};

}  // namespace hpctrain::check
