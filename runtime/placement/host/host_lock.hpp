#pragma once

#include <unistd.h>

#include <chrono>
#include <optional>
#include <string>

#include "core/handle.hpp"

namespace hpctrain::placement {

/// An advisory lock among this host's hpctrain jobs, whoever runs them. It is a name in the kernel's abstract socket
/// namespace, on which nothing listens. Unlike a file it has no owner or mode, is not hidden by a job's private /tmp,
/// and vanishes with its process.
class HostLock {
 public:
  /// Returns nothing if another process holds the lock. Where the system forbids such locks, every call succeeds.
  static std::optional<HostLock> try_take(const std::string& name);
  /// Returns nothing if another process still holds the lock after `patience`.
  static std::optional<HostLock> take(const std::string& name, std::chrono::milliseconds patience);

 private:
  Handle<int, close> socket_;
};

}  // namespace hpctrain::placement
