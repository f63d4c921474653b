#include "runtime/cluster/watchdog.hpp"

#include <unistd.h>

#include <cstdlib>

namespace hpctrain {

Watchdog::Watchdog(Seconds limit, std::function<ExitCode()> last_words)
    : limit_(limit.count()), thread_([this, last_words = std::move(last_words)](const std::stop_token& stop) {
        constexpr Seconds tick{0.25};
        for (Seconds hungry{}; sleep_unless_stopped(stop, tick);) {
          hungry = fed_.exchange(false) ? Seconds() : hungry + tick;
          if (hungry.count() < limit_) continue;
          // The log may be the very thing that is stuck.
          alarm(2);
          std::_Exit(static_cast<int>(last_words()));
        }
      }) {}

}  // namespace hpctrain
