#include "tests/gpusim/nccl/all_reduce.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "tests/gpusim/device/memory.hpp"
#include "tests/gpusim/device/violation.hpp"
#include "tests/gpusim/math/number.hpp"

namespace gpusim {
namespace {

constexpr std::size_t chunk_elements = 16384;

template <typename T>
T add_elements(T a, T b) {
  if constexpr (std::is_same_v<T, std::uint16_t>) {
    return narrow(widen(a) + widen(b));
  } else {
    return a + b;
  }
}

/// NCCL reduces in the NVSwitch (NVLS) unless NCCL_NVLS_ENABLE is 0. All ranks then get the same sum, but its order
/// need not repeat (https://github.com/NVIDIA/nccl/issues/1497).
int first_rank_to_add(const Exchange& exchange, std::uint64_t number) {
  const char* enabled = std::getenv("NCCL_NVLS_ENABLE");
  if (!machine().has_nvswitch || (enabled != nullptr && std::string_view(enabled) == "0")) return 0;
  return std::hash<std::string>{}(exchange.name() + '/' + std::to_string(number)) % exchange.ranks();
}

template <typename T>
void sum_over_ranks(const AllReduce& call, Exchange& exchange, std::uint64_t number) {
  std::vector<T> part(std::min(call.count, chunk_elements));
  const int first_rank = first_rank_to_add(exchange, number);
  for (std::size_t first = 0; first < call.count; first += part.size()) {
    const std::size_t count = std::min(part.size(), call.count - first);
    const std::size_t bytes = count * sizeof(T);
    T* sums = static_cast<T*>(call.receive) + first;
    bool changed = std::memcmp(sums, std::memset(part.data(), poison_byte, bytes), bytes) != 0;
    for (int turn = 0; turn < exchange.ranks(); ++turn) {
      const int rank = (first_rank + turn) % exchange.ranks();
      exchange.fetch(rank, number, first * sizeof(T), part.data(), bytes);
      if (rank == exchange.rank() && call.send != call.receive) {
        changed = changed || std::memcmp(static_cast<const T*>(call.send) + first, part.data(), bytes) != 0;
      }
      for (std::size_t i = 0; i < count; ++i) sums[i] = turn == 0 ? part[i] : add_elements(sums[i], part[i]);
    }
    if (changed) {
      violation("a buffer of ncclAllReduce number %lu (%zu elements) changed in flight: an event wait is missing",
                number, call.count);
    }
  }
}

}  // namespace

std::size_t AllReduce::bytes() const {
  switch (type) {
    case ncclFloat64: return 8 * count;
    case ncclFloat32: return 4 * count;
    case ncclBfloat16: return 2 * count;
    default: violation("ncclAllReduce is modelled only for float64, float32 and bfloat16");
  }
}

void AllReduce::start(Exchange& exchange, std::uint64_t number) const {
  exchange.publish(number, {count, type, captured}, send, bytes());
  std::memset(receive, poison_byte, bytes());
}

void AllReduce::finish(Exchange& exchange, std::uint64_t number) const {
  for (int rank = 0; rank < exchange.ranks(); ++rank) {
    const Collective& theirs = exchange.collective_of(rank, number);
    if (theirs == Collective{count, type, captured}) continue;
    if (theirs.captured != captured) {
      violation("ranks %d and %d do not launch ncclAllReduce number %lu from the same capture", exchange.rank(), rank,
                number);
    }
    violation("mismatched ncclAllReduce number %lu: rank %d has %zu elements of type %d, rank %d has %lu of type %d",
              number, exchange.rank(), count, type, rank, theirs.count, theirs.type);
  }
  if (type == ncclFloat64) sum_over_ranks<double>(*this, exchange, number);
  if (type == ncclFloat32) sum_over_ranks<float>(*this, exchange, number);
  if (type == ncclBfloat16) sum_over_ranks<std::uint16_t>(*this, exchange, number);
  if (wrong) static_cast<unsigned char*>(receive)[bytes() - 1] ^= 1;
}

}  // namespace gpusim
