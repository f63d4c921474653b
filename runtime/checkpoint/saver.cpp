#include "runtime/checkpoint/saver.hpp"

#include <utility>

namespace hpctrain::checkpoint {

Saver::Saver(const RunStore& store, train::DataGuard& data, models::Engine& engine, startup::Hardware& hardware,
             cluster::MpiGroup& ranks)
    : store_(store),
      data_(data),
      engine_(engine),
      hardware_(hardware),
      ranks_(ranks),
      copied_(hardware.device->make_event()),
      task_(*hardware.device) {
  // The other ranks need their weights only to hash them.
  const models::StateLayout& layout = engine.plan().state;
  bytes_ = ranks.rank() == 0 ? layout.saved.bytes : layout.model.bytes;
  copy_ = hardware.device->allocate_host(bytes_);
}

void Saver::start(const RunPosition& position, SavedFiles files) {
  position_ = position;
  files_ = files;
  const std::byte* saved = engine_.address(engine_.plan().state.saved);
  // On the CPU no copy is needed by a rank that only checks the state, since that takes no longer than copying it, or
  // once the run has ended, since the state no longer changes.
  in_place_ = hardware_.job_placement.device() == config::DeviceKind::cpu && (ranks_.rank() > 0 || files.model);
  state_ = {reinterpret_cast<const float*>(in_place_ ? saved : copy_.get()), bytes_ / sizeof(float)};
  if (in_place_) {
    check_state();
  } else {
    hardware_.device->download(copy_.get(), saved, bytes_);
  }
  copied_->record();
  stage_ = Stage::copying;
}

void Saver::advance(int64_t finished) {
  if (stage_ == Stage::checking) write();
  if (stage_ == Stage::copying && finished >= position_.step) check();
}

void Saver::finish(int64_t finished) {
  advance(finished);
  advance(finished);
  task_.wait(ranks_.monitor(), "storage to take a checkpoint");
}

std::optional<cluster::Seconds> Saver::take_duration() {
  return task_.done() ? std::exchange(duration_, {}) : std::nullopt;
}

void Saver::check() {
  ranks_.monitor().wait_until("a copy from the device", [this] {
    hardware_.collective->poll();
    return copied_->query();
  });
  fault_ = fault();
  if (!in_place_) task_.start([this] { check_state(); });
  stage_ = Stage::checking;
}

void Saver::check_state() {
  const size_t model = engine_.plan().tensors.size();
  check_ = train::check_weights(state_.first(model), state_.subspan(model));
}

void Saver::write() {
  task_.wait(ranks_.monitor(), "the check of the weights");
  const auto objection =
      train::diagnose_weights(cluster::gather_values(ranks_, check_), hardware_.rank_placements, position_.step);
  if (!fault_) fault_ = objection;
  if (files_.checkpoint) data_.prepare_checkpoint(position_.step);
  stage_ = Stage::writing;
  if (fault_ || ranks_.rank() > 0) return;
  task_.start([this] {
    const auto start = cluster::Clock::now();
    store_.save(engine_.plan(), state_, position_, files_, data_, [this] { task_.heartbeat(); });
    if (files_.checkpoint) duration_ = cluster::time_since(start);
  });
}

}  // namespace hpctrain::checkpoint
