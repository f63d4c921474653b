#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "io/data/sampling/row_selection.hpp"

// How the time steps of a split's files join into series, and which windows those have.

namespace hpctrain::data {

/// The samples' axes in one part.
struct PartSteps {
  int64_t series = 1;          ///< its matches times the length of N
  int64_t steps = 1;           ///< the length of T
  std::string clock;           ///< as in Dimension
  std::vector<int64_t> times;  ///< one for each step, or none
  bool may_join = true;        ///< whether its samples have the shape and the grid of the previous part's
};

/// Steps that follow each other without a gap, perhaps through several parts. Each index of N is a series of them.
struct Chain {
  struct Link {
    size_t part = 0;
    int64_t first = 0, count = 0;  ///< among the part's steps
    int64_t start = 0;             ///< among the chain's
  };

  int64_t steps() const { return links.back().start + links.back().count; }
  const Link& link_at(int64_t step) const;

  std::vector<Link> links;
  int64_t series = 1;
};

/// The steps that a sample needs before and after its anchor, which is its last input step.
struct Window {
  int64_t before = 0, after = 0;

  int64_t span() const { return before + after; }
};

/// The samples of some series whose anchors lie in one link. They are numbered by series and then by time.
struct WindowRun {
  size_t chain = 0;
  int64_t first_series = 0, series = 1;
  int64_t first_anchor = 0, anchors = 1;  ///< among the chain's steps

  int64_t rows() const { return series * anchors; }
};

class Series {
 public:
  /// `trained_step` is as in DataAxes. It takes the place of the median, which a file of few times cannot give.
  Series(std::vector<PartSteps> parts, Window window, int64_t trained_step);

  const std::vector<PartSteps>& parts() const { return parts_; }
  const std::vector<Chain>& chains() const { return chains_; }
  const std::vector<WindowRun>& runs() const { return runs_; }
  const Window& window() const { return window_; }
  /// How many series have no window.
  int64_t short_series() const;

  bool is_dated() const;
  /// The parts' own median, and the step that gaps and valid times go by. Each is 0 if it is not known.
  int64_t median_step() const { return median_step_; }
  int64_t usual_step() const { return usual_step_; }
  /// The shortest step within a chain.
  int64_t shortest_step() const;

  /// The time of a step, if the chain has times.
  std::optional<int64_t> time_at(const Chain& chain, int64_t step) const;
  /// The time that lies `delay` usual steps after it, whether or not the chain has that.
  std::optional<int64_t> time_after(const Chain& chain, int64_t step, int64_t delay) const;

 private:
  void join_parts();
  void list_runs();

  std::vector<PartSteps> parts_;
  Window window_;
  int64_t median_step_, usual_step_;
  std::vector<Chain> chains_;
  std::vector<WindowRun> runs_;
};

/// Holds out whole series if they are runs of one experiment, and else the latest windows, with all that share a time
/// with them left out. Throws ExitCode::bad_config if that leaves a split empty.
RowSelection split_series(const Series& series, double fraction, std::optional<config::ValidationSplit> where,
                          bool selects_held);

}  // namespace hpctrain::data
