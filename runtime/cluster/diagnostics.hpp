#pragma once

#include <string>
#include <vector>

#include "core/error.hpp"
#include "core/services.hpp"

namespace hpctrain::cluster {

/// A problem with a job's environment, and advice on it, worded as for an Error.
struct Diagnostic {
  ExitCode code = ExitCode::success;  ///< success for a warning
  std::string problem;
  std::string advice;

  bool operator==(const Diagnostic&) const = default;
  template <typename Self, typename Message>
  static void members(Self& self, Message& message) {
    message(self.code, self.problem, self.advice);
  }
};

/// The problems that start-up has found so far. They are collected, not thrown, so that one run shows them all.
class Diagnostics {
 public:
  /// The same text from several ranks is reported once.
  void add(Diagnostic diagnostic) { diagnostics_.push_back(std::move(diagnostic)); }
  void warn(std::string problem, std::string advice) {
    add({ExitCode::success, std::move(problem), std::move(advice)});
  }

  /// Runs `check`, and adds the Error that it throws, if any. `check` must not call a collective.
  template <typename Check>
  void attempt(Check&& check) {
    try {
      check();
    } catch (const Error& fault) {
      add({fault.code(), fault.what(), fault.advice()});
    }
  }

  /// Logs every rank's warnings, and throws every rank's faults as one Error. All ranks call it.
  void settle(RankGroup& ranks);

 private:
  std::vector<Diagnostic> diagnostics_;
};

}  // namespace hpctrain::cluster
