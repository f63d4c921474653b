#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <vector>

namespace gpusim {

/// One card. Its place in `Machine::gpus` is the host's own index, which is also its order on the PCI bus.
struct Gpu {
  std::string name = "NVIDIA H100 80GB HBM3";
  int major = 9;
  int minor = 0;
  int multiprocessors = 132;
  std::size_t memory = std::size_t{80} << 30;
  bool busy = false;       ///< Another user's process holds half of its memory.
  bool exclusive = false;  ///< Exclusive-process compute mode.
  int pci_bus = 0;
  std::array<unsigned char, 16> uuid{};

  std::string uuid_text() const;
};

enum class ThreadOrder { forward, reverse, alternate };
enum class CopyTiming { early, late, mixed };

/// All that is simulated, read from the variable GPUSIM (`key=value;...`), where `run` puts its options.
struct Machine {
  std::string host;
  std::vector<Gpu> gpus;
  std::string driver_version = "580.65.06";
  std::string state;  ///< The folder through which processes see each other.
  std::string trace;  ///< The folder of contexts.txt, or empty.
  ThreadOrder threads = ThreadOrder::alternate;
  CopyTiming copies = CopyTiming::mixed;
};

const Machine& machine();

/// The host's index of each CUDA ordinal, given the value of CUDA_VISIBLE_DEVICES (null if unset).
std::vector<int> visible_gpus(const char* list);

}  // namespace gpusim
