#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "io/data/inputs.hpp"
#include "io/data/targets.hpp"

namespace hpctrain::data {

struct ComposedField;

/// Reads one ExtraField. Inputs and forcings are normalised on the host; all else is read as targets are.
class ExtraReader {
 public:
  /// `settings` and `rules` are those of the first input and target.
  ExtraReader(ComposedField composed, const config::DataSettings& settings, const TargetRules& rules, int readers);

  const ExtraField& field() const { return field_; }
  Column& column() { return inputs ? inputs->column() : targets.value().column(); }
  const Column& column() const { return inputs ? inputs->column() : targets.value().column(); }
  /// Takes the scaling of its section from the settings of [data].
  void scale_as(const config::DataSettings& settings);

  /// Writes the rows `stride` bytes apart.
  void read(const Rows& rows, std::byte* samples, size_t stride) const;
  void add_to_hash(const Rows& rows, ValueHash& hash) const;

  // It has one of these two.
  std::optional<Inputs> inputs;
  std::optional<Targets> targets;

 private:
  config::DataSettings own_settings(const config::DataSettings& settings) const;

  ExtraField field_;
};

/// A column must not move.
using ExtraReaders = std::deque<ExtraReader>;

}  // namespace hpctrain::data
