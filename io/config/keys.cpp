#include "io/config/keys.hpp"

#include <algorithm>

#include "io/config/config.hpp"
#include "io/config/key_row.hpp"
#include "io/config/values/values.hpp"

namespace hpctrain::config {
namespace {

// These limits are far beyond any real job, yet their products, also with sample counts, stay within 64 bits.
constexpr int64_t most_samples = 1 << 24;
constexpr int64_t most_width = 1 << 16;
constexpr int64_t most_depth = 24;
constexpr int64_t most_epochs = 1'000'000;
constexpr int64_t most_steps = 1'000'000'000'000;
constexpr int64_t most_history = 4096;
constexpr int64_t most_threads = 4096;
constexpr int64_t most_ranks = 1 << 20;

constexpr Range from_zero{" from 0", [](double value) { return value >= 0; }};
constexpr Range above_zero{" above 0", [](double value) { return value > 0; }};
constexpr Range up_to_one{" from 0 to 1", [](double value) { return value >= 0 && value <= 1; }};
constexpr Range inside_one{" above 0 and below 1", [](double value) { return value > 0 && value < 1; }};
constexpr Range below_one{" from 0 and below 1", [](double value) { return value >= 0 && value < 1; }};

ValueParser<Precision> precisions() {
  return choice<Precision>(
      {{"fp32", Precision::fp32}, {"tf32", Precision::tf32}, {"bf16", Precision::bf16}, {"fp16", Precision::fp16}});
}

ValueParser<DeviceKind> devices() { return choice<DeviceKind>({{"cuda", DeviceKind::cuda}, {"cpu", DeviceKind::cpu}}); }

ValueParser<std::string> digest() {
  const auto parse = [](const Entry& entry) {
    std::string word = word_of(entry);
    if (word.size() == 16 && word.find_first_not_of("0123456789abcdef") == std::string::npos) return word;
    entry.refuse("is not a digest", "Take it out: the run fills it in.");
  };
  return {"16 hexadecimal digits", parse, [](const std::string& text) { return text; }};
}

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a chain of member names
#define FIELD(member) \
  [](auto& settings) -> auto& { return settings.member; }
// NOLINTEND(bugprone-macro-parentheses)

std::vector<Key> make_keys() {
  using enum Resume;
  const auto betas = [](auto& settings) { return std::tie(settings.optimizer.beta1, settings.optimizer.beta2); };
  const auto loss = [](auto& settings) { return std::tie(settings.train.loss.kind, settings.train.loss.sum); };
  const auto augment = [](auto& settings) { return std::tie(settings.data.augment, settings.data.distortions); };
  const ValueParser<std::string> metric = one_of({"loss", "accuracy", "iou", "dice", "mae", "rmse", "auroc", "auprc"});
  std::vector<Key> keys{
      row("data.train", "", same_data, FIELD(data.train), glob_patterns(),
          "Training shards, as HDF5 or netCDF files. Each glob's files are taken in natural order, 2 before 10."),
      row("data.validation", "none", may_change, FIELD(data.validation), possibly_empty("none", glob_patterns()),
          "Validation shards, evaluated after each epoch."),
      row("data.train_targets", "same", same_data, FIELD(data.train_targets), possibly_empty("same", glob_patterns()),
          "Files that hold the training targets, paired in order with those of `train`."),
      row("data.validation_targets", "same", may_change, FIELD(data.validation_targets),
          possibly_empty("same", glob_patterns()), "Likewise for `validation`."),
      row("data.validation_fraction", "none", fixed, FIELD(data.validation_fraction),
          optional("none", real(inside_one)),
          "Instead of `validation`: hold out this fraction of `train`, the same rows for any seed."),
      row("data.validation_split", "auto", auto_keeps, FIELD(data.validation_split),
          optional("auto",
                   choice<ValidationSplit>({{"spread", ValidationSplit::spread}, {"tail", ValidationSplit::tail}})),
          "Which rows are held out: `spread` evenly over the data, or its `tail`. `auto` is `tail` where the sample "
          "axis is time, and else `spread`."),
      row("data.input", "x", fixed, FIELD(data.input), selections(),
          "Dataset that holds the inputs, or selections that are stacked as channels, as in `z[level=500], t2m`."),
      row("data.target", "y", fixed, FIELD(data.target), selections(), "Likewise the labels or target values."),
      row("data.weight", "none", fixed, FIELD(data.weight), optional("none", selections()),
          "Selections whose product weighs each sample, position or channel in the loss and the metrics, or `cos(lat)` "
          "of a coordinate in degrees."),
      row("data.validation_input", "same", fixed_in_sweep, FIELD(data.validation_input), optional("same", selections()),
          "Dataset that holds the validation inputs, where it is not `input`."),
      row("data.validation_target", "same", fixed_in_sweep, FIELD(data.validation_target),
          optional("same", selections()), "Dataset that holds the validation targets, where it is not `target`."),
      row("data.input_axes", "auto", fixed, FIELD(data.input_axes), optional("auto", axis_letters()),
          "Axes of the input in stored order, after any indexing. `auto` goes by the dataset's attributes and "
          "dimensions, else by its shape."),
      row("data.target_axes", "auto", fixed, FIELD(data.target_axes), optional("auto", axis_letters()),
          "Axes of the target in stored order."),
      row("data.weight_axes", "auto", fixed, FIELD(data.weight_axes), optional("auto", axis_letters()),
          "Axes of the weights in stored order."),
      row("data.lead", "0", fixed, FIELD(data.forecast.lead), integer(0, most_samples),
          "Time steps from the last input to the target."),
      row("data.history", "1", fixed, FIELD(data.forecast.history), integer(1, most_history),
          "Time steps in an input, `lead` apart or else adjacent."),
      row("data.channels", "all", fixed, FIELD(data.channels), possibly_empty("all", integers(0, most_channels)),
          "Input channels to keep, counted from 0."),
      row("data.fill", "none", fixed, FIELD(data.fill), fills(),
          "Takes the place of missing inputs, in stored units: one value, or one for each kept channel. `mean` is the "
          "value that the model sees as 0. With `none` they are refused."),
      row("data.missing", "none", fixed, FIELD(data.missing), possibly_empty("none", missing_marks()),
          "Stored numbers that mark a missing value, besides those that the files declare. A missing target counts in "
          "no loss and no metric. Under a loss on classes or `bce` they mark only targets."),
      row("data.conventions", "auto", auto_keeps, FIELD(data.conventions),
          choice<Conventions>({{"auto", Conventions::all}, {"basic", Conventions::basic}}),
          "`auto` follows netCDF and MATLAB on missing values and the order of axes. Under `basic` only `_FillValue`, "
          "`missing_value` and netCDF's fill for floats mark a value, and axes go by their attribute or the shape."),
      row("data.classes", "auto", auto_keeps, FIELD(data.classes),
          optional("auto", possibly_empty("labels", integers(-most_label, most_label))),
          "The stored labels that are classes 0, 1 and so on, as in `0, 17, 53`. With `labels` each label is its "
          "class, and so with `auto`, except that masks of only 0 and 255 have two classes."),
      row("data.scale", "1", fixed, FIELD(data.transform.scale), real(any_number),
          "Factor on the stored inputs. The model sees (transform(x * scale) - mean) / std."),
      row("data.transform", "none", fixed, FIELD(data.transform.function), input_functions(),
          "Function applied to the scaled inputs."),
      row("data.normalize", "none", fixed, FIELD(data.normalize), normalizations(),
          "`channels` measures `mean`, `std`, `target_mean` and `target_std` on the training samples, unless they are "
          "given. `samples` standardises each channel of each input by its own mean and deviation."),
      row("data.mean", "0", fixed, FIELD(data.transform.mean), reals(any_number),
          "Subtracted from the inputs: one value, or one for each kept channel."),
      row("data.std", "1", fixed, FIELD(data.transform.std), reals(not_zero),
          "Divides the inputs last: one value, or one for each kept channel."),
      row("data.target_mean", "0", fixed, FIELD(data.target_mean), reals(any_number),
          "Subtracted from targets that are values: one number, or one for each channel."),
      row("data.target_std", "1", fixed, FIELD(data.target_std), reals(not_zero),
          "Then divides them: one number, or one for each channel."),
      row("data.patch", "none", fixed, FIELD(data.patch.sizes), possibly_empty("none", patch_sizes()),
          "Train on patches of this size, and cover whole samples with tiles of it to validate and predict. Samples "
          "may "
          "then differ in size."),
      row("data.patches", "auto", fixed, FIELD(data.patch.per_sample), optional("auto", integer(1, most_samples)),
          "Patches from each sample in an epoch. `auto` is as many as cover it."),
      row("data.foreground", "0", fixed, FIELD(data.patch.foreground), real(up_to_one),
          "Share of the patches that are centred on a class other than 0, drawn evenly from those that the sample "
          "has."),
      row("data.overlap", "0.25", fixed, FIELD(data.patch.overlap), real(below_one),
          "Fraction of a tile that it shares with the next, along each axis."),
      row("data.augment", "none", fixed, augment, augmentations(),
          "Random transforms of each training sample. `flip` reverses W half of the time, or each axis named, as in "
          "`flip=HW`; `rot90` turns it in the plane of H and W; `shift=4` moves it up to 4 positions along each axis. "
          "`rotate=10` turns it by up to 10 degrees in that plane, and `zoom=0.1` scales it by 0.9 to 1.1. "
          "Per-position "
          "targets move with it. `gain=0.1` multiplies its normalised values by 0.9 to 1.1, and `noise=0.05` adds "
          "Gaussian noise to them."),
      row("data.shuffle", "auto", fixed, FIELD(data.shuffle),
          choice<Shuffle>({{"auto", Shuffle::automatic},
                           {"full", Shuffle::full},
                           {"blocks", Shuffle::blocks},
                           {"none", Shuffle::none}}),
          "Order of the samples. `full` shuffles across all shards each epoch; `blocks` shuffles runs of rows that "
          "share chunks, and mixes them within a window; `none` keeps the stored order. `auto` is `blocks` for such "
          "data if it is over 512 MiB, and else `full`."),
      row("data.window", "auto", fixed, FIELD(data.window), optional("auto", byte_count()),
          "Decoded data that `blocks` mixes, over the whole job. `auto` is four blocks for each sample of a batch, "
          "but from 256 MiB to 2 GiB."),
      row("data.stage_dir", "none", may_change, FIELD(data.stage_dir), optional("none", file_path()),
          "A folder on each node's own storage, to which the shards are copied before training."),

      row("model.name", "custom", fixed, FIELD(model.name),
          one_of({"mlp", "convnet", "resnet18", "resnet34", "resnet50", "resnet101", "resnet152", "vit", "unet",
                  "cosmoflow", "custom"}),
          "A built-in model, or `custom` for the one in [layers] or in `file`."),
      row("model.file", "none", may_change, FIELD(model.file), optional("none", file_path()),
          "A `.pt2` archive of `torch.export`. Its weights are the start, unless `init` names others."),
      row("model.graph", "auto", auto_keeps, FIELD(model.graph), optional("auto", digest()),
          "The digest that the graph in `file` must have. A run records it, so that it never goes on with another."),
      row("model.outputs", "auto", auto_keeps, FIELD(model.outputs), optional("auto", integer(1, most_channels)),
          "Outputs of a built-in model. `auto` is the largest label that is not ignored + 1, or the target's "
          "channels."),
      row("model.width", "auto", auto_keeps, FIELD(model.options.width), optional("auto", integer(1, most_width)),
          "Channels of the first stage. `auto` follows the weights being loaded, or else is 64 for a ResNet, 192 "
          "for `vit`, and 32 for `unet` and `cosmoflow`."),
      row("model.depth", "auto", auto_keeps, FIELD(model.options.depth), optional("auto", integer(0, most_depth)),
          "Blocks of `vit`, poolings of `unet`, or convolution stages of `cosmoflow`. `auto` follows the weights being "
          "loaded, or else is 12 for `vit`, 4 for `unet` and 5 for `cosmoflow`, or fewer if the input is too small."),
      row("model.norm", "auto", auto_keeps, FIELD(model.options.norm),
          optional("auto", choice<NormKind>({{"batch", NormKind::batch},
                                             {"group", NormKind::group},
                                             {"instance", NormKind::instance},
                                             {"none", NormKind::none}})),
          "Normalisation after each convolution of `unet`. `auto` is `batch`."),
      row("model.stem", "auto", auto_keeps, FIELD(model.options.stem),
          optional("auto", choice<Stem>({{"7x7", Stem::large}, {"3x3", Stem::small}})),
          "First convolution of a ResNet. `7x7` and its pool quarter the image, and `3x3` keeps its size. `auto` "
          "follows the weights being loaded, or else is `3x3` for inputs no larger than 64."),
      row("model.heads", "auto", auto_keeps, FIELD(model.options.heads), optional("auto", integer(1, most_width)),
          "Attention heads of `vit`. `auto` gives each 64 channels, as timm does, or is 1 if 64 does not divide "
          "`width`. Weights from elsewhere need it set if that is so, or if they are wider than 1,024."),
      row("model.patch", "auto", auto_keeps, FIELD(model.options.patch), optional("auto", integer(1, most_width)),
          "Side of the patches that are `vit`'s tokens. `auto` follows the weights being loaded, or else is about an "
          "eighth of the longest axis, and at most 16."),
      row("model.per_position", "auto", auto_keeps, FIELD(model.options.per_position), optional("auto", boolean()),
          "Whether `vit` has an output for each position. `auto` follows the targets."),
      row("model.residual", "false", fixed, FIELD(data.forecast.is_residual), boolean(),
          "The model gives the change from the last input step, in units of `target_std`."),
      row("model.init", "none", same_file_name, FIELD(model.init), optional("none", file_path()),
          "Starting weights, as a safetensors file with PyTorch's names and shapes."),
      row("model.init_skip", "none", fixed, FIELD(model.init_skip), possibly_empty("none", layer_patterns()),
          "Tensors of `init` or `file` to leave out, so that they start fresh. A name such as `fc` also stands for all "
          "that "
          "begin with it and a dot."),
      row("model.freeze", "none", fixed, FIELD(model.freeze), possibly_empty("none", layer_patterns()),
          "Layers that do not train, named likewise. A frozen batch norm uses and keeps its running statistics."),

      row("train.epochs", "1", fixed_in_sweep, FIELD(train.epochs), integer(1, most_epochs),
          "Passes over the training data."),
      row("train.batch", "128", fixed, FIELD(train.batch), integer(1, most_samples),
          "Batch size: the samples in one step, over all ranks together."),
      row("train.drop_last", "false", fixed, FIELD(train.drop_last), boolean(),
          "Leave out an epoch's last, shorter batch."),
      row("train.micro_batch", "auto", may_be_auto, FIELD(train.micro_batch),
          optional("auto", integer(1, most_samples)),
          "Samples that batch norm normalises together. Ranks that would be idle share a micro-batch. `auto` is "
          "ceil(batch / ceil(batch / 16)) with batch norm, and else ceil(batch / ranks) or as many as fit."),
      row("train.max_steps", "none", fixed_in_sweep, FIELD(train.max_steps), optional("none", integer(1, most_steps)),
          "Stop after this step. The schedule is not changed by it."),
      row("train.patience", "none", fixed_in_sweep, FIELD(train.patience), optional("none", integer(1, most_epochs)),
          "Stop early, after this many validations in a row without a new best."),
      row("train.best_metric", "loss", fixed, FIELD(train.best_metric), metric,
          "The validation metric that decides `best.safetensors` and `patience`. The loss must report it."),
      row("train.loss", "cross_entropy", fixed, loss, loss_sum(),
          "Loss function, each term averaged over the whole batch. `cross_entropy` and `dice` take class labels, and "
          "`cross_entropy` also probabilities; `bce` takes targets from 0 to 1, and works on logits; the others take "
          "any values. A sum's terms must take the same."),
      row("train.class_weights", "none", fixed, FIELD(train.loss.class_weights),
          possibly_empty("none", reals(from_zero)), "Weight of each class in `cross_entropy`."),
      row("train.pos_weight", "none", fixed, FIELD(train.loss.pos_weight), possibly_empty("none", reals(from_zero)),
          "Factor on the positive targets in `bce`: one number, or one for each output."),
      row("train.rollout", "1", fixed, FIELD(data.forecast.rollout), integer(1, most_rollout),
          "Times that the model is applied to each sample, feeding on its own forecast. The loss is the mean over "
          "them."),
      row("train.ignore_index", "none", fixed, FIELD(train.loss.ignore_index), optional("none", any_integer()),
          "A label, such as 255 or -100, that counts neither in the loss nor in the metrics."),
      row("train.label_smoothing", "0", fixed, FIELD(train.loss.label_smoothing), real(up_to_one),
          "Fraction of each label that `cross_entropy` spreads over all classes."),
      row("train.precision", "auto", auto_keeps, FIELD(train.precision), optional("auto", precisions()),
          "Arithmetic. `fp32` is strict, and `bf16` keeps fp32 master weights. So does `fp16`, for GPUs without bf16, "
          "which also scales the loss. `auto` is bf16 where the hardware has it, and else fp32."),
      row("train.seed", "0", fixed, FIELD(train.seed), unsigned_integer(),
          "Fixes the initial weights, the sample order, dropout and augmentation."),
      row("train.deterministic", "true", fixed, FIELD(train.deterministic), boolean(),
          "Choose nothing by timing, so that the same hardware, libraries and ranks give the same bits."),
      row("train.recompute", "auto", may_change, FIELD(train.recompute), optional("auto", boolean()),
          "Make activations again in the backward pass, for less memory. Passes of the same size give the same bits. "
          "`auto` does so only where a micro-batch would not fit."),
      row("train.exchange", "fp32", may_change, FIELD(train.bf16_exchange),
          choice<bool>({{"fp32", false}, {"bf16", true}}),
          "Type of the gradients' all-reduce between GPUs. `bf16` halves the traffic, and rounds them to about 3 "
          "digits, or fewer on many ranks. The loss and running statistics are not rounded. One GPU and CPUs do not "
          "use it."),

      row("optimizer.name", "sgd", fixed, FIELD(optimizer.kind),
          choice<OptimizerKind>({{"sgd", OptimizerKind::sgd},
                                 {"adam", OptimizerKind::adam},
                                 {"adamw", OptimizerKind::adamw},
                                 {"lamb", OptimizerKind::lamb}}),
          "Update rule, as in PyTorch. `lamb` scales the step of `adamw` to the norm of each tensor."),
      row("optimizer.lr", "0.01", fixed, FIELD(schedule.lr), real(from_zero),
          "Learning rate, which the schedule scales."),
      row("optimizer.momentum", "0", fixed, FIELD(optimizer.momentum), real(from_zero), "Momentum of `sgd`."),
      row("optimizer.nesterov", "false", fixed, FIELD(optimizer.nesterov), boolean(),
          "Use Nesterov's momentum in `sgd`."),
      row("optimizer.betas", "0.9, 0.999", fixed, betas, two_reals(below_one),
          "Decay rates of the moments in `adam`, `adamw` and `lamb`."),
      row("optimizer.eps", "1e-8", fixed, FIELD(optimizer.eps), real(from_zero),
          "Added to the divisor in `adam`, `adamw` and `lamb`."),
      row("optimizer.weight_decay", "0", fixed, FIELD(optimizer.weight_decay), real(from_zero),
          "L2 penalty; in `adamw` and `lamb`, decoupled from the gradient."),
      row("optimizer.no_decay", "none", fixed, FIELD(model.no_decay), possibly_empty("none", layer_patterns()),
          "Layers or tensors without weight decay, named as in `model.freeze`. `vectors` is all tensors of fewer than "
          "two axes."),
      row("optimizer.ema", "none", fixed, FIELD(optimizer.ema), optional("none", real(below_one)),
          "Decay of a moving average of the weights, as in PyTorch's `AveragedModel`. Validation and the saved models "
          "use the average."),
      row("optimizer.clip_norm", "none", fixed, FIELD(optimizer.clip_norm), optional("none", real(above_zero)),
          "Largest norm of the whole batch's gradient."),
      row("optimizer.schedule", "constant", fixed, FIELD(schedule.kind),
          choice<ScheduleKind>({{"constant", ScheduleKind::constant},
                                {"cosine", ScheduleKind::cosine},
                                {"linear", ScheduleKind::linear},
                                {"step", ScheduleKind::step}}),
          "How the rate changes after the warm-up. `cosine` and `linear` fall to 0 at the end of the last epoch."),
      row("optimizer.warmup_steps", "0", fixed, FIELD(schedule.warmup_steps), integer(0, most_steps),
          "Steps over which the rate first climbs to `lr`."),
      row("optimizer.milestones", "none", fixed, FIELD(schedule.milestones),
          possibly_empty("none", integers(0, most_epochs)),
          "Epochs after which `step` multiplies the rate by `gamma`."),
      row("optimizer.gamma", "0.1", fixed, FIELD(schedule.gamma), real(from_zero),
          "Factor on the rate at each milestone."),

      row("runtime.device", "auto", may_change, FIELD(runtime.device), optional("auto", devices()),
          "Back end, the same for all ranks. Under Slurm `auto` follows the job's GPU grant; elsewhere it is `cuda` "
          "if the host has an NVIDIA GPU that is not hidden on purpose."),
      row("runtime.gpus", "auto", may_change, FIELD(runtime.gpus), possibly_empty("auto", gpu_names()),
          "GPUs to use on each host, within those the job may use. `auto` is the scheduler's, or else idle ones."),
      row("runtime.threads", "auto", may_change, FIELD(runtime.threads), optional("auto", integer(1, most_threads)),
          "Threads of each rank. `auto` is the rank's share of its CPUs."),
      row("runtime.timeout", "5m", may_change, FIELD(runtime.timeout), time_span(), "Longest wait for another rank."),
      row("runtime.time_limit", "auto", may_change, FIELD(runtime.time_limit), optional("auto", time_span()),
          "Save a checkpoint and exit 75 before the process has run this long. `auto` is until `HPCTRAIN_DEADLINE`, "
          "in Unix seconds, if that is set."),
      row("runtime.cuda_graph", "true", may_change, FIELD(runtime.cuda_graph), boolean(),
          "On GPUs, capture the training step once and replay it as a CUDA graph, which saves launches."),

      row("output.dir", "runs/STEM", may_change, FIELD(output.dir), file_path(),
          "Folder for the run's files. The default lies beside the configuration, whose file name without its "
          "extension is STEM."),
      row("output.log_every", "50", may_change, FIELD(output.log_every), steps_or_time(),
          "How often a step is logged."),
      row("output.checkpoint_every", "10m", may_change, FIELD(output.checkpoint_every), steps_or_time(),
          "How often a checkpoint is saved. One is also saved whenever the run stops or finishes."),
      row("output.keep", "2", may_change, FIELD(output.keep), integer(1, most_steps),
          "Checkpoints to keep. With 1 there is none to fall back on if it is damaged."),

      row("sweep.ranks_per_trial", "1", may_change, FIELD(search.ranks_per_trial), integer(1, most_ranks),
          "Ranks that train one trial together."),
      row("sweep.trials", "all", may_grow, FIELD(search.trials), optional("all", integer(1, most_trials)),
          "Trials to run. `all` is the whole grid, and a smaller number is a random choice from it. A distribution "
          "needs a number here."),
      row("sweep.metric", "loss", fixed, FIELD(search.metric), metric,
          "The validation metric that ranks the trials. Each trial's loss must report it."),
      row("sweep.halving", "none", fixed, FIELD(search.halving), optional("none", integer(2, most_epochs)),
          "Successive halving: with 3, only the best third of the trials go on from each rung. The rungs are at "
          "ceil(epochs / 3^k) epochs."),
      row("sweep.min_epochs", "1", fixed, FIELD(search.min_epochs), integer(1, most_epochs),
          "Rungs of `halving` below this many epochs are left out."),
  };
  // The readers of the data have no other word of the loss.
  Key& of_loss = *std::ranges::find(keys, "train.loss", &Key::full_name);
  of_loss.parse = [parse = of_loss.parse](const Entry& entry, Settings& settings) {
    parse(entry, settings);
    settings.data.has_logits = settings.train.loss.takes_logits();
  };
  return keys;
}

#undef FIELD

}  // namespace

const std::vector<Key>& all_keys() {
  static const std::vector<Key> keys = make_keys();
  return keys;
}

const Key* find_key(std::string_view full_name) {
  const std::optional<std::string> section = section_of(full_name);
  const std::vector<Key>& keys = section ? section_keys(*section) : all_keys();
  const auto key = std::ranges::find(keys, full_name, &Key::full_name);
  return key == keys.end() ? nullptr : &*key;
}

std::vector<std::string> section_names() {
  std::vector<std::string> names;
  for (const Key& key : all_keys()) {
    if (names.empty() || names.back() != key.section) names.push_back(key.section);
  }
  names.emplace_back(layers_section);
  return names;
}

std::string to_string(Precision precision) { return precisions().print(precision); }
std::string to_string(DeviceKind device) { return devices().print(device); }

}  // namespace hpctrain::config
