#include "io/tools/data_section.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/log.hpp"
#include "core/lone_rank.hpp"
#include "core/text.hpp"
#include "io/config/config.hpp"
#include "io/config/spelling.hpp"
#include "io/data/dataset.hpp"
#include "io/tools/named_files.hpp"
#include "io/tools/task_guess.hpp"

namespace hpctrain {
namespace {

std::string key_line(std::string_view key, const std::string& value) { return fmt::format("{} = {}\n", key, value); }

std::string comment_line(std::string text) {
  std::replace_if(
      text.begin(), text.end(), [](unsigned char letter) { return letter < ' '; }, '?');
  return "# " + text + "\n";
}

std::string files_line(std::string_view key, const std::vector<std::string>& files) {
  if (files.empty()) return "";
  std::vector<std::string> patterns = patterns_for(files);
  for (std::string& pattern : patterns) pattern = config::spelled_as_item(pattern);
  return key_line(key, join(patterns, ", "));
}

std::string place_lines(const Choice& choice) {
  const SplitChoice& training = choice.training;
  std::string text = files_line("train", training.files) + files_line("train_targets", training.target_files) +
                     key_line("input", config::spelled(training.input));
  if (choice.target == nullptr) {
    return text + comment_line(
                      "No dataset here has a target for each sample. Training needs `target`, and "
                      "`train_targets` if it is in other files.");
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
  if (choice.input->facts.from_matlab) text += comment_line("MATLAB stores its axes in reverse order.");
  if (choice.readings.size() > 1) {
    text += comment_line(fmt::format("The axes of {} are ambiguous. Check which reading is right:", shape_text(shape)));
    for (const Reading& reading : choice.readings) {
      text += comment_line(fmt::format("  {}: {}", reading.axes, explain_reading(reading.axes, shape)));
    }
  }
  return text + key_line("input_axes", choice.readings.front().axes);
}

/// With each mean exact to a small part of its deviation.
std::string normalising_lines(const std::string& prefix, const std::vector<Moments>& channels) {
  std::vector<std::string> means;
  std::vector<std::string> deviations;
  for (const Moments& channel : channels) {
    const double deviation = channel.least() < channel.greatest() ? channel.deviation() : 1;
    if (channel.count() == 0 || !std::isnormal(static_cast<float>(deviation))) return "";
    const double extra_digits = std::log10(std::max(1.0, std::abs(channel.mean()) / deviation));
    means.push_back(fmt::format("{:.{}g}", channel.mean(), std::min(17, 5 + static_cast<int>(extra_digits))));
    deviations.push_back(fmt::format("{:.5g}", deviation));
  }
  return key_line(prefix + "mean", join(means, ", ")) + key_line(prefix + "std", join(deviations, ", "));
}

std::string input_value_lines(const Choice& choice) {
  const Statistics& statistics = *choice.input->statistics;
  if (choice.needs_fill()) {
    return comment_line("Some inputs are marked as missing. This is the mean of the others.") +
           key_line("fill", fmt::format("{:.9g}", statistics.all.mean())) + normalising_lines("", statistics.channels);
  }
  std::vector<Moments> kept;
  std::vector<std::string> numbers;
  for (size_t channel = 0; channel < statistics.channels.size(); ++channel) {
    if (statistics.channels[channel].not_finite() > 0) continue;
    kept.push_back(statistics.channels[channel]);
    numbers.push_back(std::to_string(channel));
  }
  if (kept.size() == statistics.channels.size() || kept.empty()) return normalising_lines("", statistics.channels);
  return comment_line("The other channels hold NaN or infinity.") + key_line("channels", join(numbers, ", ")) +
         normalising_lines("", kept);
}

std::string label_lines(const Statistics& statistics, std::optional<int64_t> ignored) {
  const int64_t first = statistics.classes.lower_bound(0)->first;
  std::string text;
  if (first > 0) {
    text = comment_line(fmt::format(
        "Labels count from 0, and these start at {}, so the model will have classes that never occur.", first));
  }
  if (!ignored) return text;
  return text + "\n[train]\n" +
         comment_line(statistics.classes.contains(*ignored)
                          ? fmt::format("{} seems to mark where there is no label.", *ignored)
                          : "With this, labels that are marked as missing are left out.") +
         key_line("ignore_index", std::to_string(*ignored));
}

std::string loss_lines(const std::string& loss, const std::string& reason) {
  return "\n[train]\n" + comment_line(reason) + key_line("loss", loss);
}

std::string target_lines(const Statistics& statistics, const TaskGuess& guess) {
  switch (guess.meaning) {
    case TargetMeaning::classes: return label_lines(statistics, guess.ignore_index);
    case TargetMeaning::flags: return loss_lines("bce", "Each target is a yes or a no, and several may hold at once.");
    case TargetMeaning::one_hot:
      return loss_lines("bce", "The targets seem to be one-hot. For cross_entropy, store the class numbers instead.");
    case TargetMeaning::mask_as_image:
      return key_line("target_std", "255") +
             loss_lines("mse", "The masks hold 0 and 255. For cross_entropy, dice or bce, store them as 0 and 1.");
    case TargetMeaning::values: break;
  }
  return normalising_lines("target_", {statistics.all}) +
         loss_lines("mse", "The targets are values to predict, not class numbers.");
}

/// The model is a comment, so that the user's own may follow.
std::string task_lines(const Choice& choice) {
  const TaskGuess guess = guess_task(choice);
  return target_lines(*choice.target->statistics, guess) + "\n" + comment_line("A built-in model that fits:") +
         comment_line("[model]") + comment_line("name = " + guess.model);
}

}  // namespace

std::string data_section(const Choice& choice) {
  return "[data]\n" + place_lines(choice) + axes_lines(choice) + input_value_lines(choice) +
         (choice.target ? task_lines(choice) : "");
}

std::string try_section(const std::string& section) {
  // Training gives its own warnings, in the light of the whole configuration.
  const log::WarningsOff quiet;
  const Settings settings = settings_from_ini(section);
  LoneRank rank;
  const auto describe = [&](Split split) {
    return Dataset(settings.data, split, TargetRules(settings.train.loss), rank).describe() + "\n";
  };
  const std::string training = "training data: " + describe(Split::train);
  return settings.data.validation.empty() ? training : training + "validation data: " + describe(Split::validation);
}

}  // namespace hpctrain
