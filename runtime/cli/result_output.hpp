#pragma once

#include <unistd.h>

#include <string_view>

#include "core/handle.hpp"

namespace hpctrain::cli {

/// Keeps standard output for a result that a script will read. All else that the process prints there from now on, be
/// it the log or a library's notes, goes to standard error.
class ResultOutput {
 public:
  ResultOutput();

  /// Throws ExitCode::cannot_write.
  void print(std::string_view text) const;

 private:
  Handle<int, close> descriptor_;
};

}  // namespace hpctrain::cli
