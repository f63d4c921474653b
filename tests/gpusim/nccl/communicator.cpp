#include "tests/gpusim/nccl/communicator.hpp"

#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <thread>
#include <tuple>
#include <utility>

#include "tests/gpusim/device/capture.hpp"
#include "tests/gpusim/device/violation.hpp"

namespace gpusim {

std::string& last_nccl_error() {
  static auto& text = *new std::string;
  return text;
}

Communicator::Communicator(const std::string& id, int rank, int ranks, Context& context, bool blocking)
    : context_(context), blocking_(blocking), exchange_(id, rank, ranks, machine().gpus[context.gpu]) {}

ncclResult_t Communicator::check_idle(const char* call) const {
  if (pending_ != Pending::nothing) {
    violation("%s is called while %s is in progress: poll ncclCommGetAsyncError to the end first", call, pending_call_);
  }
  return error_;
}

void Communicator::add(const AllReduce& call, Stream& stream) {
  if (finalized_) violation("ncclAllReduce is called after ncclCommFinalize");
  calls_.push_back({call, stream.shared_from_this()});
}

ncclResult_t Communicator::join() {
  if (exchange_.ranks() > 1) {
    // The thread inherits this mask, and so takes none of the program's signals.
    sigset_t blocked;
    sigset_t before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    std::thread([self = shared_from_this()] { self->serve_waiting_peers(); }).detach();
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }
  return begin(Pending::join, "ncclCommInitRankConfig");
}

ncclResult_t Communicator::launch() {
  for (const Call& call : calls_) call.stream->reserved_by = "ncclAllReduce";
  return begin(Pending::launch, "ncclAllReduce");
}

ncclResult_t Communicator::finalize() {
  if (std::exchange(finalized_, true)) return ncclInvalidArgument;
  return begin(Pending::finalize, "ncclCommFinalize");
}

ncclResult_t Communicator::begin(Pending pending, const char* call) {
  pending_ = pending;
  pending_call_ = call;
  polls_left_ = blocking_ ? 0 : 1;
  if (!blocking_) return ncclInProgress;
  while (poll() == ncclInProgress) {
  }
  return error_;
}

ncclResult_t Communicator::poll() {
  if (pending_ == Pending::nothing) return error_;
  if (polls_left_ > 0) {
    --polls_left_;
    return ncclInProgress;
  }
  if (!try_pending()) {
    yield_device();
    return ncclInProgress;
  }
  pending_ = Pending::nothing;
  return error_;
}

bool Communicator::try_pending() {
  if (stalled_) return false;
  if (doom_.first != ncclSuccess) {
    std::tie(error_, last_nccl_error()) = doom_;
    return true;
  }
  if (pending_ == Pending::finalize) return advance(last_);
  if (pending_ == Pending::launch) {
    for (const Call& call : calls_) call.stream->reserved_by = nullptr;
    for (const Call& call : std::exchange(calls_, {})) call.stream->capture ? capture_call(call) : enqueue_call(call);
    return true;
  }
  if (!exchange_.everyone_joined()) return false;
  if (const int other = exchange_.rank_on_same_gpu(); other >= 0) {
    char text[128];
    std::snprintf(text, sizeof text, "Duplicate GPU detected : rank %d and rank %d both on CUDA device %x000",
                  exchange_.rank(), other, machine().gpus[context_.gpu].pci_bus);
    last_nccl_error() = text;
    error_ = ncclInvalidUsage;
  }
  return true;
}

void Communicator::capture_call(Call call) {
  Capture& capture = *call.stream->capture;
  if (!capture.is_valid()) {
    last_nccl_error() = "Cuda failure 'operation failed due to a previous error during capture'";
    error_ = ncclUnhandledCudaError;
    return;
  }
  call.all_reduce.captured = ++captured_;
  capture.add(*call.stream, "ncclAllReduce",
              [self = shared_from_this(), held = held_by_graphs_, all_reduce = call.all_reduce](Stream& lane) {
                self->check_idle("cudaGraphLaunch");
                self->enqueue_call({all_reduce, lane.shared_from_this()});
              });
}

void Communicator::check_no_graphs(const char* call) const {
  if (held_by_graphs_.use_count() > 1) violation("%s would never return, as a graph still holds a collective", call);
}

void Communicator::enqueue_call(const Call& call) {
  const std::uint64_t number = ++enqueued_;
  const auto self = shared_from_this();
  const auto start = [self, number, all_reduce = call.all_reduce] {
    if (!self->closed_) all_reduce.start(self->exchange_, number);
    self->started_ = number;
    self->starts_.pop_front();
  };
  const auto finish = [self, number, all_reduce = call.all_reduce] {
    if (!self->closed_) all_reduce.finish(self->exchange_, number);
  };
  const auto ready = [self, number] { return self->closed_ || self->exchange_.everyone_published(number); };
  Stream& stream = *call.stream;
  // A communicator's collectives run in the order of their calls, even on different streams.
  enqueue(stream, {.name = "ncclAllReduce", .run = start, .after = last_, .early = true});
  starts_.push_back(stream.end());
  enqueue(stream, {.name = "ncclAllReduce", .run = finish, .ready = ready});
  last_ = stream.end();
}

/// Work runs only when something waits for it, and a waiting peer counts: a real GPU would go on while this rank's host
/// thread is, say, in MPI_Barrier.
void Communicator::serve_waiting_peers() {
  for (std::uint64_t awaited = 0;;) {
    usleep(20'000);
    const auto lock = lock_device();
    if (closed_) return;
    const std::uint64_t next = !starts_.empty() && exchange_.anyone_published(started_ + 1) ? started_ + 1 : 0;
    if (next != 0 && next == awaited) advance(Mark(starts_.front()));
    awaited = next;
  }
}

void Communicator::close() {
  closed_ = true;
  for (const Call& call : calls_) call.stream->reserved_by = nullptr;
}

}  // namespace gpusim
