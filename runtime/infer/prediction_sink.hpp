#pragma once

#include <array>
#include <exception>
#include <optional>
#include <span>
#include <vector>

#include "io/predictions/prediction_file.hpp"
#include "runtime/cluster/mpi_group.hpp"
#include "runtime/cluster/signals.hpp"
#include "runtime/train/background_task.hpp"
#include "runtime/train/batch_partition.hpp"

namespace hpctrain::infer {

/// Gets every rank's rows into the one file. A rank writes its own where the file system makes that safe; the others
/// send theirs to rank 0. All ranks make the same calls from their main threads, but for `write_own`.
class PredictionSink {
 public:
  PredictionSink(const std::filesystem::path& path, const predictions::PredictionSources& sources, const Shape& output,
                 ThreadStarter& threads, cluster::MpiGroup& ranks);

  /// Any thread may call it. It does nothing on a rank whose rows must be relayed.
  void write_own(int64_t first, std::span<const float> rows);
  /// Carries a round's rows to rank 0 from the ranks that cannot write them. `local_batch_of` tells which rows a rank
  /// has.
  void relay(std::span<const float> rows, const std::function<train::LocalBatch(int rank)>& local_batch_of);
  /// Why this rank's relaying or closing failed, if it has.
  std::exception_ptr fault() const { return task_.fault(); }

  /// Waits until this rank's writes are on storage, or have failed. From then on a signal leaves the file alone.
  void close();
  /// Renames the temporary file into place, once every rank has closed it without a fault.
  void commit();

 private:
  template <typename Start>
  void transfer(size_t count, Start start);

  cluster::MpiGroup& ranks_;
  cluster::Communicator communicator_;
  int64_t row_values_;
  std::optional<predictions::PredictionFile> file_;  ///< on rank 0
  std::optional<predictions::PredictionWriter> writer_;
  std::optional<cluster::RemoveOnStop> removal_;
  std::vector<int> relayed_ranks_;
  std::array<std::vector<float>, 2> received_;  ///< one fills while the other is written
  size_t receptions_ = 0;
  train::BackgroundTask task_;  ///< last, as its work uses the rest
};

}  // namespace hpctrain::infer
