#pragma once

#include <cstdint>

// The small records that live on the device, so that a step needs no word from the host once it is launched.

namespace hpctrain::models {

/// How to find and normalise one kept channel of the input.
struct InputChannel {
  int64_t offset;
  double mean;
  double inverse_std;
};

/// How many ranks ask for each thing after a step. Signals and clocks act only through these, so all ranks act alike.
struct Votes {
  double stop = 0;
  double save = 0;
  double survey = 0;  ///< to compare notes on the ranks' health
};

/// Sums over a batch, or over the validation set. They are all doubles so that the ranks can add them up as an array.
struct StepStatistics {
  double loss = 0;  ///< the loss times `divisor`
  /// What the mean is over: the labels' weights for cross_entropy, samples times classes for dice, and else elements.
  double divisor = 0;
  double score = 0;   ///< right labels, right elements for bce, or else the absolute error
  double scored = 0;  ///< what `score` is over
  double failed = 0;  ///< ranks that could not do their share
  Votes votes;
};

/// What the host works out for one update.
struct UpdateRates {
  float lr = 0;
  float first_correction = 1;   ///< Adam's 1 - beta1^t
  float second_correction = 1;  ///< Adam's sqrt(1 - beta2^t)
  float averaging = 1;          ///< how far the weights' moving average moves towards them
};

/// What the device concludes from the summed gradient and step statistics.
struct ClipState {
  double gradient_norm = 0;  ///< of the mean gradient, before clipping
  float gradient_scale = 0;  ///< turns the summed gradient into the mean, clipped
  int32_t halted = 0;        ///< set for good by a non-finite value or a failed rank; no update is applied after that
  int32_t skipped = 0;       ///< whether this step's gradient overflowed fp16, so that it changes nothing
  float loss_scale = 1;      ///< that the next step will have
};

/// The dynamic loss scale of fp16, with the defaults of PyTorch's GradScaler. Checkpoints hold it among their floats.
struct LossScale {
  static constexpr float growth_interval = 2000;
  /// A gradient that overflows at the least scale has diverged. The largest keeps a zero gradient from making it
  /// infinite.
  static constexpr float least = 1, largest = 0x1p32F;

  float scale = 65536;    ///< of the mean loss, and always a power of two
  float clean_steps = 0;  ///< since it last changed
  float updates = 0;      ///< steps that were not skipped; it stops at 2^24, when Adam's corrections are long since 1
};

}  // namespace hpctrain::models
