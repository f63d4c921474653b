#include "tests/gpusim/device/machine.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <string_view>

#include "tests/gpusim/device/violation.hpp"

namespace gpusim {
namespace {

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find(separator), text.size());
    parts.emplace_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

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
};

void apply_option(const Option& option, Machine& result) {
  if (option.key == "gpus") {
    result.gpus.resize(option.number_below(option.value, 65, "a count from 0 to 64"));
  } else if (option.key == "busy") {
    for (const auto& index : split(option.value, ',')) {
      result.gpus[option.number_below(index, result.gpus.size(), "indices of the host's GPUs")].busy = true;
    }
  } else if (option.key == "exclusive") {
    for (Gpu& gpu : result.gpus) gpu.exclusive = true;
  } else if (option.key == "memory") {
    for (Gpu& gpu : result.gpus) gpu.memory = option.bytes();
  } else if (option.key == "threads") {
    result.threads = option.choice<ThreadOrder>("forward|reverse|alternate");
  } else if (option.key == "copies") {
    result.copies = option.choice<CopyTiming>("early|late|mixed");
  } else if (option.key == "state") {
    result.state = option.value;
  } else if (option.key == "trace") {
    result.trace = option.value;
  } else {
    violation("unknown option --%s", option.key.c_str());
  }
}

/// Four bytes of the index, then twelve that depend on the host.
std::array<unsigned char, 16> make_uuid(const std::string& host, int index) {
  std::array<unsigned char, 16> uuid{0, 0, 0, static_cast<unsigned char>(index)};
  for (std::size_t i = 4; i < uuid.size(); ++i) uuid[i] = std::hash<std::string>{}(host + '/' + std::to_string(i));
  return uuid;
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
  for (int index = 0; Gpu & gpu : result.gpus) {
    gpu.pci_bus = 0x18 + 3 * index;
    gpu.uuid = make_uuid(result.host, index++);
  }
  return result;
}

/// These two return -1 for an entry that names no GPU, or several.
int gpu_by_uuid_prefix(const std::string& entry) {
  const auto& gpus = machine().gpus;
  const auto matches = [&](const Gpu& gpu) { return gpu.uuid_text().starts_with(entry); };
  if (!entry.starts_with("GPU-") || std::count_if(gpus.begin(), gpus.end(), matches) != 1) return -1;
  return std::find_if(gpus.begin(), gpus.end(), matches) - gpus.begin();
}

int gpu_by_leading_number(const std::string& entry) {
  char* end = nullptr;
  const long index = std::strtol(entry.c_str(), &end, 10);
  return end != entry.c_str() && index >= 0 && index < std::ssize(machine().gpus) ? index : -1;
}

}  // namespace

std::string Gpu::uuid_text() const {
  std::string text = "GPU";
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

std::vector<int> visible_gpus(const char* list) {
  std::vector<int> visible;
  if (list == nullptr) {
    visible.resize(machine().gpus.size());
    std::iota(visible.begin(), visible.end(), 0);
    return visible;
  }
  // The first entry decides the form of all. No card is in MIG mode, so a MIG name is just an invalid entry.
  const bool by_uuid = std::string_view(list).starts_with("GPU-");
  for (const auto& entry : split(list, ',')) {
    const int index = by_uuid ? gpu_by_uuid_prefix(entry) : gpu_by_leading_number(entry);
    if (index < 0) break;
    if (std::find(visible.begin(), visible.end(), index) != visible.end()) return {};
    visible.push_back(index);
  }
  return visible;
}

}  // namespace gpusim
