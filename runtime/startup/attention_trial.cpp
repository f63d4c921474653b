#include "runtime/startup/attention_trial.hpp"

#include <fmt/core.h>

#include "core/log.hpp"
#include "models/attention_comparison.hpp"

namespace hpctrain::startup {

bool passes_attention_trial(const models::CompiledPlan& compiled, bool deterministic, models::Device& device,
                            cluster::MpiGroup& ranks) {
  if (!models::has_fused_attention(compiled.plan)) return true;
  const auto fault = models::compare_fused_attention(compiled, deterministic, device, ranks.monitor());
  const std::string defect =
      fault && !fault->is_refusal ? fmt::format("rank {} ({}) {}", ranks.rank(), device.name(), fault->detail) : "";
  for (const std::string& found : ranks.all_gather(defect)) {
    if (found.empty()) continue;
    log::warning(fmt::format("cuDNN's fused attention on {}; all ranks use the composed form", found),
                 "The composed form is slower and needs more memory. Run 'hpctrain check' on that GPU, and try "
                 "another cuDNN or driver.");
    return false;
  }
  for (const std::string& refusal : ranks.all_gather(fault ? fault->detail : "")) {
    if (refusal.empty()) continue;
    log::info("attention runs in its composed form, as " + refusal);
    return false;
  }
  return true;
}

}  // namespace hpctrain::startup
