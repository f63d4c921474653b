#include "runtime/collectives/warm_up.hpp"

#include <fmt/core.h>

#include "core/error.hpp"
#include "runtime/cluster/clock.hpp"

namespace hpctrain::collectives {
namespace {

// The values are small whole numbers, so that their sum is exact in any order.
float tagged_value(int rank, size_t index) { return static_cast<float>((rank + 1) % 251 + index % 7); }

cluster::Seconds checked_all_reduce(size_t count, Collective& collective, models::Device& device, RankGroup& ranks,
                                    Waiter& waiter) {
  const size_t bytes = count * sizeof(float);
  const Memory on_host = device.allocate_host(bytes);
  const Memory on_device = device.allocate(bytes);
  const auto event = device.make_event();
  const auto wait = [&] {
    event->record();
    waiter.wait_until("the first all-reduce (check NCCL_SOCKET_IFNAME if it crosses hosts)", [&] {
      collective.poll();
      return event->query();
    });
  };
  const std::span values(reinterpret_cast<float*>(on_host.get()), count);
  for (size_t index = 0; index < count; ++index) values[index] = tagged_value(ranks.rank(), index);
  device.upload(on_device.get(), on_host.get(), bytes);
  wait();

  ranks.barrier();
  const auto start = cluster::Clock::now();
  collective.start_all_reduce(std::span(reinterpret_cast<float*>(on_device.get()), count));
  collective.join();
  wait();
  const cluster::Seconds taken = cluster::time_since(start);

  device.download(on_host.get(), on_device.get(), bytes);
  wait();
  float base = 0;
  for (int rank = 0; rank < ranks.size(); ++rank) base += tagged_value(rank, 0);
  for (size_t index = 0; index < count; ++index) {
    const float expected = base + static_cast<float>(index % 7 * ranks.size());
    if (values[index] == expected) continue;
    throw Error(ExitCode::unavailable,
                fmt::format("a trial all-reduce gave the sum {} instead of {}", values[index], expected),
                "A GPU or a link is faulty. Run on other hosts, and tell the cluster's administrators.");
  }
  return taken;
}

}  // namespace

double warm_up(Collective& collective, models::Device& device, RankGroup& ranks, Waiter& waiter) {
  constexpr size_t large = size_t{1} << 19;
  // The first large all-reduce makes the connections, and the second is timed.
  for (const size_t count : {size_t{8}, large}) checked_all_reduce(count, collective, device, ranks, waiter);
  return large * sizeof(float) / checked_all_reduce(large, collective, device, ranks, waiter).count();
}

}  // namespace hpctrain::collectives
