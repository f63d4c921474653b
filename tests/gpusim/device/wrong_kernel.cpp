// What a kernel has written is found by comparing the device's memory before and after it, so this serves any kernel.
#include "tests/gpusim/device/wrong_kernel.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "tests/gpusim/device/machine.hpp"
#include "tests/gpusim/device/memory.hpp"
#include "tests/gpusim/device/trace.hpp"

namespace gpusim {
namespace {

void damage_changes(Damage damage, std::span<float> now, const std::vector<float>& before) {
  std::vector<std::size_t> changed;
  for (std::size_t i = 0; i < now.size(); ++i) {
    if (std::bit_cast<std::uint32_t>(now[i]) != std::bit_cast<std::uint32_t>(before[i])) changed.push_back(i);
  }
  if (changed.empty()) return;
  if (damage == Damage::scaled) {
    for (const std::size_t i : changed) now[i] *= 1.03F;
  } else if (damage == Damage::tail) {
    for (const std::size_t i : std::span(changed).subspan(changed.size() * 15 / 16)) now[i] = 0;
  } else {
    const std::span after = now.subspan(changed.back() + 1);
    std::fill_n(after.begin(), std::min<std::size_t>(after.size(), 256), 0.0F);
  }
}

}  // namespace

std::function<void()> spoil_if_chosen(std::string_view name, std::function<void()> run) {
  static long launches = 0;
  const std::optional<WrongKernel>& wrong = machine().wrong_kernel;
  if (!wrong || wrong->name != name) return run;
  if (++launches != wrong->number && wrong->number != 0) return run;
  trace("faults", wrong->name);
  return [damage = wrong->damage, run = std::move(run)] {
    const std::vector<std::span<float>> memory = device_memory_as_floats();
    std::vector<std::vector<float>> before;
    before.reserve(memory.size());
    for (const std::span<float> block : memory) before.emplace_back(block.begin(), block.end());
    run();
    for (std::size_t i = 0; i < memory.size(); ++i) damage_changes(damage, memory[i], before[i]);
  };
}

}  // namespace gpusim
