#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.hpp"
#include "io/data/conventions/axis_order.hpp"
#include "io/data/index/stored_array.hpp"

// Axes are letters from NCDHW in stored order, each at most once.

namespace hpctrain::data {

/// Returns the axes that the setting `key` gives, or else the array's attribute, in upper case; nothing if neither
/// does. Throws if they are not valid letters. Their number is not checked.
std::optional<std::string> stated_axes(const StoredArray& array, const std::optional<std::string>& setting,
                                       std::string_view key);

/// Builds the error for axes that do not suit the array: bad_config if the setting gave them, and else bad_data.
Error axes_fault(const StoredArray& array, const std::optional<std::string>& setting, std::string_view key,
                 const std::string& problem);

/// The axes that a shape alone implies, if it leaves no doubt.
std::optional<std::string> guess_axes(const std::vector<int64_t>& shape);

/// Guesses the sample axis of `targets` that state no axes: the first, or the last if the inputs have N last, skipping
/// axes of length 1. Together they must hold `samples`. The first target must not be a scalar.
int guess_target_sample_axis(std::span<const StoredArray> targets, int64_t samples, bool inputs_have_n_last);

/// Returns the first input's axes: stated, or else as its format or the training files have them, or else guessed.
/// Throws, with the possible readings, if they are in doubt.
std::string input_axes(std::span<const InputAndTarget> files, const std::optional<std::string>& setting,
                       const config::DataAxes& trained);

std::optional<int> find_axis(std::string_view axes, char letter);

/// The last `rank` letters of "DHW".
std::string spatial_letters(size_t rank);

/// The axes of one sample: without N, and the spatial ones renamed to `spatial_letters`, keeping their D,H,W order.
std::string sample_axes(std::string_view axes);

}  // namespace hpctrain::data
