#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "io/data/selections/sources.hpp"

namespace hpctrain::data {

/// Some channels of a field, from one selection at one time step.
struct Slot {
  size_t selection = 0;
  int64_t delay = 0;               ///< from the window's anchor, in steps
  std::optional<int64_t> channel;  ///< of the selection, if not all
  int64_t first = 0, count = 1;    ///< among the field's channels
};

struct FieldLayout {
  std::string name;  ///< for messages
  std::vector<Slot> slots;
  int64_t channels = 0;
  std::string grid;           ///< the letters of its spatial axes
  std::vector<Extent> sizes;  ///< of that grid in each part, along the last axes
  bool multiplies = false;    ///< whether the slots are factors, each of all the channels
  bool has_gaps = false;      ///< whether channels without a slot are there, and NaN
};

/// Reads a field's samples, as N, C and its grid, out of the selections. Any thread may call it.
class Composition final : public ComposedRows {
 public:
  Composition(std::shared_ptr<const Sources> sources, FieldLayout layout);

  void read(const Rows& rows, std::byte* values) const override;
  std::string place_of(size_t shard, int64_t row, std::optional<int64_t> channel) const override;

  const FieldLayout& layout() const { return layout_; }
  ElementType type() const { return type_; }
  bool has_marks() const { return has_marks_; }

 private:
  struct Piece;
  void read_slot(const Slot& slot, Piece piece, std::byte* values) const;
  void read_part(const Slot& slot, size_t part, const Piece& piece, std::byte* values) const;

  std::shared_ptr<const Sources> sources_;
  FieldLayout layout_;
  ElementType type_{};
  bool has_marks_ = false;
};

/// As in "era.nc, dataset z[level=500], step 12". `step` is among the part's.
std::string place_in_part(const Sources& sources, size_t part, size_t selection, int64_t series, int64_t step);

}  // namespace hpctrain::data
