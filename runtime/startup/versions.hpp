#pragma once

#include <string>
#include <vector>

#include "io/config/settings.hpp"
#include "runtime/cluster/diagnostics.hpp"

namespace hpctrain::startup {

struct Version {
  std::string name;
  std::string number;
  bool must_match = false;  ///< or else the ranks cannot work together

  template <typename Self, typename Message>
  static void members(Self& self, Message& message) {
    message(self.name, self.number, self.must_match);
  }
};

/// The program and the libraries that this process has loaded for `device`. It makes no CUDA context.
std::vector<Version> loaded_versions(config::DeviceKind device);
std::string describe(const std::vector<Version>& versions);

/// Finds a cuDNN that was built for a newer CUDA than this host's driver can run, as a wheel may be.
void check_cudnn_suits_driver(const std::string& host, cluster::Diagnostics& diagnostics);

/// Reports versions that differ between the ranks, whose hosts are `hosts`. All ranks call it.
void compare_versions(const std::vector<Version>& mine, const std::vector<std::string>& hosts, RankGroup& ranks,
                      cluster::Diagnostics& diagnostics);

}  // namespace hpctrain::startup
