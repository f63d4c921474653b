#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "io/data/column.hpp"
#include "io/data/selections/selected_axes.hpp"
#include "io/data/selections/series.hpp"

namespace hpctrain::data {

struct FieldLayout;

/// All that a split's selections read, which its fields share. So they share the decoded chunks too.
struct Sources {
  /// A selection in one part.
  struct Source {
    LetteredAxes axes;
    size_t stored = 0;  ///< its array, among the shards of `column`
    Shard numbers;      ///< for unpacking: the array without its chunks, or for a field only its type
  };

  const Source& at(size_t part, size_t selection) const { return sources[part * list.selections.size() + selection]; }

  FieldList list;
  std::vector<FilePart> parts;  ///< whose arrays have moved to `column`
  std::vector<Source> sources;
  std::vector<int64_t> lengths_of_n;  ///< of each part
  std::optional<Series> series;
  std::optional<Column> column;
};

/// Takes in the surveyed parts that have samples, having checked that their selections go together. It leaves `series`
/// unset, and returns the steps for it.
std::vector<PartSteps> gather_sources(std::vector<FilePart> parts, AxesResolver& resolver,
                                      const config::DataSettings& settings, int readers, Sources& sources);

/// Sets a layout's grid to the spatial axes that a field's selections have between them.
void find_grid(const Sources& sources, const FieldSpec& field, FieldLayout& layout);

/// How the rows of a WindowRun are best read.
struct RunBlocks {
  int64_t rows_read_together = 1, block_rows = 1;  ///< as in Shard
  double rereading = 1;                            ///< as in ComposedShard
};

/// Chooses blocks within which each chunk is decoded once, and lets the sources keep a block's chunks for each reader.
std::vector<RunBlocks> plan_blocks(Sources& sources, int64_t sample_bytes, int readers, bool has_patches);

/// Describes the selections of the targets.
std::vector<config::Variable> variables_of(const Sources& sources, const FieldSpec& targets);

}  // namespace hpctrain::data
