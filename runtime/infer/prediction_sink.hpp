#pragma once

#include <array>
#include <exception>
#include <optional>
#include <vector>

#include "io/predictions/prediction_file.hpp"
#include "runtime/cluster/mpi_group.hpp"
#include "runtime/train/background_task.hpp"

namespace hpctrain::infer {

/// Gets every rank's predictions into the one file. A rank writes its own where the file system makes that safe; the
/// others send theirs to rank 0. All ranks make the same calls.
class PredictionSink {
 public:
  /// It takes over the file of a stopped job with the same `job` hash, which only rank 0 need know.
  PredictionSink(const std::filesystem::path& path, const predictions::PredictionLayout& layout, uint64_t job,
                 int64_t units, ThreadStarter& threads, cluster::MpiGroup& ranks);

  /// As it was found at the start.
  const predictions::Progress& progress() const { return place_.progress; }
  const std::string& temporary() const { return place_.temporary; }

  /// Starts to write, on another thread, and leaves `writes` empty.
  void write(predictions::Writes& writes);
  /// Does the same on a rank that writes its own, and otherwise nothing. It is not a collective.
  void write_own(predictions::Writes& writes);
  /// Why an earlier write of this rank failed, if one has.
  std::exception_ptr fault() const { return task_.fault(); }
  /// Waits until this rank's writes are on storage, or have failed. None may follow the `last`.
  void sync(bool last);

  // These two come once every rank has synced without a fault.
  /// From then on the unfinished file outlives the job.
  void save_progress(const IndexRanges& left, int64_t not_finite);
  /// Renames the file into place.
  void commit();

 private:
  template <typename T, typename Start>
  void transfer(std::vector<T>& values, Start start);

  cluster::MpiGroup& ranks_;
  cluster::Communicator communicator_;
  std::optional<predictions::PredictionFile> file_;  ///< on rank 0
  predictions::PredictionPlace place_;
  std::optional<predictions::PredictionWriter> writer_;
  std::vector<int> relayed_ranks_;
  predictions::Writes being_written_;
  train::BackgroundTask task_;  ///< last, as its work uses the rest
};

}  // namespace hpctrain::infer
