#include <utility>

#include "runtime/telemetry/timeline.hpp"

namespace hpctrain {
namespace {

class HostTimeline final : public Timeline {
 public:
  void mark(Seconds& account) override {
    const auto now = Clock::now();
    account += now - std::exchange(last_, now);
  }
  void settle() override {}

 private:
  Clock::time_point last_ = Clock::now();
};

}  // namespace

std::unique_ptr<Timeline> make_host_timeline() { return std::make_unique<HostTimeline>(); }

}  // namespace hpctrain
