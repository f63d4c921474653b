#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "models/plan/task.hpp"

namespace hpctrain::models {

/// A small table on the device that never changes. A graph reads it by its name, as a region of the state.
struct Constant {
  std::string name;
  std::vector<int32_t> words;  ///< or the bits of floats
};

std::vector<Constant> constants_of(const Task& task);

}  // namespace hpctrain::models
