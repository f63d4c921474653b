#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "core/samples.hpp"
#include "core/services.hpp"
#include "io/config/settings.hpp"

namespace hpctrain {

enum class Split { train, validation };

/// The shards of one split as one numbered run of samples. Every rank holds the same index.
/// Calls that take a RankGroup share their work between the ranks, and all ranks make them.
class Dataset {
 public:
  /// Finds and indexes the shards.
  Dataset(const DataSettings& settings, Split split, TargetKind kind, RankGroup& ranks);
  Dataset(Dataset&&) noexcept;
  ~Dataset();

  /// At least 1.
  int64_t size() const;
  const InputFormat& input_format() const;
  /// For the log: the samples, files, type and axes that were found.
  std::string describe() const;

  /// One line that changes with the number, shape, order and values of the samples, as far as bounded reading tells,
  /// and not with how they are stored or with the ranks. Bad values are hashed like any others.
  std::string fingerprint(RankGroup& ranks) const;

  /// How many outputs a built-in model needs: the largest label + 1, or a target's channels.
  int64_t infer_outputs(RankGroup& ranks) const;
  /// Checks that the targets fit a model with this output, and fixes how they are read. It comes before `read`.
  void match_targets(const Shape& output, RankGroup& ranks);
  size_t target_bytes() const;

  /// Copies the samples to `inputs` and `targets`, one after another. Any thread may call it.
  /// Throws ExitCode::bad_data with the file, the dataset and the row.
  void read(std::span<const int64_t> samples, std::byte* inputs, std::byte* targets) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace hpctrain
