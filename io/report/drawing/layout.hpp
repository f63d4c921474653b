#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "io/report/drawing/markup.hpp"

// The parts that pages are built from.

namespace hpctrain::report {

/// The state of a run, a sweep, an attempt or a trial.
struct State {
  enum class Tone { good, open, bad, quiet };

  std::string words;
  Tone tone = Tone::open;
};

/// A headline figure.
struct Fact {
  std::string name, value, detail;
};

struct Heading {
  std::string_view kind;  ///< "run" or "sweep"
  std::string name;
  State state;
  std::string remark;
  std::vector<Fact> facts;
};

/// The whole document.
Markup page(const Heading& heading, const Markup& sections);

/// Each of these three is empty if its content is.
Markup section(std::string_view id, std::string_view title, const Markup& content);
/// Lays the figures out side by side, where there is room.
Markup side_by_side(const Markup& figures);
Markup note(std::string_view text);

Markup badge(const State& state);
/// A small bar that is filled to `share`, and words beside it.
Markup meter(double share, std::string_view words);

struct Column {
  enum class Holds { words, numbers, prose };

  std::string name;
  Holds holds = Holds::words;
};

/// It scrolls within a frame if it is long or wide.
class Table {
 public:
  explicit Table(std::vector<Column> columns) : columns_(std::move(columns)) {}

  /// Cells beyond the last column are dropped.
  void add_row(const std::vector<Markup>& cells);
  /// A table without rows draws nothing.
  Markup draw() const;

 private:
  std::vector<Column> columns_;
  Markup rows_;
};

}  // namespace hpctrain::report
