#include "runtime/infer/prediction_sink.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/log.hpp"
#include "core/message.hpp"
#include "core/text.hpp"

namespace hpctrain::infer {
namespace {

constexpr const char* for_storage = "storage to take predictions";

}  // namespace

PredictionSink::PredictionSink(const std::filesystem::path& path, const predictions::PredictionLayout& layout,
                               uint64_t job, int64_t units, ThreadStarter& threads, cluster::MpiGroup& ranks)
    : ranks_(ranks), communicator_(ranks.duplicate()), task_(threads) {
  if (ranks.rank() == 0)
    writer_.emplace(place_ = file_.emplace(path).open(layout, job, units, [&] { ranks.note_progress(); }));
  MessageWriter message;
  message(place_);
  MessageReader{ranks.broadcast(message.bytes())}(place_);

  const bool beside_rank_0 = ranks.neighbours().front() == 0;
  if (!writer_ && predictions::can_share_writing(place_, beside_rank_0)) writer_.emplace(place_);
  const std::vector<int> writes = cluster::gather_values<int>(ranks, writer_.has_value());
  for (int rank = 0; rank < ranks.size(); ++rank) {
    if (writes[rank] == 0) relayed_ranks_.push_back(rank);
  }
  if (relayed_ranks_.empty()) return;
  log::info(fmt::format("rank 0 writes for {} that cannot share the file with it; a parallel file system is faster",
                        counted(std::ssize(relayed_ranks_), "rank")));
}

void PredictionSink::write(predictions::Writes& writes) {
  struct Sizes {
    size_t runs, bytes;
  };
  const std::vector<Sizes> sizes = relayed_ranks_.empty()
                                       ? std::vector<Sizes>()
                                       : cluster::gather_values(ranks_, Sizes{writes.runs.size(), writes.bytes.size()});
  if (!writer_) {
    // The send is synchronous, so that rank 0 never has to buffer what it has not asked for.
    const auto send = [&](void* start, int count, MPI_Request* request) {
      HPCTRAIN_MPI(MPI_Issend(start, count, MPI_BYTE, 0, 0, communicator_.get(), request));
    };
    transfer(writes.runs, send);
    transfer(writes.bytes, send);
    return writes.clear();
  }
  write_own(writes);
  if (ranks_.rank() > 0) return;
  for (const int sender : relayed_ranks_) {
    const auto receive = [&](void* start, int count, MPI_Request* request) {
      HPCTRAIN_MPI(MPI_Irecv(start, count, MPI_BYTE, sender, 0, communicator_.get(), request));
    };
    writes.runs.resize(sizes[sender].runs);
    writes.bytes.resize(sizes[sender].bytes);
    transfer(writes.runs, receive);
    transfer(writes.bytes, receive);
    write_own(writes);
  }
}

void PredictionSink::write_own(predictions::Writes& writes) {
  if (!writer_ || writes.runs.empty()) return;
  task_.wait(ranks_.monitor(), for_storage);
  std::swap(writes, being_written_);
  writes.clear();
  if (!task_.fault()) task_.start([this] { writer_->write(being_written_, [this] { task_.heartbeat(); }); });
}

void PredictionSink::sync(bool last) {
  task_.wait(ranks_.monitor(), for_storage);
  if (writer_ && !task_.fault()) task_.start([this, last] { last ? writer_->close() : writer_->sync(); });
  task_.wait(ranks_.monitor(), for_storage);
}

void PredictionSink::save_progress(const IndexRanges& left, int64_t not_finite) {
  if (file_) file_->save_progress(left, not_finite);
  ranks_.barrier();
}

void PredictionSink::commit() {
  if (file_) file_->commit();
  ranks_.barrier();
}

template <typename T, typename Start>
void PredictionSink::transfer(std::vector<T>& values, Start start) {
  // MPI's counts are ints.
  constexpr size_t largest_piece = size_t{1} << 28;
  const std::span<std::byte> bytes = std::as_writable_bytes(std::span(values));
  for (size_t first = 0; first < bytes.size(); first += largest_piece) {
    MPI_Request request = MPI_REQUEST_NULL;
    start(&bytes[first], static_cast<int>(std::min(largest_piece, bytes.size() - first)), &request);
    ranks_.monitor().wait_until("predictions to reach rank 0", [&] { return cluster::has_finished(request); });
  }
}

}  // namespace hpctrain::infer
