#pragma once

#include <filesystem>
#include <functional>

#include "io/files/raw_file.hpp"

namespace hpctrain::data {

/// A lock on a hidden file, which tells other jobs and groups that the file beside it is being copied, so that they
/// need not copy it too. It only saves work: where locks fail, each makes its own copy. Throws std::system_error.
class CopyClaim {
 public:
  explicit CopyClaim(const std::filesystem::path& copy);
  CopyClaim(const CopyClaim&) = delete;
  CopyClaim& operator=(const CopyClaim&) = delete;
  ~CopyClaim();

  /// Returns false while another process holds the claim.
  bool try_take();
  /// Waits for as long as its holder shows progress, and meanwhile calls `heartbeat`.
  void take(const std::function<void()>& heartbeat);
  void show_progress();

 private:
  std::filesystem::path path_;
  files::RawFile file_;
  bool taken_ = false;
};

}  // namespace hpctrain::data
