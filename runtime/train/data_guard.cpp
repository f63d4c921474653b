#include "runtime/train/data_guard.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <ctime>
#include <utility>

#include "core/log.hpp"
#include "core/text.hpp"
#include "io/data/integrity/file_watch.hpp"
#include "io/data/integrity/fingerprint.hpp"
#include "io/data/shared_work.hpp"
#include "runtime/startup/startup.hpp"

namespace hpctrain::train {
namespace {

std::string name_shards(const data::Dataset& dataset, const std::vector<size_t>& shards) {
  const std::string& first = dataset.input_shards()[shards.front()].array.file;
  const std::string& targets = dataset.target_shards()[shards.front()].array.file;
  return fmt::format("{}{}{}", first, targets == first ? "" : " with " + targets,
                     shards.size() == 1 ? "" : " and " + counted(std::ssize(shards) - 1, "more file"));
}

/// Makes the thread sleep for as long as it has had to wait for storage or a CPU. Such waits mean that it is competing
/// with training.
class Backoff {
 public:
  void give_way(const std::stop_token& stop) {
    const cluster::Seconds waited = cluster::time_since(started_) - (thread_time() - used_);
    std::unique_lock lock(mutex_);
    if (waited > cluster::Seconds(0.001)) never_.wait_for(lock, stop, waited, [] { return false; });
    started_ = cluster::Clock::now();
    used_ = thread_time();
  }

 private:
  static cluster::Seconds thread_time() {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
  }

  cluster::Clock::time_point started_ = cluster::Clock::now();
  cluster::Seconds used_ = thread_time();
  std::mutex mutex_;
  std::condition_variable_any never_;
};

/// Tells whether any of the shards was touched before the checkpoint was saved, and has stayed as it was since then.
bool touched_before(const checkpoint::Checkpoint& checkpoint, const data::Dataset& dataset,
                    const std::vector<size_t>& shards) {
  const std::vector<std::string> times = split(checkpoint.touch_times, ' ');
  return std::ranges::any_of(shards, [&](size_t shard) {
    return std::ranges::count(times, std::to_string(data::last_change_when_indexed(dataset, shard))) > 0;
  });
}

bool is_hashed(const data::HashSegment& segment) { return segment.hash.has_value(); }

}  // namespace

DataGuard::DataGuard(const startup::Data& data, cluster::MpiGroup& ranks) : ranks_(ranks) {
  for (const data::Dataset* dataset : {&data.train, data.validation ? &*data.validation : nullptr}) {
    if (dataset) splits_.push_back({dataset, dataset->fingerprint(ranks), data::cut_into_segments(*dataset)});
  }
}

bool DataGuard::resume(const checkpoint::Checkpoint& checkpoint, const std::string& source) {
  const auto compare_with = [&](GuardedSplit& split, const std::string& fingerprint, const std::string& hashes) {
    const std::string shared = ranks_.broadcast(fingerprint);
    return compare(split, shared, ranks_.broadcast(hashes));
  };
  if (const auto difference = compare_with(splits_.front(), checkpoint.train_fingerprint, checkpoint.train_hashes)) {
    const Error fault(
        ExitCode::bad_config,
        fmt::format("data.train is not the data that {} was trained on: {}", source, difference->description),
        "Restore that data (under shuffle = blocks, its chunks too), or add --fresh to start again.");
    const bool edited_during_job = touched_before(checkpoint, *splits_.front().dataset, difference->shards);
    const std::optional<int64_t> clean_step =
        cluster::broadcast_value(ranks_, edited_during_job ? checkpoint.clean_step : std::nullopt);
    if (!clean_step) throw Error(fault);
    throw EditedData({fault.code(), fault.what(),
                      "It was edited during the last job. Run that job's command again before you restore it, so that "
                      "the steps which may have used the edit are set aside."},
                     *clean_step);
  }
  clean_step_ = cluster::broadcast_value(ranks_, checkpoint.position.step);
  return splits_.size() > 1 &&
         !compare_with(splits_.back(), checkpoint.validation_fingerprint, checkpoint.validation_hashes);
}

std::optional<DataGuard::Difference> DataGuard::compare(GuardedSplit& split, const std::string& fingerprint,
                                                        const std::string& hashes) {
  if (data::without_values(fingerprint) != data::without_values(split.fingerprint))
    return Difference{fmt::format("it was {}, and is now {}", data::without_values(fingerprint),
                                  data::without_values(split.fingerprint))};
  const data::SegmentComparison found = compare_hashes(split, hashes);
  if (!found.differing.empty())
    return Difference{"samples differ in " + name_shards(*split.dataset, found.differing), found.differing};
  // The fingerprint also covers samples that could not be trained on, and so changes when they are mended.
  const bool only_mended = found.had_refused && found.unhashed.empty();
  if (fingerprint != split.fingerprint && !only_mended) return Difference{"its values or their order differ"};
  return std::nullopt;
}

data::SegmentComparison DataGuard::compare_hashes(GuardedSplit& split, const std::string& hashes) {
  data::SegmentComparison found = data::compare_segments(*split.dataset, data::decode_segments(hashes), split.segments,
                                                         ranks_, [this] { startup::stop_if_signalled(ranks_); });
  if (found.differing.empty() && !found.unhashed.empty() && !split.dataset->is_fingerprinted_whole()) {
    log::warning(fmt::format("the checkpoint has no hash yet of {}, which may have changed since: only a sample of the "
                             "data was compared",
                             name_shards(*split.dataset, found.unhashed)),
                 "If its values were edited, restore them or start again with --fresh.");
  }
  return found;
}

bool DataGuard::matches_hashes(const checkpoint::Checkpoint& checkpoint) {
  const auto agrees = [this](GuardedSplit& split, const std::string& hashes) {
    return compare_hashes(split, ranks_.broadcast(hashes)).differing.empty();
  };
  return agrees(splits_.front(), checkpoint.train_hashes) &&
         (splits_.size() == 1 || agrees(splits_.back(), checkpoint.validation_hashes));
}

bool DataGuard::is_fingerprinted_whole() const {
  return std::ranges::all_of(splits_,
                             [](const GuardedSplit& split) { return split.dataset->is_fingerprinted_whole(); });
}

void DataGuard::start_hashing(ThreadStarter& threads) {
  int64_t unhashed = 0;
  for (size_t split = 0; split < splits_.size(); ++split) {
    for (size_t number = 0; number < splits_[split].segments.size(); ++number) {
      const data::HashSegment& segment = splits_[split].segments[number];
      if (!segment.hash && unhashed++ % ranks_.size() == ranks_.rank())
        share_.push_back({split, number, segment.range});
    }
  }
  all_hashed_ = unhashed == 0;
  if (!share_.empty()) thread_ = threads.start_thread([this](const std::stop_token& stop) { hash_share(stop, true); });
}

void DataGuard::hurry(ThreadStarter& threads, cluster::Seconds limit, const std::function<bool()>& must_stop) {
  const auto until = cluster::Clock::now() + limit;
  const auto is_over = [&] { return next_task_ == share_.size() || cluster::Clock::now() >= until || must_stop(); };
  if (is_over()) return;
  // A thread cannot raise its own priority again, so a new one takes over.
  thread_ = {};
  thread_ = threads.start_thread([this](const std::stop_token& stop) { hash_share(stop, false); });
  while (!ranks_.monitor().wait_briefly(cluster::Seconds(0.05), is_over)) ranks_.note_progress();
  thread_.request_stop();
}

void DataGuard::hash_share(const std::stop_token& stop, bool gives_way) try {
  // On Linux, nice() changes only the calling thread.
  [[maybe_unused]] const int niceness = nice(gives_way ? 10 : 0);
  Backoff backoff;
  const auto go_on = [&] {
    if (gives_way) backoff.give_way(stop);
    return !stop.stop_requested();
  };
  for (; next_task_ < share_.size(); ++next_task_) {
    const SegmentTask& task = share_[next_task_];
    const data::Dataset& dataset = *splits_[task.split].dataset;
    const std::optional<data::SampleHash> hash = data::SampleHasher(dataset).hash(task.range, go_on);
    if (!hash) return;
    // A file that has changed since indexing may have given another hash than the one that its stamp stands for.
    if (data::state_of_files(dataset, task.range.shard) != data::FilesState::as_indexed) continue;
    const std::lock_guard lock(mutex_);
    finished_(task.split, task.segment, *hash);
    ++finished_count_;
  }
} catch (const std::exception&) {
  // Training needs no hashes, and a resume says which ones it lacks.
  next_task_ = share_.size();
}

bool DataGuard::gather() {
  if (all_hashed_) return false;
  MessageWriter count;
  std::unique_lock lock(mutex_);
  count(std::exchange(finished_count_, 0));
  const std::string mine = count.bytes() + std::exchange(finished_, {}).bytes();
  lock.unlock();
  bool any = false;
  for (const std::string& bytes : ranks_.all_gather(mine)) {
    MessageReader reader(bytes);
    for (size_t left = reader.count(); left > 0; --left) {
      size_t split = 0;
      size_t segment = 0;
      reader(split, segment);
      reader(splits_.at(split).segments.at(segment).hash.emplace());
      any = true;
    }
    reader.expect_end();
  }
  all_hashed_ = std::ranges::all_of(
      splits_, [](const GuardedSplit& split) { return std::ranges::all_of(split.segments, is_hashed); });
  return any;
}

void DataGuard::prepare_checkpoint(int64_t step) {
  gather();
  touched_before_checkpoint_ = any_file_touched();
  // A step may be saved twice, before and after its validation, and the second file replaces the first.
  clean_step_ = touched_before_checkpoint_ ? std::min(clean_step_, step - 1) : step;
}

void DataGuard::check_files() {
  for (const GuardedSplit& split : splits_) split.dataset->check_files(ranks_);
}

bool DataGuard::any_file_touched() {
  bool any = false;
  for (GuardedSplit& split : splits_) {
    split.touched = data::share_work(ranks_, std::ssize(split.dataset->input_shards()),
                                     [&](int64_t shard) { return data::find_touched_file(*split.dataset, shard); });
    any = any || std::ranges::any_of(split.touched, &data::TouchedFile::found);
  }
  return any;
}

void DataGuard::check_touched_files(const std::function<void()>& between_rounds) {
  for (const GuardedSplit& split : splits_) {
    std::vector<data::HashSegment> now = split.segments;
    // Another stamp makes the comparison read the segment again.
    for (data::HashSegment& segment : now) segment.stamp += split.touched[segment.range.shard].readable ? 1 : 0;
    const data::SegmentComparison found =
        data::compare_segments(*split.dataset, split.segments, now, ranks_, between_rounds);
    if (found.differing.empty()) continue;
    throw EditedData(data::edited_file(split.touched[found.differing.front()].path), clean_step_);
  }
}

void DataGuard::describe(checkpoint::Checkpoint& checkpoint) const {
  if (touched_before_checkpoint_) {
    checkpoint.clean_step = clean_step_;
    std::vector<std::string> times;
    for (const data::TouchedFile& file : splits_.front().touched) {
      if (file.readable) times.push_back(std::to_string(file.changed));
    }
    checkpoint.touch_times = join(times, " ");
  }
  checkpoint.train_fingerprint = splits_.front().fingerprint;
  checkpoint.train_hashes = data::encode_segments(splits_.front().segments);
  if (splits_.size() == 1) return;
  checkpoint.validation_fingerprint = splits_.back().fingerprint;
  checkpoint.validation_hashes = data::encode_segments(splits_.back().segments);
}

std::string DataGuard::fingerprint() const {
  return data::without_order(train_fingerprint()) + "; " +
         (splits_.size() > 1 ? data::without_order(splits_.back().fingerprint) : "");
}

}  // namespace hpctrain::train
