#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

// The state of a sweep. What to train next and how the trials rank are pure functions of it, in leaderboard.hpp.

namespace hpctrain::sweep {

struct Metric {
  std::string name;  ///< as metrics.jsonl names it
  double value = 0;

  bool operator==(const Metric&) const = default;
  template <typename Self, typename Message>
  static void members(Self& self, Message& message) {
    message(self.name, self.value);
  }
};

/// The validation of a trial's weights at a rung.
struct RungResult {
  int64_t step = 0;
  int64_t epoch = 0;      ///< that step's, from 1
  bool finished = false;  ///< the trial has nothing left to train, so this stands for the later rungs too
  std::vector<Metric> metrics;

  bool operator==(const RungResult&) const = default;
  template <typename Self, typename Message>
  static void members(Self& self, Message& message) {
    message(self.step, self.epoch, self.finished, self.metrics);
  }
};

enum class TrialFault { none, diverged, unfit };

/// What has come of a trial so far.
struct TrialRecord {
  std::vector<RungResult> results;  ///< by rung
  TrialFault fault = TrialFault::none;
  std::string problem;  ///< the message of that fault
  std::string data;     ///< the fingerprint of the samples behind its results

  bool operator==(const TrialRecord&) const = default;
  template <typename Self, typename Message>
  static void members(Self& self, Message& message) {
    message(self.results, self.fault, self.problem, self.data);
  }
};

struct Trial {
  std::vector<std::string> values;  ///< by key
  int64_t epochs = 0;
  TrialRecord record;
};

struct SweepState {
  std::vector<std::string> keys;
  std::string metric;
  std::optional<int64_t> halving;
  int64_t min_epochs = 1;
  std::string settings;  ///< of the first trial that has any, as `to_ini` writes them
  std::vector<Trial> trials;
  /// Whether `train.micro_batch = auto` is ceil(batch / ranks) even under batch norm. A sweep that version 0.1.0 began
  /// keeps that, so that its later trials can be compared with the first.
  bool micro_batch_follows_ranks = false;
};

}  // namespace hpctrain::sweep
