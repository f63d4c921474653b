#include "io/data/storage/copy_claim.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <thread>
#include <utility>

namespace hpctrain::data {

CopyClaim::CopyClaim(const std::filesystem::path& copy)
    : path_(copy.parent_path() / ("." + copy.filename().string() + ".claim")),
      file_(path_, O_WRONLY | O_CREAT | O_NOFOLLOW) {}

CopyClaim::~CopyClaim() {
  if (taken_) ::unlink(path_.c_str());
}

bool CopyClaim::try_take() {
  taken_ = ::flock(file_.descriptor(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
  return taken_;
}

void CopyClaim::take(const std::function<void()>& heartbeat) {
  constexpr std::chrono::milliseconds pause{20};
  constexpr std::chrono::seconds patience{30};
  uint64_t progress = 0;
  for (std::chrono::milliseconds stalled{0}; !try_take() && stalled < patience; stalled += pause) {
    if (const uint64_t shown = file_.size(); shown != std::exchange(progress, shown)) stalled = {};
    heartbeat();
    std::this_thread::sleep_for(pause);
  }
}

void CopyClaim::show_progress() { file_.write(file_.size(), std::array{std::byte{'.'}}); }

}  // namespace hpctrain::data
