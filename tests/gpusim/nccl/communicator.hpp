#pragma once

#include <nccl.h>

#include <deque>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "tests/gpusim/device/stream.hpp"
#include "tests/gpusim/nccl/all_reduce.hpp"

namespace gpusim {

/// One rank's end of a communicator. Queued work shares in owning it. The caller holds the device lock throughout.
class Communicator : public std::enable_shared_from_this<Communicator> {
 public:
  Communicator(const std::string& id, int rank, int ranks, Context& context, bool blocking);

  Context& context() const { return context_; }
  const Exchange& exchange() const { return exchange_; }

  /// The communicator's error, if it has one. It is a violation if an earlier call is still in progress.
  ncclResult_t check_idle(const char* call) const;

  /// Keeps a collective for the next `launch`.
  void add(const AllReduce& call, Stream& stream);

  /// Makes the next call that runs in the background stay in progress for ever, or end with an error.
  void stall() { stalled_ = true; }
  void doom(ncclResult_t error, std::string why) { doom_ = {error, std::move(why)}; }

  /// These finish at once on a blocking communicator. Otherwise they return ncclInProgress, and `poll` finishes them.
  ncclResult_t join();
  ncclResult_t launch();
  ncclResult_t finalize();
  ncclResult_t poll();

  /// It is a violation if a graph still holds one of its collectives, for which NCCL would wait for ever.
  void check_no_graphs(const char* call) const;
  /// After `close`, unfinished collectives end without a result.
  void wait_until_quiet() const { wait_for(last_); }
  void close();

 private:
  enum class Pending { nothing, join, launch, finalize };
  struct Call {
    AllReduce all_reduce;
    std::shared_ptr<Stream> stream;
  };

  ncclResult_t begin(Pending pending, const char* call);
  bool try_pending();
  void capture_call(Call call);
  void enqueue_call(const Call& call);
  void serve_waiting_peers();

  Context& context_;
  bool blocking_;
  Exchange exchange_;
  ncclResult_t error_ = ncclSuccess;
  Pending pending_ = Pending::nothing;
  const char* pending_call_ = nullptr;
  int polls_left_ = 0;
  bool stalled_ = false;
  std::pair<ncclResult_t, std::string> doom_{ncclSuccess, ""};
  bool finalized_ = false;
  bool closed_ = false;
  std::vector<Call> calls_;
  std::uint64_t captured_ = 0;
  std::shared_ptr<int> held_by_graphs_ = std::make_shared<int>();
  std::uint64_t enqueued_ = 0;
  std::uint64_t started_ = 0;
  std::deque<Mark> starts_;  // Of the collectives that are queued and have not started.
  Mark last_;
};

/// What ncclGetLastError returns.
std::string& last_nccl_error();

}  // namespace gpusim
