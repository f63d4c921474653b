#include <utility>

#include "runtime/telemetry/timeline.hpp"

namespace hpctrain::telemetry {
namespace {

class HostTimeline final : public Timeline {
 public:
  void mark(cluster::Seconds& account) override {
    const auto now = cluster::Clock::now();
    account += now - std::exchange(last_, now);
  }
  void settle() override {}

 private:
  cluster::Clock::time_point last_ = cluster::Clock::now();
};

}  // namespace

std::unique_ptr<Timeline> make_host_timeline() { return std::make_unique<HostTimeline>(); }

}  // namespace hpctrain::telemetry
