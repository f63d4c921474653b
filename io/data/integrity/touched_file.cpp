#include "io/data/integrity/touched_file.hpp"

#include <algorithm>
#include <string>

#include "io/data/dataset.hpp"
#include "io/data/index/stored_array.hpp"

namespace hpctrain::data {

std::vector<SourceFile> files_of_shard(const Dataset& dataset, size_t shard) {
  std::vector<SourceFile> files;
  for (const StoredArray* array : {&dataset.input_shards()[shard].array, &dataset.target_shards()[shard].array}) {
    files.push_back({array->file, array->stamp});
    files.insert(files.end(), array->sources.begin(), array->sources.end());
  }
  return files;
}

TouchedFile find_touched_file(const Dataset& dataset, size_t shard) {
  TouchedFile latest;
  for (const auto& [path, indexed] : files_of_shard(dataset, shard)) {
    const FileStamp now = stamp_of(path);
    if (now == indexed) continue;
    const bool readable = now != FileStamp{} && now.bytes >= indexed.bytes;
    if (!latest.found() || !readable || (latest.readable && now.changed > latest.changed))
      latest = {path, now.changed, readable};
  }
  return latest;
}

int64_t last_change_when_indexed(const Dataset& dataset, size_t shard) {
  int64_t latest = 0;
  for (const auto& [path, indexed] : files_of_shard(dataset, shard)) latest = std::max(latest, indexed.changed);
  return latest;
}

}  // namespace hpctrain::data
