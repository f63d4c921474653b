// A thread keeps a stack only while it waits. One that ends hands its stack to the next, with no switch, so a kernel
// that never synchronises is a plain loop.
#include "tests/gpusim/device/block.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <boost/context/detail/fcontext.hpp>
#include <utility>
#include <vector>

#include "tests/gpusim/device/violation.hpp"

namespace gpusim {

Position position;

namespace {

namespace fcontext = boost::context::detail;

constexpr int warp_lanes = 32;
constexpr std::size_t stack_bytes = 128 << 10;

struct KernelThread {
  fcontext::fcontext_t resume = nullptr;  // Null unless it is waiting.
  uint3 index{};
  unsigned mask = 0;
  int source = 0;
  std::uint64_t brought = 0;
  std::uint64_t received = 0;
};

/// Sets of lanes. A lane in none of them has ended.
struct Warp {
  unsigned runnable = 0;
  unsigned exchanging = 0;
  unsigned at_barrier = 0;
};

class Block {
 public:
  void run(const KernelCall& call, bool reverse) {
    call_ = &call;
    reverse_ = reverse;
    lay_out_threads();
    warp_ = first_warp();
    pick_next();
    switch_away(&host_);
  }

  void sync() {
    warps_[warp_].at_barrier |= 1U << position.lane;
    suspend();
  }

  std::uint64_t exchange(unsigned mask, std::uint64_t value, int source) {
    if ((mask >> position.lane & 1) == 0) fail("a lane shuffles with a mask that leaves it out");
    KernelThread& self = *current_;
    self.mask = mask;
    self.source = source;
    self.brought = value;
    warps_[warp_].exchanging |= 1U << position.lane;
    suspend();
    return self.received;
  }

 private:
  [[noreturn]] void fail(const char* what) const {
    violation("%s, in warp %d of block (%u,%u,%u) of %s", what, warp_, position.block.x, position.block.y,
              position.block.z, call_->name);
  }

  int first_warp() const { return reverse_ ? warp_count_ - 1 : 0; }

  void lay_out_threads() {
    const dim3 size = position.block_size;
    const unsigned count = size.x * size.y * size.z;
    if (size.x != size_.x || size.y != size_.y || size.z != size_.z) {
      size_ = size;
      for (unsigned i = 0; i < count; ++i) threads_[i].index = {i % size.x, i / size.x % size.y, i / size.x / size.y};
    }
    warp_count_ = (count + warp_lanes - 1) / warp_lanes;
    std::fill_n(warps_.begin(), warp_count_, Warp{.runnable = ~0U});
    warps_[warp_count_ - 1].runnable >>= warp_count_ * warp_lanes - count;
  }

  /// Completes each shuffle that all its living lanes have reached.
  void complete_exchanges(Warp& warp) {
    KernelThread* lanes = &threads_[warp_ * warp_lanes];
    for (unsigned left = warp.exchanging; left != 0; left &= left - 1) {
      const int lane = std::countr_zero(left);
      KernelThread& thread = lanes[lane];
      if ((thread.mask & warp.at_barrier) != 0) continue;
      const bool present = (warp.exchanging & thread.mask) >> thread.source & 1;
      if (present && lanes[thread.source].mask != thread.mask) continue;
      thread.received = present ? lanes[thread.source].brought : ~std::uint64_t{0};
      warp.runnable |= 1U << lane;
    }
    if (warp.runnable == 0) fail("a shuffle waits for lanes that never reach it");
    warp.exchanging &= ~warp.runnable;
  }

  bool release_barrier() {
    bool any = false;
    for (int i = 0; i < warp_count_; ++i) {
      any = any || warps_[i].at_barrier != 0;
      warps_[i] = {.runnable = warps_[i].at_barrier};
    }
    warp_ = first_warp();
    return any;
  }

  /// Moves on to a warp that can run. False when every thread has ended.
  [[gnu::noinline]] bool find_runnable_warp() {
    while (warps_[warp_].runnable == 0) {
      if (warps_[warp_].exchanging != 0) {
        complete_exchanges(warps_[warp_]);
        continue;
      }
      warp_ += reverse_ ? -1 : 1;
      if ((warp_ < 0 || warp_ == warp_count_) && !release_barrier()) return false;
    }
    return true;
  }

  void pick_next() {
    if (warps_[warp_].runnable == 0 && !find_runnable_warp()) {
      current_ = nullptr;
      return;
    }
    unsigned& runnable = warps_[warp_].runnable;
    const int lane = reverse_ ? warp_lanes - 1 - std::countl_zero(runnable) : std::countr_zero(runnable);
    runnable ^= 1U << lane;
    current_ = &threads_[warp_ * warp_lanes + lane];
    position.thread = current_->index;
    position.lane = lane;
  }

  void suspend() {
    KernelThread* self = current_;
    pick_next();
    if (current_ != self) switch_away(&self->resume);
  }

  /// Switches to the current thread's fiber, or to the host if there is none. The resumed side fills in `way_back`.
  void switch_away(fcontext::fcontext_t* way_back) {
    fcontext::fcontext_t target = current_ != nullptr ? std::exchange(current_->resume, nullptr) : host_;
    if (target == nullptr) target = fcontext::make_fcontext(take_stack(), stack_bytes / 2, run_threads);
    store_way_back(fcontext::jump_fcontext(target, way_back));
  }

  static void store_way_back(fcontext::transfer_t from) {
    if (from.data != nullptr) *static_cast<fcontext::fcontext_t*>(from.data) = from.fctx;
  }

  static void run_threads(fcontext::transfer_t from);

  char* take_stack() {
    if (free_stacks_.empty()) {
      void* pages = mmap(nullptr, stack_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      if (pages == MAP_FAILED) fail("the host has no memory for a thread's stack");
      mprotect(pages, getpagesize(), PROT_NONE);
      // The stacks are staggered, since their tops would otherwise share a few cache sets.
      free_stacks_.push_back(static_cast<char*>(pages) + stack_bytes - stacks_made_++ % 128 * 320);
    }
    newest_stack_ = free_stacks_.back();
    free_stacks_.pop_back();
    return newest_stack_;
  }

  const KernelCall* call_ = nullptr;
  bool reverse_ = false;
  dim3 size_{0, 0, 0};
  int warp_count_ = 0;
  int warp_ = 0;
  KernelThread* current_ = nullptr;
  fcontext::fcontext_t host_ = nullptr;
  std::array<Warp, 1024 / warp_lanes> warps_;
  std::array<KernelThread, 1024> threads_;
  std::vector<char*> free_stacks_;
  char* newest_stack_ = nullptr;
  std::size_t stacks_made_ = 0;
};

Block& running_block = *new Block;

void Block::run_threads(fcontext::transfer_t from) {
  store_way_back(from);
  Block& block = running_block;
  char* stack = block.newest_stack_;
  const KernelCall call = *block.call_;
  do {
    call.invoke(call.kernel, call.arguments);
    block.pick_next();
  } while (block.current_ != nullptr && block.current_->resume == nullptr);
  block.free_stacks_.push_back(stack);
  block.switch_away(nullptr);
}

}  // namespace

void run_block(const KernelCall& call, bool reverse) { running_block.run(call, reverse); }

void sync_block() { running_block.sync(); }

std::uint64_t exchange_in_warp(unsigned mask, std::uint64_t value, int source) {
  return running_block.exchange(mask, value, source);
}

}  // namespace gpusim
