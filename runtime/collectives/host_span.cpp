#include "runtime/collectives/host_span.hpp"

#include <algorithm>

#include "core/shape.hpp"

namespace hpctrain::collectives {
namespace {

template <typename T>
void add_as(std::span<std::byte> sums, const std::byte* others) {
  auto* to = reinterpret_cast<T*>(sums.data());
  const auto* from = reinterpret_cast<const T*>(others);
  for (size_t index = 0; index < sums.size() / sizeof(T); ++index) to[index] += from[index];
}

}  // namespace

HostSpan HostSpan::part(size_t index, size_t parts) const {
  const size_t size = round_up(ceil_div(bytes.size(), parts), cache_line);
  return window(index * size, size);
}

HostSpan HostSpan::window(size_t offset, size_t most) const {
  const std::span rest = bytes.subspan(std::min(offset, bytes.size()));
  return {rest.first(std::min(most, rest.size())), doubles};
}

void HostSpan::add(const std::byte* others) const { (doubles ? add_as<double> : add_as<float>)(bytes, others); }

}  // namespace hpctrain::collectives
