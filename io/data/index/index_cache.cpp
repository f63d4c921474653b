#include "io/data/index/index_cache.hpp"

#include <xxhash.h>

#include <fstream>
#include <sstream>

#include "core/message.hpp"
#include "io/data/conventions/dimensions.hpp"

namespace hpctrain::data {
namespace {

/// The checksum keeps damaged or foreign bytes from being decoded as an index.
uint64_t index_checksum(std::string_view body) {
  return XXH3_64bits_withSeed(body.data(), body.size(), index_version << 32 | sizeof(StoredArray));
}

}  // namespace

IndexCache::IndexCache(std::string_view bytes) {
  uint64_t checksum = 0;
  size_t count = 0;
  if (bytes.size() < sizeof(checksum) + sizeof(count)) return;
  MessageReader reader(bytes);
  reader(checksum, count);
  if (checksum != index_checksum(bytes.substr(sizeof(checksum)))) return;
  for (; count > 0; --count) {
    StoredArray array;
    reader(array);
    std::pair key(array.file, variable_path(array.dataset));
    arrays_.emplace(std::move(key), std::move(array));
  }
}

std::optional<StoredArray> IndexCache::find(const std::string& file, const std::string& dataset,
                                            config::Conventions conventions) const {
  const auto found = arrays_.find({file, variable_path(dataset)});
  if (found == arrays_.end() || found->second.conventions != conventions || found->second.stamp != stamp_of(file))
    return std::nullopt;
  return found->second;
}

std::string share_index_file(const std::filesystem::path& file, RankGroup& ranks) {
  std::ostringstream bytes;
  if (ranks.rank() == 0) bytes << std::ifstream(file, std::ios::binary).rdbuf();
  return ranks.broadcast(bytes.view());
}

std::string encode_index(const std::vector<const StoredArray*>& arrays) {
  constexpr size_t fewest_arrays = 64;
  constexpr size_t chunks_as_costly_as_an_array = 256;
  std::vector<const StoredArray*> kept;
  size_t chunks = 0;
  for (const StoredArray* array : arrays) {
    if (!array->self_contained || !can_decode(array->filters)) continue;
    kept.push_back(array);
    if (!array->chunk.empty()) chunks += product(chunk_grid(*array));
  }
  if (kept.size() + chunks / chunks_as_costly_as_an_array < fewest_arrays) return {};
  MessageWriter body;
  body(kept.size());
  for (const StoredArray* array : kept) body(*array);
  MessageWriter head;
  head(index_checksum(body.bytes()));
  return head.bytes() + body.bytes();
}

}  // namespace hpctrain::data
