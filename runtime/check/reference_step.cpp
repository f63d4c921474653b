#include "runtime/check/reference_step.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>
#include <span>

#include "models/ir/geometry.hpp"
#include "models/ir/records.hpp"
#include "models/ops/step.hpp"

namespace hpctrain::check {
namespace {

constexpr double error_of_itself = 1e-3;
constexpr double error_of_largest = 1e-4;
// A float sum of equal terms, such as a plain background gives, rounds the same way at each addition. So the error
// grows with the number of terms. The limit keeps a result that is a few percent off from passing.
constexpr double error_of_each_term = 0x1p-24;
constexpr double most_error_of_terms = 1e-2;
// An updated value is judged by its change, but is rounded as a whole, to a few units in the last place.
constexpr double error_of_storing = 0x1p-21;
// The CPU flushes subnormal results to zero, and a GPU does not.
constexpr double error_of_flushing = 1e-30;

// Each pair of rounds moves the inputs in opposite directions, so one of the two tips any tie.
constexpr int perturbed_rounds = 18;
// How many times further than a round has moved it a value may be off.
constexpr double perturbed_margin = 4;
constexpr size_t most_suspects = size_t{1} << 20;

template <typename T>
std::span<T> elements_of(const Memory& memory, int64_t count) {
  return {reinterpret_cast<T*>(memory.get()), static_cast<size_t>(count)};
}

double operand_value(const Operand& operand, const std::byte* data, int64_t index) {
  switch (operand.type) {
    case Operand::Type::floats: return reinterpret_cast<const float*>(data)[index];
    case Operand::Type::words: return reinterpret_cast<const int32_t*>(data)[index];
    case Operand::Type::choices: return reinterpret_cast<const models::PoolChoice*>(data)[index];
    case Operand::Type::channels: return reinterpret_cast<const models::InputChannel*>(data)[index].mean;
    case Operand::Type::doubles: return reinterpret_cast<const double*>(data)[index];
    case Operand::Type::bytes: return static_cast<uint8_t>(data[index]);
    case Operand::Type::clip_state: break;
  }
  const models::ClipState& clip_state = *reinterpret_cast<const models::ClipState*>(data);
  return index == 0 ? clip_state.gradient_norm : index == 1 ? double{clip_state.gradient_scale} : clip_state.halted;
}

/// How many terms each result of a convolution or a linear layer is the sum of. Zero for other steps.
double terms_in_each_sum(const models::Step& step, const models::OperatorOptions& options) {
  if (!models::is_conv_or_gemm(step)) return 0;
  const int64_t samples = options.pass_sizes.back();
  return models::cost_of(step, samples, Precision::fp32).flops / 2 /
         operands_of(step, samples, options.micro_batch).back().values;
}

/// Relative changes to a step's inputs that stand for its rounding errors.
class Perturbation {
 public:
  Perturbation(int round, double terms) : coherent_(round < 2), random_(round / 2 + 1) {
    // Products have long sums in float, and may go through Winograd's transforms. Other steps sum in double, and a
    // larger change would tip so many ReLUs that it could hide a fault.
    const double at_random = terms > 0 ? 0x1p-14 : 0x1p-18;
    const double all_one_way = std::clamp(0x1p-24 * std::sqrt(terms), 0x1p-20, 0x1p-17);
    size_ = (round % 2 == 0 ? 1 : -1) * (coherent_ ? all_one_way : at_random);
  }

  /// The first two rounds move all values the same way, as the errors in a sum of equal terms do not average out.
  double operator()(double value) { return value + size_ * (coherent_ ? std::abs(value) : value * uniform_(random_)); }

 private:
  bool coherent_;
  double size_;
  std::mt19937 random_;
  std::uniform_real_distribution<float> uniform_{-1, 1};
};

}  // namespace

ReferenceStep::ReferenceStep(const models::Step& step, const models::OperatorOptions& options, models::Device& cpu,
                             const Fetch& fetch)
    : terms_(terms_in_each_sum(step, options)),
      operator_(cpu.make_operator(step, options)),
      workspace_(cpu.allocate(operator_->workspace_bytes())) {
  std::vector<void*> by_id;
  size_t largest_result = 0;
  for (const Operand& operand : operands_of(step, options.pass_sizes.back(), options.micro_batch)) {
    Slot& slot = slots_.emplace_back(Slot{.operand = operand, .values = cpu.allocate(operand.bytes())});
    by_id.resize(std::max<size_t>(by_id.size(), operand.buffer.id + 1));
    by_id[operand.buffer.id] = slot.values.get();
    if (!operand.is_only_read()) largest_result = std::max(largest_result, operand.bytes());
    if (operand.access == Operand::Access::write) continue;
    slot.before = cpu.allocate(operand.bytes());
    fetch(operand, slot.before.get());
    std::memcpy(slot.values.get(), slot.before.get(), operand.bytes());
  }
  for (void* address : by_id) addresses_.add(address);
  found_ = cpu.allocate(largest_result);
}

size_t ReferenceStep::bytes_needed(const std::vector<Operand>& operands) {
  size_t bytes = 0;
  for (const Operand& operand : operands) bytes += operand.bytes();
  // Each is held before and after the step. The third share is for the other device's result, and for workspace.
  return 3 * bytes;
}

bool ReferenceStep::run(const models::Pass& pass) {
  operator_->run(pass, addresses_, workspace_.get());
  for (const Slot& slot : slots_) {
    if (slot.operand.is_only_read()) continue;
    for (int64_t index = 0; index < slot.operand.values; ++index) {
      if (!std::isfinite(operand_value(slot.operand, slot.values.get(), index))) return false;
    }
  }
  return true;
}

std::optional<Mismatch> ReferenceStep::compare(const models::Pass& pass, const Fetch& fetch,
                                               const std::function<void()>& note_progress) {
  for (Slot& slot : slots_) {
    if (slot.operand.is_only_read()) continue;
    fetch(slot.operand, found_.get());
    find_suspects(slot, found_.get());
  }
  const auto first_in_doubt = [this] {
    return std::ranges::find_if(slots_, [](const Slot& slot) { return !slot.suspects.empty(); });
  };
  for (int round = 0; round < perturbed_rounds && first_in_doubt() != slots_.end(); ++round) {
    note_progress();
    run_perturbed(pass, round);
    for (Slot& slot : slots_) {
      std::erase_if(slot.suspects, [&](const Suspect& suspect) {
        const double moved = std::abs(operand_value(slot.operand, slot.values.get(), suspect.index) - suspect.expected);
        return std::abs(suspect.found - suspect.expected) <= perturbed_margin * moved;
      });
    }
  }
  const auto wrong = first_in_doubt();
  if (wrong == slots_.end()) return std::nullopt;
  const Suspect worst = std::ranges::max(wrong->suspects, {}, [](const Suspect& suspect) {
    return std::isnan(suspect.found) ? std::numeric_limits<double>::infinity()
                                     : std::abs(suspect.found - suspect.expected);
  });
  return Mismatch{wrong->operand, std::ssize(wrong->suspects) + wrong->unlisted_suspects, worst.found, worst.expected};
}

void ReferenceStep::find_suspects(Slot& slot, const std::byte* found) const {
  const Operand& operand = slot.operand;
  const bool exact = operand.type == Operand::Type::words || operand.type == Operand::Type::choices;
  const auto change_at = [&](int64_t index) {
    const double before = slot.before ? operand_value(operand, slot.before.get(), index) : 0;
    return std::abs(operand_value(operand, slot.values.get(), index) - before);
  };
  // The fields of a record have no common scale.
  double largest = 0;
  for (int64_t index = 0; operand.type == Operand::Type::floats && index < operand.values; ++index)
    largest = std::max(largest, change_at(index));
  const double of_largest = error_of_largest + std::min(error_of_each_term * terms_, most_error_of_terms);
  const double floor = of_largest * largest + operand.absolute_error + error_of_flushing;

  for (int64_t index = 0; index < operand.values; ++index) {
    const Suspect value{index, operand_value(operand, found, index), operand_value(operand, slot.values.get(), index)};
    const double allowed = floor + error_of_itself * change_at(index) + error_of_storing * std::abs(value.expected);
    if (std::abs(value.found - value.expected) <= (exact ? 0 : allowed)) continue;
    if (slot.suspects.size() < most_suspects)
      slot.suspects.push_back(value);
    else
      ++slot.unlisted_suspects;
  }
}

void ReferenceStep::run_perturbed(const models::Pass& pass, int round) {
  Perturbation perturb(round, terms_);
  for (const Slot& slot : slots_) {
    if (!slot.before) continue;
    std::memcpy(slot.values.get(), slot.before.get(), slot.operand.bytes());
    if (slot.operand.type == Operand::Type::floats) {
      for (float& value : elements_of<float>(slot.values, slot.operand.values))
        value = static_cast<float>(perturb(value));
    } else if (slot.operand.type == Operand::Type::channels) {
      for (models::InputChannel& channel : elements_of<models::InputChannel>(slot.values, slot.operand.values))
        channel.mean = perturb(channel.mean);
    }
  }
  operator_->run(pass, addresses_, workspace_.get());
}

}  // namespace hpctrain::check
