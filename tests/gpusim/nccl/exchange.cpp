#include "tests/gpusim/nccl/exchange.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "tests/gpusim/device/tenants.hpp"
#include "tests/gpusim/device/violation.hpp"

namespace gpusim {
namespace {

void require_io(bool succeeded, const std::string& path) {
  if (!succeeded) violation("cannot use NCCL's files %s*; is the disk full?", path.c_str());
}

}  // namespace

Exchange::Exchange(const std::string& id, int rank, int ranks, const Gpu& gpu)
    : path_(machine().state + '/' + id), rank_(rank), ranks_(ranks), buffers_(2 * ranks, -1) {
  const int file = open_shared(path_.c_str());
  require_io(posix_fallocate(file, 0, ranks * sizeof(RankSlot)) == 0, path_);
  slots_ = static_cast<RankSlot*>(mmap(nullptr, ranks * sizeof(RankSlot), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
  require_io(slots_ != MAP_FAILED, path_);
  close(file);
  slots_[rank].uuid = gpu.uuid;
  if (slots_[rank].ranks.exchange(ranks) != 0) violation("rank %d joins one NCCL communicator twice", rank);
}

Exchange::~Exchange() {
  munmap(slots_, ranks_ * sizeof(RankSlot));
  for (const int file : buffers_) {
    if (file >= 0) close(file);
  }
}

bool Exchange::everyone_joined() const {
  for (int other = 0; other < ranks_; ++other) {
    const int theirs = slots_[other].ranks;
    if (theirs == 0) return false;
    if (theirs != ranks_)
      violation("NCCL rank %d counts %d ranks, but rank %d counts %d", rank_, ranks_, other, theirs);
  }
  return true;
}

int Exchange::rank_on_same_gpu() const {
  for (int other = 0; other < ranks_; ++other) {
    if (other != rank_ && slots_[other].uuid == slots_[rank_].uuid) return other;
  }
  return -1;
}

bool Exchange::has_hidden_peer() const {
  return std::any_of(machine().gpus.begin(), machine().gpus.end(), [&](const Gpu& gpu) {
    return gpu.hidden &&
           std::any_of(slots_, slots_ + ranks_, [&](const RankSlot& slot) { return slot.uuid == gpu.uuid; });
  });
}

int Exchange::buffer(int rank, std::uint64_t number) {
  const int index = 2 * rank + number % 2;
  if (buffers_[index] < 0) buffers_[index] = open_shared((path_ + '.' + std::to_string(index)).c_str());
  return buffers_[index];
}

void Exchange::publish(std::uint64_t number, const Collective& collective, const void* data, std::size_t bytes) {
  for (std::size_t done = 0; done < bytes;) {
    const ssize_t written = pwrite(buffer(rank_, number), static_cast<const char*>(data) + done, bytes - done, done);
    require_io(written > 0, path_);
    done += written;
  }
  slots_[rank_].collectives[number % 2] = collective;
  slots_[rank_].published = number;
}

bool Exchange::everyone_published(std::uint64_t number) const {
  return std::all_of(slots_, slots_ + ranks_, [&](const RankSlot& slot) { return slot.published >= number; });
}

bool Exchange::anyone_published(std::uint64_t number) const {
  return std::any_of(slots_, slots_ + ranks_, [&](const RankSlot& slot) { return slot.published >= number; });
}

const Collective& Exchange::collective_of(int rank, std::uint64_t number) const {
  return slots_[rank].collectives[number % 2];
}

void Exchange::fetch(int rank, std::uint64_t number, std::size_t offset, void* data, std::size_t bytes) {
  require_io(pread(buffer(rank, number), data, bytes, offset) == static_cast<ssize_t>(bytes), path_);
}

}  // namespace gpusim
