#pragma once

#include <string>
#include <vector>

#include "runtime/cluster/diagnostics.hpp"
#include "runtime/placement/facts.hpp"

namespace hpctrain::placement {

/// Collects the hosts' diagnostics. Of those with the same advice, the first is printed in full and the others only by
/// their hosts' names.
class HostReport {
 public:
  void fail(const std::string& host, std::string problem, std::string advice);
  void warn(const std::string& host, std::string problem, std::string advice);
  std::vector<cluster::Diagnostic> diagnostics() const;

 private:
  struct Entry {
    cluster::Diagnostic first;
    std::vector<std::string> hosts;
  };
  void add(const std::string& host, cluster::Diagnostic diagnostic);

  std::vector<Entry> entries_;
};

/// As in "a, b and c"; a long list ends "and 120 more".
std::string short_list(const std::vector<std::string>& items);
/// As in "GPU 2 (GPU-8932f937)", which nvidia-smi -L and runtime.gpus both understand.
std::string card_title(const Card& card);
/// As in "rank 3" and "ranks 0 and 1".
std::string ranks_title(const std::vector<int>& ranks);

}  // namespace hpctrain::placement
