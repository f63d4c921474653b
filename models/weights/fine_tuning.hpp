#pragma once

#include <functional>
#include <string>
#include <vector>

#include "models/ir/graph.hpp"
#include "models/weights/tensors.hpp"

// A pattern is a name with the shell's wildcards. It also covers the names that go on with a dot, so `layer1` covers
// `layer1.0.conv1`. One that covers nothing is ExitCode::bad_config.

namespace hpctrain::models {

using Patterns = std::vector<std::string>;

bool is_covered(const std::string& name, const Patterns& patterns);

/// Marks the layers of `model.freeze`, which must leave something to train.
void freeze_layers(Graph& graph, const Patterns& patterns);

/// Marks the tensors that optimizer.no_decay names. Throws ExitCode::bad_config for a pattern that names none.
void exempt_from_decay(Graph& graph, Patterns patterns);

using FreshTensors = std::function<std::vector<NamedTensor>(const std::vector<TensorSpec>&)>;

/// The tensors of `model.init` in the order of `specs`, with fresh ones for those that `model.init_skip` covers.
/// Any other difference is ExitCode::bad_data.
std::vector<NamedTensor> pretrained_tensors(const std::vector<TensorSpec>& specs, std::vector<NamedTensor> given,
                                            const std::string& source, const Patterns& skipped,
                                            const FreshTensors& make_fresh);

}  // namespace hpctrain::models
