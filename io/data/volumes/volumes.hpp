#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/roi.hpp"
#include "core/services.hpp"
#include "io/data/sampling/row_selection.hpp"

namespace hpctrain::data {

class Inputs;
class Targets;
struct Part;

/// Consecutive samples of one size.
struct VolumeRun {
  int64_t first = 0;
  int64_t count = 0;
  Extent extent;
};

struct SamplePiece {
  int64_t sample = 0;
  Roi roi;
};

/// The samples of a Dataset with patches, in one to three dimensions. They may differ in size and outgrow memory, so
/// they are only ever read by regions, at the cost of the chunks that those touch. Any thread may call it.
class Volumes {
 public:
  /// `targets` may be null. `extras` are weights or the last input. All must outlive it.
  Volumes(const Inputs& inputs, const Targets* targets, const RowSelection& selection,
          std::vector<const Targets*> extras = {});

  int64_t size() const { return selection_.size(); }
  /// There is one for each shard that has any of the samples.
  const std::vector<VolumeRun>& runs() const { return runs_; }
  const Extent& extent_of(int64_t sample) const { return runs_[run_of(sample)].extent; }
  /// As in "1x8x8x8", or "1x5x8x8 to 1x21x19x30" for the smallest and largest along each axis.
  std::string describe_sizes() const;
  int64_t input_channels() const;
  /// The 4-byte words of a target at one position.
  int64_t target_words() const;
  TargetKind target_kind() const;

  // These throw as Dataset::read does. The region must lie inside the sample.
  /// Writes the normalised values, in C,D,H,W order.
  void read_input(int64_t sample, const Roi& roi, float* values) const;
  /// Writes as TargetKind describes.
  void read_target(int64_t sample, const Roi& roi, std::byte* target) const;
  /// Writes the values of one of the extra fields, in D,H,W,C order.
  void read_extra(size_t field, int64_t sample, const Roi& roi, std::byte* values) const;

  /// Cuts a sample into regions of a size that suits reading all of its target.
  std::vector<Roi> target_pieces(int64_t sample) const;
  /// Those of all samples.
  std::vector<SamplePiece> target_pieces() const;
  /// Reads, checks and hashes all of a sample. It returns nothing once `after_piece` has returned false.
  std::optional<uint64_t> hash(int64_t sample, const std::function<bool()>& after_piece) const;

  /// As Dataset's functions of these names.
  std::string fingerprint(RankGroup& ranks) const;
  bool is_fingerprinted_whole() const;

 private:
  size_t run_of(int64_t sample) const;
  Part part_of(int64_t sample, const Roi& roi) const;
  template <typename Field>
  std::string fingerprint_of(const Field& field, RankGroup& ranks) const;

  const Inputs& inputs_;
  const Targets* targets_;
  std::vector<const Targets*> extras_;
  RowSelection selection_;
  std::vector<VolumeRun> runs_;
  struct Place {
    size_t shard;
    int64_t first_row;  ///< of the shard, among all rows
  };
  std::vector<Place> places_;  ///< of each run
};

}  // namespace hpctrain::data
