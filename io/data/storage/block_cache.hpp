#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

namespace hpctrain::data {

/// An LRU cache of decoded blocks, for readers that take a block in several pieces. Any thread may call it.
class BlockCache {
 public:
  static constexpr size_t budget = size_t{64} << 20;
  using Key = std::pair<size_t, int64_t>;  ///< a shard, and a block's first row or a chunk's number

  /// It exceeds the budget only to keep a block for each of `readers` threads and one more.
  explicit BlockCache(int readers) : fewest_(readers + 1) {}

  /// Raises the budget to `bytes`, but not over 2 GiB.
  void make_room_for(size_t bytes);
  /// Returns the block, which `fill` writes on a miss. Threads that want the same block wait for each other.
  std::shared_ptr<const std::byte> get(Key key, size_t bytes, const std::function<void(std::byte*)>& fill);

 private:
  struct Block {
    Key key;
    size_t bytes = 0;
    std::mutex filling;
    std::unique_ptr<std::byte[]> values;  ///< null until it is filled
  };
  using Blocks = std::list<std::shared_ptr<Block>>;

  std::shared_ptr<Block> find_or_add(Key key, size_t bytes);

  size_t fewest_;
  std::mutex mutex_;
  Blocks blocks_;  ///< the last used first
  std::map<Key, Blocks::iterator> places_;
  size_t bytes_ = 0;
  size_t budget_ = budget;
};

}  // namespace hpctrain::data
