#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "core/named_tensor.hpp"
#include "models/frontends/layers/layers.hpp"

// The front end for archives of `torch.export`. A file that is none, or is damaged, is ExitCode::bad_data. A model that
// cannot be run, or does not fit the data, is ExitCode::bad_config.

namespace hpctrain::models::pt2 {

/// It reads the graph, the buffers and the constants, but no parameters.
Graph import_graph(const std::filesystem::path& file, const Shape& input, const NamedPorts& ports = {});

/// The values of the graph's tensors, under each of their names.
std::vector<NamedTensor> read_tensors(const std::filesystem::path& file);

/// As in Graph::fixed_buffers.
std::vector<RawTensor> read_fixed_buffers(const std::filesystem::path& file);

/// Throws if the graph was exported in evaluation mode.
void require_training_mode(const Graph& graph, const std::filesystem::path& file);

}  // namespace hpctrain::models::pt2
