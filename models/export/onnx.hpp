#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "models/ir/graph.hpp"

namespace hpctrain::models::to_onnx {

/// How an input in stored units becomes what the model reads. Each list has a value for each channel, or is empty.
struct InputScaling {
  InputTransform transform;
  bool by_samples = false;    ///< whether each sample's own mean and deviation replace those of `transform`
  std::vector<int64_t> kept;  ///< Channels with the same number are steps of one history, and share those two.
  std::vector<double> fill;   ///< in stored units
  bool fills_with_mean = false;
  std::vector<double> marks;  ///< any number of values that are missing, besides NaN

  bool fills() const { return fills_with_mean || !fill.empty(); }
};

struct OutputScaling {
  std::vector<double> mean, std;
};

/// All that lies between stored units and a model's graph.
struct Scaling {
  std::map<std::string, InputScaling> inputs;  ///< by their names in the graph
  std::vector<OutputScaling> outputs;
  /// Of a forecast: for each channel of the first output, the channel of the first input that it continues, or -1.
  std::vector<int64_t> last_input;
  bool is_residual = false;
};

/// The bytes of an ONNX file with a front end's graph in evaluation mode. `tensors` are in the graph's order.
/// Throws ExitCode::unavailable if one file cannot hold them.
std::string serialize(Graph graph, std::vector<NamedTensor> tensors, const Scaling& scaling,
                      const std::string& producer_version);

bool is_onnx_model(const std::filesystem::path& file);

}  // namespace hpctrain::models::to_onnx
