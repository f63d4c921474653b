#include "tests/gpusim/device/machine.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string_view>

#include "tests/gpusim/device/violation.hpp"

namespace gpusim {
namespace {

constexpr std::size_t gibibyte = 1 << 30;
constexpr int slices_a_card = 2;

struct Option {
  std::string key;
  std::string value;

  [[noreturn]] void refuse(const char* wanted) const {
    violation("--%s takes %s, not '%s'", key.c_str(), wanted, value.c_str());
  }

  std::size_t number_below(const std::string& text, std::size_t limit, const char* wanted) const {
    if (text.empty() || text.find_first_not_of("0123456789") != std::string::npos) refuse(wanted);
    const std::size_t number = std::strtoull(text.c_str(), nullptr, 10);
    if (number >= limit) refuse(wanted);
    return number;
  }

  std::size_t bytes() const {
    const char* wanted = "a size such as 512M or 16G";
    const std::size_t unit = value.empty() ? std::string_view::npos : std::string_view("KMG").find(value.back());
    if (unit == std::string_view::npos) refuse(wanted);
    return number_below(value.substr(0, value.size() - 1), 1 << 30, wanted) << (10 * (unit + 1));
  }

  template <typename Enum>
  Enum choice(const char* names) const {
    const auto choices = split(names, '|');
    const auto found = std::find(choices.begin(), choices.end(), value);
    if (found == choices.end()) refuse(names);
    return static_cast<Enum>(found - choices.begin());
  }

  /// The parts of the value before and after the first `separator`.
  std::pair<Option, Option> cut(char separator) const {
    const std::size_t at = value.find(separator);
    return {{key, value.substr(0, at)}, {key, at == std::string::npos ? "" : value.substr(at + 1)}};
  }

  std::vector<Gpu*> among(std::vector<Gpu>& gpus) const {
    std::vector<Gpu*> chosen;
    for (const auto& index : split(value, ',')) {
      chosen.push_back(&gpus[number_below(index, gpus.size(), "indices of the host's GPUs")]);
    }
    return chosen;
  }
};

void set_model(const Option& option, std::vector<Gpu>& gpus) {
  const std::array<Model, 4> models{Model{}, Model{"NVIDIA A100-SXM4-40GB", 8, 0, 108, 40 * gibibyte},
                                    Model{"Tesla P100-PCIE-16GB", 6, 0, 56, 16 * gibibyte},
                                    Model{"Tesla T4", 7, 5, 40, 15 * gibibyte}};
  const auto [name, indices] = option.cut(':');
  for (Gpu* gpu : indices.among(gpus)) static_cast<Model&>(*gpu) = models[name.choice<int>("H100|A100|P100|T4")];
}

Injection read_injection(const Option& option) {
  const auto [where, what] = option.cut(':');
  const auto [call, number] = where.cut('@');
  return {call.value,
          number.value.empty() ? 1 : static_cast<long>(number.number_below(number.value, 1 << 30, "CALL@N")),
          what.choice<Fault>("none|fail|full|hang|die|crash|stall|late|wrong")};
}

WrongKernel read_wrong_kernel(const Option& option) {
  const auto [where, what] = option.cut(':');
  const auto [name, number] = where.cut('@');
  return {name.value,
          number.value.empty() ? 0 : static_cast<long>(number.number_below(number.value, 1 << 30, "KERNEL@N")),
          what.choice<Damage>("scaled|tail|overrun")};
}

void set_engine_times(const Option& option, Machine& result) {
  result.engine_times = {{"other", 10}};
  for (const std::string& item : split(option.value, ',')) {
    const auto [engine, time] = Option{option.key, item}.cut('=');
    auto& milliseconds = result.engine_times[engine.value] = std::nullopt;
    if (time.value != "refuse") milliseconds = option.number_below(time.value, 1 << 20, "ENGINE=MS or ENGINE=refuse");
  }
}

bool apply_to_cards(const Option& option, std::vector<Gpu>& gpus) {
  const std::map<std::string, bool Gpu::*> marks{
      {"busy", &Gpu::busy},       {"crowded", &Gpu::crowded}, {"prohibited", &Gpu::prohibited},
      {"no-code", &Gpu::no_code}, {"lost", &Gpu::lost},       {"mig", &Gpu::mig}};
  if (marks.contains(option.key)) {
    for (Gpu* gpu : option.among(gpus)) gpu->*marks.at(option.key) = true;
  } else if (option.key == "gpus") {
    gpus.resize(option.number_below(option.value, 65, "a count from 0 to 64"));
  } else if (option.key == "cgroup") {
    for (Gpu& gpu : gpus) gpu.hidden = true;
    for (Gpu* gpu : option.among(gpus)) gpu->hidden = false;
  } else if (option.key == "model") {
    set_model(option, gpus);
  } else if (option.key == "exclusive") {
    for (Gpu& gpu : gpus) gpu.exclusive = true;
  } else if (option.key == "memory") {
    for (Gpu& gpu : gpus) gpu.memory = option.bytes();
  } else {
    return false;
  }
  return true;
}

void apply_option(const Option& option, Machine& result) {
  if (apply_to_cards(option, result.gpus)) return;
  if (option.key == "no-driver") {
    result.has_driver = false;
  } else if (option.key == "driver-version") {
    result.driver_cuda_version = option.number_below(option.value, 100'000, "a number such as 12040");
  } else if (option.key == "cudnn-cuda-version") {
    result.cudnn_cuda_version = option.number_below(option.value, 100'000, "a number such as 13000");
  } else if (option.key == "nvswitch") {
    result.has_nvswitch = true;
  } else if (option.key == "wrong") {
    result.wrong_kernel = read_wrong_kernel(option);
  } else if (option.key == "nccl-version") {
    result.nccl_version = option.number_below(option.value, 100'000, "a number such as 21212");
  } else if (option.key == "nvml") {
    result.nvml = option.choice<NvmlQuirk>("normal|missing|mismatched|reversed|unfiltered|wide");
  } else if (option.key == "fault") {
    result.injections.push_back(read_injection(option));
  } else if (option.key == "engine-times") {
    set_engine_times(option, result);
  } else if (option.key == "threads") {
    result.threads = option.choice<ThreadOrder>("forward|reverse|alternate");
  } else if (option.key == "copies") {
    result.copies = option.choice<CopyTiming>("early|late|mixed");
  } else if (option.key == "state") {
    result.state = option.value;
  } else if (option.key == "trace") {
    result.trace = option.value;
  } else if (option.key == "trace-calls") {
    result.trace_calls = true;
  } else {
    violation("unknown option --%s", option.key.c_str());
  }
}

/// Four bytes of the number, then twelve that no other host has, nor one with another state folder.
std::array<unsigned char, 16> make_uuid(const Machine& owner, int number) {
  std::array<unsigned char, 16> uuid{0, 0, static_cast<unsigned char>(number >> 8), static_cast<unsigned char>(number)};
  for (std::size_t i = 4; i < uuid.size(); ++i) {
    uuid[i] = std::hash<std::string>{}(owner.state + '/' + owner.host + '/' + std::to_string(i));
  }
  return uuid;
}

void add_slices(Machine& result, int card) {
  for (int number = 0; number < slices_a_card; ++number) {
    Gpu slice = result.gpus[card];
    slice.is_slice = true;
    slice.mig = false;
    slice.slices.clear();
    slice.name += " MIG 3g.40gb";
    slice.memory /= slices_a_card;
    slice.multiprocessors /= slices_a_card;
    slice.label += '.' + std::to_string(number);
    slice.uuid = make_uuid(result, (card << 8) + number);
    slice.uuid.back() ^= 0xFF;
    result.gpus[card].slices.push_back(result.gpus.size());
    result.gpus.push_back(slice);
  }
}

Machine read_machine() {
  const char* text = std::getenv("GPUSIM");
  if (text == nullptr) violation("GPUSIM is not set: use tests/gpusim/run, and pass GPUSIM on to other hosts");
  char host[256] = {};
  gethostname(host, sizeof host - 1);
  Machine result{.host = host, .gpus = {Gpu{}}};
  for (const auto& item : split(text, ';')) {
    const std::size_t equals = item.find('=');
    apply_option({item.substr(0, equals), equals == std::string::npos ? "" : item.substr(equals + 1)}, result);
  }
  result.cards = result.gpus.size();
  for (int card = 0; card < result.cards; ++card) {
    Gpu& gpu = result.gpus[card];
    gpu.label = std::to_string(card);
    gpu.pci_bus = 0x18 + 3 * card;
    gpu.card_uuid = gpu.uuid = make_uuid(result, card);
    if (gpu.mig) add_slices(result, card);
  }
  return result;
}

}  // namespace

std::string Gpu::uuid_text() const {
  std::string text = is_slice ? "MIG" : "GPU";
  for (std::size_t i = 0; i < uuid.size(); ++i) {
    char digits[4];
    std::snprintf(digits, sizeof digits, "%s%02x", i == 0 || i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "", uuid[i]);
    text += digits;
  }
  return text;
}

const Machine& machine() {
  static const Machine& instance = *new Machine(read_machine());
  return instance;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find(separator), text.size());
    parts.emplace_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

}  // namespace gpusim
