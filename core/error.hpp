#pragma once

#include <stdexcept>
#include <string>
#include <utility>

namespace hpctrain {

/// The process's exit status. The numbers are those of sysexits.h, and users' scripts rely on them.
enum class ExitCode {
  success = 0,
  usage = 64,        ///< wrong command line
  bad_data = 65,     ///< data, weights or checkpoint
  unavailable = 69,  ///< the cluster cannot run this job
  failure = 70,      ///< diverged, a rank lost or stuck, or an internal fault
  cannot_write = 74,
  stopped_early = 75,
  bad_config = 78,
};

/// A fault that ends the job. `problem` says what is wrong and where, in lower case and without a full stop; `advice`
/// says what to do about it, in whole sentences.
class Error : public std::runtime_error {
 public:
  Error(ExitCode code, const std::string& problem, std::string advice = {})
      : std::runtime_error(problem), code_(code), advice_(std::move(advice)) {}

  ExitCode code() const { return code_; }
  const std::string& advice() const { return advice_; }

 private:
  ExitCode code_;
  std::string advice_;
};

/// Converts the standard exception that is being handled into an Error for the user.
Error current_fault();

}  // namespace hpctrain
