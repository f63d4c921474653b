#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/placement/facts.hpp"

// These functions resolve the names of GPUs. Their results are indices into a machine's cards.

namespace hpctrain::placement {

/// The card with this nvidia-smi index, UUID or unique start of a UUID.
std::optional<int> find_card(const std::vector<Card>& cards, const std::string& name);

/// Whether this value of CUDA_VISIBLE_DEVICES means "none" on any host, as "", "-1" and "NoDevFiles" do.
bool hides_all_gpus(const std::string& list);

/// What CUDA is expected to list under this CUDA_VISIBLE_DEVICES.
std::vector<int> predict_visible(const std::optional<std::string>& list, const std::vector<Card>& cards);

/// Returns the index in `machine` of the GPU that CUDA lists at `ordinal`. One that NVML did not identify is added.
int adopt_card(Machine& machine, const std::optional<std::string>& list, int ordinal, const std::string& uuid,
               const std::string& name);

/// Whether a scheduler's variable says which GPUs, as "0,1" and "gpu2 gpu3" do, and not merely how many.
bool is_grant(const std::string& value);

/// The cards that a grant means, or nothing if it names one that the host lacks.
std::optional<std::vector<int>> granted_cards(const std::string& grant, const std::vector<Card>& cards);

}  // namespace hpctrain::placement
