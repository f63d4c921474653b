#pragma once

#include <filesystem>
#include <functional>

#include "io/files/raw_file.hpp"

namespace hpctrain::data {

/// Tells other jobs, and other groups of this one, that a file is being made, so that they need not make it too. It is
/// a lock on a hidden file beside that one. It only spares work: where locks fail, each makes its own.
/// Throws std::system_error.
class CopyClaim {
 public:
  explicit CopyClaim(const std::filesystem::path& copy);
  CopyClaim(const CopyClaim&) = delete;
  CopyClaim& operator=(const CopyClaim&) = delete;
  ~CopyClaim();

  /// False while another has it.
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
