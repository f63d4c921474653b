#include "runtime/infer/prediction_sink.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/log.hpp"
#include "core/message.hpp"
#include "core/text.hpp"

namespace hpctrain::infer {

PredictionSink::PredictionSink(const std::filesystem::path& path, const predictions::PredictionSources& sources,
                               const Shape& output, ThreadStarter& threads, cluster::MpiGroup& ranks)
    : ranks_(ranks), communicator_(ranks.duplicate()), row_values_(output.elements()), task_(threads) {
  predictions::PredictionPlace place;
  if (ranks.rank() == 0)
    writer_.emplace(place = file_.emplace(path).lay_out(sources, output, [&] { ranks.note_progress(); }));
  MessageWriter message;
  message(place);
  MessageReader{ranks.broadcast(message.bytes())}(place);

  const bool beside_rank_0 = ranks.neighbours().front() == 0;
  if (!writer_ && predictions::can_share_writing(place, beside_rank_0)) writer_.emplace(place);
  const std::vector<int> writes = cluster::gather_values<int>(ranks, writer_.has_value());
  // Removal on a signal starts only now, as no rank must find the file gone while it opens it.
  removal_.emplace(place.temporary);
  for (int rank = 0; rank < ranks.size(); ++rank) {
    if (writes[rank] == 0) relayed_ranks_.push_back(rank);
  }
  if (relayed_ranks_.empty()) return;
  log::info(fmt::format("rank 0 writes for {} that cannot share the file with it; a parallel file system is faster",
                        counted(std::ssize(relayed_ranks_), "rank")));
}

void PredictionSink::write_own(int64_t first, std::span<const float> rows) {
  if (writer_) writer_->write(first, rows);
}

void PredictionSink::relay(std::span<const float> rows,
                           const std::function<train::LocalBatch(int rank)>& local_batch_of) {
  if (!writer_) {
    // The send is synchronous, so that rank 0 never has to buffer rows that it has not asked for.
    transfer(rows.size(), [&](size_t first, int count, MPI_Request* request) {
      HPCTRAIN_MPI(MPI_Issend(&rows[first], count, MPI_FLOAT, 0, 0, communicator_.get(), request));
    });
  }
  if (ranks_.rank() > 0) return;
  for (const int sender : relayed_ranks_) {
    const train::LocalBatch local_batch = local_batch_of(sender);
    if (local_batch.count == 0) continue;
    std::vector<float>& values = received_[receptions_++ % received_.size()];
    values.resize(local_batch.count * row_values_);
    transfer(values.size(), [&](size_t first, int count, MPI_Request* request) {
      HPCTRAIN_MPI(MPI_Irecv(&values[first], count, MPI_FLOAT, sender, 0, communicator_.get(), request));
    });
    task_.wait(ranks_.monitor(), "storage to take predictions");
    if (!task_.fault()) task_.start([this, local_batch, &values] { writer_->write(local_batch.first, values); });
  }
}

void PredictionSink::close() {
  task_.wait(ranks_.monitor(), "storage to take predictions");
  if (writer_ && !task_.fault()) task_.start([this] { writer_->close(); });
  task_.wait(ranks_.monitor(), "storage to take predictions");
  removal_.reset();
}

void PredictionSink::commit() {
  if (file_) file_->commit();
  ranks_.barrier();
}

template <typename Start>
void PredictionSink::transfer(size_t count, Start start) {
  // MPI's counts are ints.
  constexpr size_t largest_piece = size_t{1} << 26;
  for (size_t first = 0; first < count; first += largest_piece) {
    MPI_Request request = MPI_REQUEST_NULL;
    start(first, static_cast<int>(std::min(largest_piece, count - first)), &request);
    ranks_.monitor().wait_until("predictions to reach rank 0", [&] { return cluster::has_finished(request); });
  }
}

}  // namespace hpctrain::infer
