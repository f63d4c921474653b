#pragma once

#include <array>
#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tests/gpusim/device/faults.hpp"
#include "tests/gpusim/device/wrong_kernel.hpp"

namespace gpusim {

struct Model {
  std::string name = "NVIDIA H100 80GB HBM3";
  int major = 9;
  int minor = 0;
  int multiprocessors = 132;
  std::size_t memory = std::size_t{80} << 30;
};

/// One card, or a MIG slice of one. A card's place in `Machine::gpus` is the host's own index, which is also its order
/// on the PCI bus.
struct Gpu : Model {
  bool busy = false;        ///< Another user's process holds half of its memory.
  bool crowded = false;     ///< Eight processes of other users hold a little of it each.
  bool exclusive = false;   ///< Exclusive-process compute mode.
  bool prohibited = false;  ///< Prohibited compute mode.
  bool no_code = false;     ///< The program has no kernels for it.
  bool lost = false;        ///< It has fallen off the bus.
  bool hidden = false;      ///< From this process, by a device cgroup.
  bool mig = false;         ///< The card is cut into slices.
  bool is_slice = false;
  std::vector<int> slices;  ///< Their places in `Machine::gpus`.
  std::string label;        ///< In the trace: the host's index, or CARD.SLICE.
  int pci_bus = 0;
  std::array<unsigned char, 16> uuid{};
  std::array<unsigned char, 16> card_uuid{};  ///< Of the whole card, even for a slice.

  std::string uuid_text() const;
};

enum class ThreadOrder { forward, reverse, alternate };
enum class CopyTiming { early, late, mixed };
enum class NvmlQuirk { none, missing, mismatched, reversed, unfiltered, wide };

/// All that is simulated, read from the variable GPUSIM (`key=value;...`), where `run` puts its options.
struct Machine {
  std::string host;
  std::vector<Gpu> gpus;  ///< The cards, then their slices.
  int cards = 0;
  bool has_driver = true;
  std::optional<int> driver_cuda_version;
  std::optional<int> cudnn_cuda_version;  ///< What cuDNN was built for.
  std::optional<int> nccl_version;
  bool has_nvswitch = false;
  NvmlQuirk nvml = NvmlQuirk::none;
  std::vector<Injection> injections;
  std::optional<WrongKernel> wrong_kernel;
  std::string state;  ///< The folder through which processes see each other.
  bool trace_calls = false;
  std::string trace;  ///< The folder of the trace, or empty.
  ThreadOrder threads = ThreadOrder::alternate;
  CopyTiming copies = CopyTiming::mixed;
  /// The milliseconds of each cuDNN engine by its number, or of any `other`. Nothing for one that refuses to run.
  std::map<std::string, std::optional<int>> engine_times;
};

const Machine& machine();

std::vector<std::string> split(std::string_view text, char separator);

}  // namespace gpusim
