#pragma once

#include <vector>

namespace gpusim {

/// The host's index of each card that this process may open, in bus order.
std::vector<int> reachable_cards();

/// The place in `Machine::gpus` of each CUDA ordinal, given CUDA_VISIBLE_DEVICES and CUDA_DEVICE_ORDER (null if unset).
std::vector<int> visible_gpus(const char* list, const char* order);

}  // namespace gpusim
