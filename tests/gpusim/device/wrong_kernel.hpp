#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace gpusim {

/// What happens to the floats that a wrong kernel writes.
enum class Damage {
  scaled,   ///< All are 3% too large.
  tail,     ///< The last sixteenth of them are zero.
  overrun,  ///< They are right, but the KiB after the last is overwritten with zeros.
};

struct WrongKernel {
  std::string name;
  long number;  ///< Of this process's launches of it, from 1, or 0 for all.
  Damage damage;
};

/// Counts a launch of the kernel or the library's routine `name`. Returns `run`, made to corrupt its result if that
/// launch is to be wrong.
std::function<void()> spoil_if_chosen(std::string_view name, std::function<void()> run);

}  // namespace gpusim
