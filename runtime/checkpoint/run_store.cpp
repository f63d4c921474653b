#include "runtime/checkpoint/run_store.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/log.hpp"
#include "io/config/config.hpp"
#include "io/data/integrity/fingerprint.hpp"
#include "io/files/atomic_file.hpp"
#include "io/files/safetensors.hpp"
#include "io/output/metrics_log.hpp"
#include "io/sweep/sweep_folder.hpp"
#include "models/weights/tensors.hpp"
#include "runtime/checkpoint/saved_tensors.hpp"

namespace hpctrain::checkpoint {
namespace {

FlatState part_of(FlatState state, const models::StateLayout& layout, const models::Region& region) {
  return region.bytes == 0
             ? FlatState()
             : state.subspan((region.offset - layout.saved.offset) / sizeof(float), region.bytes / sizeof(float));
}

/// A LossScale is these three floats.
std::optional<LossScaling> scaling_in(FlatState floats) {
  if (floats.empty()) return std::nullopt;
  return LossScaling{std::llround(floats[0]), std::llround(floats[1]), std::llround(floats[2])};
}

void load_scaling(const LossScaling& scaling, models::Engine& engine) {
  const models::StateLayout& state = engine.plan().state;
  const std::array floats{static_cast<float>(scaling.scale), static_cast<float>(scaling.clean_steps),
                          static_cast<float>(scaling.updates)};
  static_assert(sizeof floats == sizeof(models::LossScale));
  engine.load(floats, (state.loss_scale.offset - state.saved.offset) / sizeof(float));
}

}  // namespace

void RunStore::lease(ThreadStarter& threads, RankGroup& ranks) {
  if (ranks.rank() == 0) lease_.emplace(folder_.dir(), threads, [&ranks] { ranks.note_progress(); });
}

std::optional<int64_t> RunStore::find_checkpoint(config::Settings& settings, RankGroup& ranks) {
  std::optional<int64_t> micro_batch;
  if (ranks.rank() == 0 && !fresh_) {
    found_ = checkpoints_.read_newest([&ranks] { ranks.note_progress(); });
    if (found_) {
      const config::Settings stored = config::settings_from_ini(found_->settings);
      config::check_resumable(stored, settings);
      micro_batch = stored.train.micro_batch;
    } else {
      folder_.refuse_finished_run();
    }
  }
  resumes_ = cluster::broadcast_value(ranks, found_.has_value());
  if (resumes_) settings = config::deserialize_settings(ranks.broadcast(config::serialize(settings)));
  return cluster::broadcast_value(ranks, micro_batch);
}

RunPosition RunStore::load(const config::Settings& settings, Weights init, startup::Setup& setup,
                           train::DataGuard& data, RankGroup& ranks) {
  const data::Dataset& train = setup.data.train;
  record_ = {.settings = settings,
             .axes = train.axes(),
             .input = train.item_format().shape,
             .train_fingerprint = data::without_order(data.train_fingerprint()),
             .trained_samples = train.size(),
             .held_out_samples = train.selection().held()};
  input_layouts_ = input_layouts(train, settings.data);
  fixed_buffers_ = setup.task.graph.fixed_buffers;
  steps_per_epoch_ = setup.workload.training.steps_per_epoch();
  const bool same_validation = resumes_ && compare_data(data, ranks);
  const models::Plan& plan = setup.engine.plan();
  Checkpoint start;
  if (ranks.rank() == 0 && resumes_) {
    start = resume(plan, same_validation);
  } else if (ranks.rank() == 0) {
    start.model = starting_tensors(plan.tensors.specs(), settings, std::move(init));
  }
  load_everywhere(start.model, plan.tensors, plan.state.model, setup.engine, ranks);
  const auto load_moments = [&](const std::vector<NamedTensor>& moments, const models::Region& region) {
    if (resumes_ && region.bytes > 0)
      load_everywhere(moments, plan.tensors.trained_part(), region, setup.engine, ranks);
  };
  load_moments(start.first_moments, plan.state.first_moments);
  load_moments(start.second_moments, plan.state.second_moments);
  load_moments(start.average, plan.state.average);
  const std::optional<LossScaling> scaling = cluster::broadcast_value(ranks, start.loss_scaling);
  if (scaling && plan.state.loss_scale.bytes > 0) load_scaling(*scaling, setup.engine);
  return cluster::broadcast_value(ranks, start.position);
}

bool RunStore::compare_data(train::DataGuard& data, RankGroup& ranks) const try {
  const Checkpoint none;
  return data.resume(found_ ? *found_ : none, ranks.broadcast(name_of_checkpoint()));
} catch (const train::EditedData& edit) {
  throw fall_back_before(edit, ranks);
}

Error RunStore::fall_back_before(const train::EditedData& edit, RankGroup& ranks) const {
  // Without a lease the command is only a check, which changes no file.
  std::optional<int64_t> resume_step;
  if (lease_) {
    check_lease();
    resume_step = checkpoints_.set_aside_after(edit.clean_step());
  }
  resume_step = cluster::broadcast_value(ranks, resume_step);
  if (!resume_step) return edit;
  return {edit.code(), edit.what(),
          fmt::format("Steps after {} may have used the edit, so any checkpoints of them are now named *.h5.suspect. "
                      "Restore the file, and the same command trains on from step {}.",
                      edit.clean_step(), *resume_step)};
}

std::string RunStore::name_of_checkpoint() const {
  return found_ ? fmt::format("the checkpoint of step {} in {}", found_->position.step, folder_.dir().string()) : "";
}

Checkpoint RunStore::resume(const models::Plan& plan, bool same_validation) {
  const std::string source = name_of_checkpoint();
  Checkpoint checkpoint = std::move(*found_);
  found_.reset();
  const auto match = [&](std::vector<NamedTensor>& tensors, const models::TensorLayout& layout,
                         const models::Region& region) {
    if (region.bytes > 0) tensors = models::match_tensors(layout.specs(), std::move(tensors), source);
  };
  const models::TensorLayout trained = plan.tensors.trained_part();
  match(checkpoint.model, plan.tensors, plan.state.model);
  match(checkpoint.first_moments, trained, plan.state.first_moments);
  match(checkpoint.second_moments, trained, plan.state.second_moments);
  match(checkpoint.average, trained, plan.state.average);

  RunPosition& position = checkpoint.position;
  if (position.best_step > 0 && !same_validation) {
    log::info("the validation data has changed, so the search for the best model starts again");
    position = {.step = position.step, .validated_step = position.validated_step};
  }
  return checkpoint;
}

bool RunStore::has_model(RankGroup& ranks) const {
  return cluster::broadcast_value(ranks, ranks.rank() == 0 && resumes_ && folder_.has_model());
}

void RunStore::open(config::Settings settings, const RunPosition& position) {
  folder_.tidy();
  const sweep::SweepFolder sweep(folder_.dir());
  if (resumes_) {
    // Going on would overwrite the finished run's model, and any best model from after the checkpoint.
    std::vector<std::filesystem::path> outdated{folder_.model()};
    const bool has_best = best_.adopt(position, settings);
    if (!has_best) outdated.push_back(folder_.best_model());
    if (const auto aside = folder_.set_aside(outdated))
      log::info("the run goes on; its weights so far are in " + aside->string());
    if (!has_best) best_.restore(position);
    output::rewind_metrics(folder_.metrics(), position.step, position.validated_step);
  } else if (const auto aside =
                 folder_.set_run_aside(sweep.holds_sweep() ? sweep.files() : std::vector<std::filesystem::path>())) {
    log::info("moved an earlier run's files to " + aside->string());
    auto& init = settings.model.init;
    if (init && !std::filesystem::exists(*init)) init = *aside / init->filename();
  }
  settings_text_ = config::to_ini(settings);
  keep_ = settings.output.keep;
  files::write_file(folder_.resolved_config(), {settings_text_});
}

// The order matters. The best model and the log reach storage before the checkpoint that refers to them, and the final
// model comes last because it marks the run as finished.
void RunStore::save(const models::Plan& plan, FlatState state, const RunPosition& position, SavedFiles files,
                    const train::DataGuard& data, const Heartbeat& heartbeat) const {
  check_lease();
  Checkpoint checkpoint{position, settings_text_};
  TrainingRecord record = record_;
  record.saved_after = {position.step, ceil_div(position.step, steps_per_epoch_)};
  SavedTensors tensors;
  tensors.list(plan.tensors, part_of(state, plan.state, plan.state.model), checkpoint.model);
  std::vector<NamedTensor> published;
  tensors.list(plan.tensors, part_of(state, plan.state, plan.state.model), published,
               part_of(state, plan.state, plan.state.average));
  tensors.list_aliases(plan.tensors, published);
  const auto publish = [&](const std::filesystem::path& file) {
    files::write_safetensors(file, published, tensors.values(), with_input_layouts(to_metadata(record), input_layouts_),
                             fixed_buffers_);
  };
  heartbeat();
  if (files.best) {
    best_.make_way(position.step);
    heartbeat();
    publish(folder_.best_model());
  }
  heartbeat();
  if (files.checkpoint) {
    const models::TensorLayout trained = plan.tensors.trained_part();
    tensors.list(trained, part_of(state, plan.state, plan.state.first_moments), checkpoint.first_moments);
    tensors.list(trained, part_of(state, plan.state, plan.state.second_moments), checkpoint.second_moments);
    tensors.list(trained, part_of(state, plan.state, plan.state.average), checkpoint.average);
    checkpoint.loss_scaling = scaling_in(part_of(state, plan.state, plan.state.loss_scale));
    output::sync_metrics(folder_.metrics());
    data.describe(checkpoint);
    best_.note_checkpoint(checkpoint, checkpoints_.write(checkpoint, keep_, heartbeat, tensors.values()));
  }
  if (files.model) publish(folder_.model());
}

}  // namespace hpctrain::checkpoint
