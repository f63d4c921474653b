#include "io/data/storage/block_cache.hpp"

#include <algorithm>

namespace hpctrain::data {

std::shared_ptr<BlockCache::Block> BlockCache::find_or_add(Key key, size_t bytes) {
  constexpr size_t bookkeeping = 512;
  const std::lock_guard lock(mutex_);
  if (const auto found = places_.find(key); found != places_.end()) {
    blocks_.splice(blocks_.begin(), blocks_, found->second);
    return blocks_.front();
  }
  Block& block = *blocks_.emplace_front(std::make_shared<Block>());
  block.key = key;
  block.bytes = bytes + bookkeeping;
  places_[key] = blocks_.begin();
  for (bytes_ += block.bytes; bytes_ > budget_ && blocks_.size() > fewest_; blocks_.pop_back()) {
    bytes_ -= blocks_.back()->bytes;
    places_.erase(blocks_.back()->key);
  }
  return blocks_.front();
}

void BlockCache::make_room_for(size_t bytes) {
  const std::lock_guard lock(mutex_);
  budget_ = std::clamp(bytes, budget_, size_t{2} << 30);
}

std::shared_ptr<const std::byte> BlockCache::get(Key key, size_t bytes, const std::function<void(std::byte*)>& fill) {
  const std::shared_ptr<Block> block = find_or_add(key, bytes);
  const std::lock_guard lock(block->filling);
  if (!block->values) {
    // malloc seldom reuses a block that was aligned, so the cache would take twice its budget.
    auto values = std::make_unique_for_overwrite<std::byte[]>(bytes);
    fill(values.get());
    block->values = std::move(values);
  }
  return {block, block->values.get()};
}

}  // namespace hpctrain::data
