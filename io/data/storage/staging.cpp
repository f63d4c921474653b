#include "io/data/storage/staging.hpp"

#include <fmt/core.h>
#include <unistd.h>
#include <xxhash.h>

#include <cerrno>
#include <fstream>
#include <map>
#include <system_error>

#include "core/log.hpp"
#include "core/text.hpp"
#include "io/data/column.hpp"
#include "io/data/shared_work.hpp"
#include "io/data/storage/copy_claim.hpp"
#include "io/files/atomic_file.hpp"

namespace hpctrain::data {
namespace {

Error staging_fault(const std::filesystem::path& folder, const std::string& reason) {
  return {ExitCode::cannot_write,
          fmt::format("data.stage_dir: cannot copy the shards to {}: {}", folder.string(), reason),
          "Name a folder that every node can write and that has room for all shards, or take data.stage_dir out."};
}

/// A changed file gets another name, so a copy is never stale.
std::string name_of_copy(const StoredArray& array) {
  const uint64_t version = XXH3_64bits(&array.stamp, sizeof(array.stamp));
  return fmt::format("hpctrain-{}-{:016x}.h5", geteuid(),
                     XXH3_64bits_withSeed(array.file.data(), array.file.size(), version));
}

bool is_staged(const std::filesystem::path& copy, const StoredArray& array) {
  return stamp_of(copy).bytes == array.stamp.bytes;
}

void copy_shard(const StoredArray& array, const std::filesystem::path& copy, CopyClaim& claim, RankGroup& ranks) {
  using std::filesystem::perms;
  files::AtomicFile file(copy);
  // The copy is private, as other users may be able to enter this folder and not the shard's.
  std::filesystem::permissions(file.temporary_path(), perms::owner_read | perms::owner_write);
  std::ifstream from(array.file, std::ios::binary);
  std::ofstream to(file.temporary_path(), std::ios::binary);
  std::vector<char> buffer(std::min<uint64_t>(array.stamp.bytes + 1, 8 << 20));
  uint64_t copied = 0;
  for (; from && to; copied += from.gcount(), ranks.note_progress()) {
    from.read(buffer.data(), std::ssize(buffer));
    if (to.write(buffer.data(), from.gcount())) claim.show_progress();
  }
  to.close();
  if (!to) throw staging_fault(copy.parent_path(), std::generic_category().message(errno));
  if (copied != array.stamp.bytes) {
    throw data_fault(array, "the file was changed or became unreadable after the job started",
                     "Check the storage, and that nothing changes the file during the job.");
  }
  file.commit();
}

/// What to do about a copy that another job, or another group of this one, is making.
enum class IfClaimed { skip, wait };

void stage_shard(const StoredArray& array, const std::filesystem::path& copy, IfClaimed if_claimed, RankGroup& ranks) {
  if (is_staged(copy, array)) return;
  CopyClaim claim(copy);
  if (!claim.try_take()) {
    if (if_claimed == IfClaimed::skip) return;
    claim.take([&] { ranks.note_progress(); });
  }
  if (!is_staged(copy, array)) copy_shard(array, copy, claim, ranks);
}

using Copies = std::map<std::filesystem::path, const StoredArray*>;

void make_copies(const Copies& copies, const std::filesystem::path& folder, NodePlace place, IfClaimed if_claimed,
                 RankGroup& ranks) try {
  std::filesystem::create_directories(folder);
  int64_t number = 0;
  for (const auto& [copy, array] : copies) {
    if (number++ % place.ranks == place.rank) stage_shard(*array, copy, if_claimed, ranks);
    ranks.note_progress();
  }
} catch (const std::system_error& fault) {
  throw staging_fault(folder, fault.code().message());
}

}  // namespace

void stage_columns(const std::vector<Column*>& columns, const std::filesystem::path& folder, RankGroup& ranks) {
  const auto copy_of = [&](const StoredArray& array) {
    return array.self_contained ? (folder / name_of_copy(array)).string() : "";
  };
  Copies copies;
  uint64_t bytes = 0;
  const StoredArray* left_behind = nullptr;
  for (const Column* column : columns) {
    for (const Shard& shard : column->shards()) {
      if (!shard.array.self_contained) {
        left_behind = &shard.array;
      } else if (copies.emplace(copy_of(shard.array), &shard.array).second) {
        bytes += shard.array.stamp.bytes;
      }
    }
  }
  if (left_behind != nullptr) {
    log::warning(place_of(*left_behind) + " is not staged, since its values are in other files",
                 "To stage them, name those files themselves.");
  }
  if (!copies.empty())
    log::info(fmt::format("staging {} of {} in {}", counted(std::ssize(copies), "file"), format_bytes(bytes),
                          folder.string()));
  on_every_rank(ranks, [&] { make_copies(copies, folder, ranks.node_place(), IfClaimed::skip, ranks); });
  // Claimed files were skipped above, and ranks in containers may each see another folder of that name.
  on_every_rank(ranks, [&] { make_copies(copies, folder, NodePlace{}, IfClaimed::wait, ranks); });
  for (Column* column : columns) column->use_copies(copy_of);
}

}  // namespace hpctrain::data
