#include "runtime/cli/result_output.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "core/error.hpp"

namespace hpctrain {
namespace {

[[noreturn]] void refuse_output() {
  throw Error(ExitCode::cannot_write, "cannot write to standard output: " + std::generic_category().message(errno),
              "Check the file or the program that it leads to.");
}

}  // namespace

ResultOutput::ResultOutput() {
  FILE* const stream = fdopen(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), "w");
  if (stream == nullptr) refuse_output();
  stream_ = decltype(stream_)(stream);
  dup2(STDERR_FILENO, STDOUT_FILENO);
}

void ResultOutput::print(std::string_view text) const {
  if (std::fwrite(text.data(), 1, text.size(), stream_.get()) < text.size() || std::fflush(stream_.get()) != 0)
    refuse_output();
}

}  // namespace hpctrain
