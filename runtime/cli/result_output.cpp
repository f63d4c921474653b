#include "runtime/cli/result_output.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "core/console.hpp"
#include "core/error.hpp"

namespace hpctrain::cli {
namespace {

[[noreturn]] void refuse_output() {
  throw Error(ExitCode::cannot_write, "cannot write to standard output: " + std::generic_category().message(errno),
              "Check the file or the program that it leads to.");
}

}  // namespace

ResultOutput::ResultOutput() {
  const int copy = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  if (copy < 0) refuse_output();
  descriptor_ = decltype(descriptor_)(copy);
  dup2(STDERR_FILENO, STDOUT_FILENO);
}

void ResultOutput::print(std::string_view text) const {
  // NFS reports a full quota only when a descriptor of the file is closed.
  if (!console::write_all(descriptor_.get(), text) || close(dup(descriptor_.get())) != 0) refuse_output();
}

}  // namespace hpctrain::cli
