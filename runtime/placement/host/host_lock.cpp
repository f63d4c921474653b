#include "runtime/placement/host/host_lock.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <cstddef>
#include <thread>

namespace hpctrain::placement {

std::optional<HostLock> HostLock::try_take(const std::string& name) {
  HostLock lock;
  const int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (descriptor < 0) return lock;
  lock.socket_ = Handle<int, close>(descriptor);
  // A path that starts with a zero byte is abstract.
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  const size_t length = 1 + ("hpctrain/" + name).copy(&address.sun_path[1], sizeof(address.sun_path) - 1);
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + length);
  if (bind(descriptor, reinterpret_cast<const sockaddr*>(&address), size) != 0 && errno == EADDRINUSE) return {};
  return lock;
}

std::optional<HostLock> HostLock::take(const std::string& name, std::chrono::milliseconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  for (;;) {
    std::optional<HostLock> lock = try_take(name);
    if (lock || std::chrono::steady_clock::now() >= deadline) return lock;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

}  // namespace hpctrain::placement
