#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "io/data/loader.hpp"
#include "models/backends/device.hpp"
#include "runtime/cluster/clock.hpp"

namespace hpctrain::train {

/// Batches from a loader as passes on the device. A batch's buffer goes back to the loader when its pass has run.
class BatchStream {
 public:
  BatchStream(const data::Dataset& dataset, data::LoaderOptions options,
              std::function<std::optional<data::Request>()> requests, models::Device& device, models::Feeder& feeder,
              Waiter& waiter);

  /// From now on `watcher` sees each batch as it comes from the loader, in host memory.
  void watch(std::function<void(const data::Batch&)> watcher) { watcher_ = std::move(watcher); }
  /// Waits for the next batch, or throws what reading it threw. Queue its pass, and then call `finish`.
  /// It adds to `starved` the time for which the device had none of these passes left to run.
  models::Pass next(cluster::Seconds& starved);
  void finish();
  /// Waits likewise for the batches of the next `samples`, shows each to `visit`, and keeps them for `next`. The loader
  /// must have a buffer for each.
  void look_ahead(int64_t samples, cluster::Seconds& starved, const std::function<void(const data::Batch&)>& visit);
  /// Puts zeros, which are valid samples, where an `earlier` pass had its batch. The next pass overwrites them.
  void blank(const models::Pass& earlier);

 private:
  models::Event& event_of(int64_t pass) const { return *events_[pass % events_.size()]; }
  data::Batch take(cluster::Seconds& starved);
  void release_finished();

  models::Device& device_;
  models::Feeder& feeder_;
  Waiter& waiter_;
  data::Loader loader_;
  std::function<void(const data::Batch&)> watcher_;
  std::deque<data::Batch> ahead_;
  std::vector<std::unique_ptr<models::Event>> events_;  ///< one for each of the loader's buffers
  int64_t finished_ = 0;
  int64_t released_ = 0;
};

}  // namespace hpctrain::train
