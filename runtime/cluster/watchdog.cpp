#include "runtime/cluster/watchdog.hpp"

#include <unistd.h>

#include <cstdlib>

#include "core/console.hpp"

namespace hpctrain::cluster {

Watchdog::Watchdog(Seconds limit, std::function<ExitCode()> on_expiry)
    : limit_(limit.count()), thread_([this, on_expiry = std::move(on_expiry)](const std::stop_token& stop) {
        constexpr Seconds tick{0.25};
        for (Seconds hungry{}; sleep_unless_stopped(stop, tick);) {
          hungry = fed_.exchange(false) ? Seconds() : hungry + tick;
          if (hungry.count() < limit_) continue;
          // The stuck thread may hold a lock that the log needs.
          alarm(5);
          const ExitCode code = on_expiry();
          console::flush(std::chrono::seconds(1));
          std::_Exit(static_cast<int>(code));
        }
      }) {}

}  // namespace hpctrain::cluster
