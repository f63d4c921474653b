#include "runtime/placement/host/reservation.hpp"

#include <algorithm>

namespace hpctrain::placement {

Reservation reserve_idle_gpus(const HostGpus& host) {
  if (std::count(host.assigned.begin(), host.assigned.end(), false) == 0) return {};
  // Jobs reserve one at a time, so that two which cannot both fit do not take half the GPUs each. The wait is bounded,
  // as the job that holds the lock may be suspended.
  const std::optional<HostLock> turn = HostLock::take("turn", std::chrono::seconds(1));
  Reservation reservation;
  reservation.uuids = host.reserve([&](const std::string& uuid) {
    std::optional<HostLock> lock = HostLock::try_take(uuid);
    if (lock) reservation.locks.push_back(std::move(*lock));
    return lock.has_value();
  });
  if (host.count_unplaced(reservation.uuids) > 0) reservation.locks.clear();
  return reservation;
}

}  // namespace hpctrain::placement
