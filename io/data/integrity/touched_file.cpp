#include "io/data/integrity/touched_file.hpp"

#include <algorithm>
#include <string>

#include "io/data/dataset.hpp"
#include "io/data/index/stored_array.hpp"

namespace hpctrain::data {
namespace {

template <typename Visit>
void for_each_indexed_file(const Dataset& dataset, size_t shard, Visit visit) {
  for (const StoredArray* array : {&dataset.input_shards()[shard].array, &dataset.target_shards()[shard].array}) {
    visit(array->file, array->stamp);
    for (const SourceFile& source : array->sources) visit(source.path, source.stamp);
  }
}

}  // namespace

TouchedFile find_touched_file(const Dataset& dataset, size_t shard) {
  TouchedFile latest;
  for_each_indexed_file(dataset, shard, [&](const std::string& path, const FileStamp& indexed) {
    const FileStamp now = stamp_of(path);
    if (now == indexed) return;
    const bool readable = now != FileStamp{} && now.bytes >= indexed.bytes;
    if (!latest.found() || !readable || (latest.readable && now.changed > latest.changed))
      latest = {path, now.changed, readable};
  });
  return latest;
}

int64_t last_change_when_indexed(const Dataset& dataset, size_t shard) {
  int64_t latest = 0;
  for_each_indexed_file(dataset, shard, [&](const std::string&, const FileStamp& indexed) {
    latest = std::max(latest, indexed.changed);
  });
  return latest;
}

}  // namespace hpctrain::data
