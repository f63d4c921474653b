#include "io/tools/inspect/data_section.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/log.hpp"
#include "core/single_rank.hpp"
#include "core/text.hpp"
#include "io/config/syntax/spelling.hpp"
#include "io/data/dataset.hpp"
#include "io/tools/inspect/ini_lines.hpp"
#include "io/tools/inspect/task_guess.hpp"

namespace hpctrain::tools {
namespace {

std::string place_lines(const Choice& choice) {
  const SplitChoice& training = choice.training;
  std::string text =
      choice.only_held_out
          ? comment_line("All of this data is named as held out. To train on other data, inspect that instead.")
          : "";
  if (!choice.left_out.empty())
    text += comment_line("Left out, as it may hold held-out samples: " + config::excerpt(join(choice.left_out, ", ")));
  text += files_line("train", training.files) + files_line("train_targets", training.target_files);
  if (choice.input_is_a_guess)
    text += comment_line("inspect cannot tell which dataset is the input. The lines below are for this one:");
  text += key_line("input", config::spelled(training.input));
  if (choice.target == nullptr && choice.misfit != nullptr) {
    text += comment_line(fmt::format("The lengths do not match: {} is {}, but {} is {}.", training.input,
                                     data::shape_text(choice.input->facts.shape), choice.misfit->path,
                                     data::shape_text(choice.misfit->facts.shape)));
  }
  if (choice.target == nullptr && !choice.other_targets.empty()) {
    return text + comment_line("inspect cannot tell which dataset is the target. Set `target`; these would fit:") +
           comment_line("  " + config::excerpt(join(choice.other_targets, ", ")));
  }
  if (choice.target == nullptr) {
    return text + comment_line(
                      "No dataset here has a target for each sample. Training needs `target`, and "
                      "`train_targets` if it is in other files, whose names follow those of the inputs.");
  }
  if (!choice.other_targets.empty()) text += comment_line("Or " + config::excerpt(join(choice.other_targets, ", ")));
  text += key_line("target", config::spelled(training.target));
  if (!choice.validation) return text;
  const SplitChoice& held = *choice.validation;
  text += files_line("validation", held.files) + files_line("validation_targets", held.target_files);
  if (held.input != training.input) text += key_line("validation_input", config::spelled(held.input));
  if (held.target != training.target) text += key_line("validation_target", config::spelled(held.target));
  return text;
}

std::string axes_lines(const Choice& choice) {
  const std::vector<int64_t>& shape = choice.input->arrays.front().shape;
  std::string text;
  if (choice.input->arrays.front().from_matlab) text += comment_line("MATLAB stores its axes in reverse order.");
  if (choice.readings.size() > 1) {
    text += comment_line(
        fmt::format("The axes of {} are ambiguous. Check which reading is right:", data::shape_text(shape)));
    for (const Reading& reading : choice.readings) {
      text += comment_line(fmt::format("  {}: {}", reading.axes, explain_reading(reading.axes, shape)));
    }
  }
  if (!choice.knows_axes()) {
    return text + comment_line(
                      "inspect cannot tell. Set `input_axes`; until the channels are known, these are of all values.");
  }
  const Reading& reading = choice.readings.front();
  // An explicit input_axes would apply to the transposed validation files too.
  if (choice.validation_is_transposed && reading.by_rule)
    return text + comment_line("The axes are " + reading.axes + ", and go by name.");
  text += key_line("input_axes", reading.axes);
  return reading.target_axes.empty() ? text : text + key_line("target_axes", reading.target_axes);
}

double usable_deviation(const Moments& channel) {
  return channel.least() < channel.greatest() ? channel.deviation() : 1;
}

std::string listed_means(const std::vector<Moments>& channels) {
  std::vector<std::string> means;
  means.reserve(channels.size());
  for (const Moments& channel : channels) means.push_back(mean_text(channel.mean(), usable_deviation(channel)));
  return join(means, ", ");
}

std::string normalising_lines(const std::string& prefix, const std::vector<Moments>& channels) {
  std::vector<std::string> deviations;
  for (const Moments& channel : channels) {
    if (channel.count() == 0 || !std::isnormal(static_cast<float>(usable_deviation(channel)))) return "";
    deviations.push_back(deviation_text(usable_deviation(channel)));
  }
  return key_line(prefix + "mean", listed_means(channels)) + key_line(prefix + "std", join(deviations, ", "));
}

std::string input_value_lines(const Choice& choice) {
  const std::vector<Moments>& channels = choice.input->statistics->channels;
  std::vector<Moments> kept;
  std::vector<std::string> numbers;
  for (size_t channel = 0; channel < channels.size(); ++channel) {
    if (!channels[channel].can_be_filled()) continue;
    kept.push_back(channels[channel]);
    numbers.push_back(std::to_string(channel));
  }
  if (kept.empty()) return normalising_lines("", channels);
  std::string text;
  if (kept.size() < channels.size()) {
    const bool wide = choice.input->arrays.front().has_wide_integers();
    text = comment_line(fmt::format("The other channels hold {}, or only missing values.",
                                    wide ? "integers beyond 2^53, which would be rounded" : "infinity")) +
           key_line("channels", join(numbers, ", "));
  }
  if (std::ranges::any_of(kept, [](const Moments& channel) { return channel.not_finite() > 0; })) {
    text += comment_line("Some inputs are missing. These are the means of the others.") +
            key_line("fill", listed_means(kept));
  }
  return text + normalising_lines("", kept);
}

std::string label_lines(const SetDataset& target, const TaskGuess& guess) {
  const Statistics& statistics = *target.statistics;
  const std::optional<int64_t> ignored = guess.ignore_index;
  const int64_t first = statistics.classes.lower_bound(0)->first;
  std::string text;
  if (!guess.classes.empty()) {
    text = comment_line("The labels that were seen, which become classes 0, 1 and so on.") +
           key_line("classes", fmt::format("{}", fmt::join(guess.classes, ", ")));
  } else if (first > 0) {
    text = comment_line(fmt::format(
        "Labels count from 0, and these start at {}, so the model will have classes that never occur.", first));
  }
  if (statistics.classes.size() > 2 && !names_classes(target.path))
    text +=
        comment_line("The targets are taken for classes. If they are amounts, set `loss = mse` in [train] instead.");
  if (!ignored) return text;
  return text + "\n[train]\n" +
         comment_line(
             statistics.classes.contains(*ignored)
                 ? fmt::format(
                       "{} seems to mark where there is no label. If it is a class, list all in `classes` instead.",
                       *ignored)
                 : "With this, labels that are marked as missing are left out.") +
         key_line("ignore_index", std::to_string(*ignored));
}

std::string loss_lines(const std::string& loss, const std::string& reason) {
  return "\n[train]\n" + comment_line(reason) + key_line("loss", loss);
}

std::string target_lines(const SetDataset& target, const TaskGuess& guess) {
  const Statistics& statistics = *target.statistics;
  switch (guess.meaning) {
    case TargetMeaning::classes: return label_lines(target, guess);
    case TargetMeaning::flags: return loss_lines("bce", "Each target is a yes or a no, and several may hold at once.");
    case TargetMeaning::one_hot: return loss_lines("cross_entropy", "The targets seem to be one-hot.");
    case TargetMeaning::whole_numbers:
      return comment_line(
                 "inspect cannot tell whether these whole numbers are classes or amounts. For classes, list them in") +
             comment_line("`classes`. For amounts, set `loss = mse` in [train], and here:") +
             comment_line("target_mean = " + listed_means(statistics.channels)) +
             comment_line(fmt::format("target_std = {:.5g}", statistics.all.deviation()));
    case TargetMeaning::mixed_masks:
      return comment_line(
                 "Some files have targets of 0 and 1, and others of 0 and 255, so inspect cannot tell what 255 is.") +
             comment_line(
                 "If it is the foreground, store all alike. If it marks no label, set `ignore_index = 255` in "
                 "[train].");
    case TargetMeaning::constant:
      return comment_line(fmt::format(
          "Every target that was seen is {:g}, so inspect cannot tell what there is to learn.", statistics.all.mean()));
    case TargetMeaning::values: break;
  }
  const std::string marks = statistics.all.not_finite() > 0 && statistics.all.can_be_filled()
                                ? comment_line("Some targets are missing, and count in no loss.") + "missing = nan\n"
                                : "";
  return marks + normalising_lines("target_", statistics.channels) +
         loss_lines(
             "mse",
             statistics.classes.empty()
                 ? "The targets are values to predict, not class numbers."
                 : "These whole numbers seem to be amounts. If they are classes, list them in `classes` instead.");
}

std::string patch_lines(const Choice& choice, const TaskGuess& guess) {
  if (choice.patch.empty()) return "";
  std::string text = comment_line("Training takes patches of this size, so samples may be of any.") +
                     key_line("patch", size_text(choice.patch));
  const Statistics& statistics = *choice.target->statistics;
  const auto background = statistics.classes.find(0);
  if (guess.meaning != TargetMeaning::classes || background == statistics.classes.end() ||
      10 * background->second < 9 * statistics.values())
    return text;
  return text +
         comment_line("Over 90% of the labels are 0, so this share of the patches is centred on another class.") +
         key_line("foreground", "0.33");
}

/// The model is a comment, so that the user's own may follow.
std::string task_lines(const Choice& choice) {
  const TaskGuess guess = guess_task(choice);
  return patch_lines(choice, guess) + target_lines(*choice.target, guess) + "\n" +
         comment_line("A built-in model that fits:") + comment_line("[model]") + comment_line("name = " + guess.model) +
         (choice.patch.empty() ? "" : comment_line("[train]") + comment_line("batch = 4"));
}

}  // namespace

std::string data_section(const Choice& choice) {
  return "[data]\n" + place_lines(choice) + axes_lines(choice) + input_value_lines(choice) +
         (choice.target && choice.knows_axes() ? task_lines(choice) : "");
}

std::string try_section(const std::string& section) {
  // Training gives its own warnings, in the light of the whole configuration.
  const log::WarningsOff quiet;
  const config::Settings settings = settings_of(section);
  SingleRank rank;
  const auto describe = [&](data::Split split) {
    return data::Dataset(settings.data, split, data::TargetRules(settings.train.loss), rank).describe() + "\n";
  };
  const std::string training = "training data: " + describe(data::Split::train);
  return settings.data.validation.empty() ? training
                                          : training + "validation data: " + describe(data::Split::validation);
}

}  // namespace hpctrain::tools
