#include "io/data/conventions/missing_marks.hpp"

#include <xxhash.h>

#include <cmath>

namespace hpctrain::data {

// A number that marks a missing label, such as 0 or -1, is an ordinary value of an image.
uint64_t hash_of_marks(const config::DataSettings& settings, FieldRole role) {
  if (settings.missing.empty() || (role == FieldRole::input && settings.has_logits)) return 0;
  return XXH3_64bits(settings.missing.data(), settings.missing.size() * sizeof(double));
}

void mark_missing(StoredArray& array, const config::DataSettings& settings, FieldRole role) {
  array.given_marks = hash_of_marks(settings, role);
  if (array.given_marks == 0 || (role == FieldRole::input && array.type.bytes == 1)) return;
  for (const double mark : settings.missing) {
    if (array.type.kind != NumberKind::floating && mark != std::floor(mark)) continue;
    array.packing.add_mark(rounded_to(mark, array.type));
    for (SourcePacking& source : array.source_packings) source.packing.add_mark(rounded_to(mark, array.type));
  }
}

}  // namespace hpctrain::data
