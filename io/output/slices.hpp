#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

// slices.json: a few planes of the validation data with the model's latest output, and its errors by variable, for the
// report to draw.

namespace hpctrain::output {

/// Each picture is row by row, and of the first channel. NaN stands for no value.
struct Slice {
  std::string file;
  int64_t row = 0;
  int64_t depth = -1;  ///< its index along D, if the sample has that axis
  int64_t width = 0;
  std::vector<float> input, truth, prediction;

  template <typename Self, typename Message>
  static void members(Self& self, Message& message) {
    message(self.file, self.row, self.depth, self.width, self.input, self.truth, self.prediction);
  }
};

/// In stored units. NaN stands for none.
struct ChannelError {
  std::string name, units;
  double rmse = 0, baseline = 0;
  bool is_persistence = false;  ///< whether the baseline is the last input, and not the mean
};

struct Slices {
  int64_t step = 0;
  bool of_classes = false;  ///< whether truth and prediction are class numbers, rather than values
  std::vector<Slice> slices;
  std::vector<ChannelError> errors;
  std::vector<double> rmse_by_step, baseline_by_step;
};

/// Writes the file whole or not at all. Throws ExitCode::cannot_write.
void write_slices(const std::filesystem::path& path, const Slices& slices);
/// Returns none if the file is missing, torn or foreign.
Slices read_slices(const std::filesystem::path& path);

}  // namespace hpctrain::output
