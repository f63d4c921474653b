#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "models/frontends/pt2/archive.hpp"
#include "models/ir/type.hpp"

namespace hpctrain::models::pt2 {

/// What the export recorded of a value.
struct ValueInfo {
  ScalarType type = ScalarType::float32;
  std::optional<Axes> axes;  ///< none if they depend on the data, or on the batch in another way than as a multiple
  bool is_contiguous = true;
};

/// A list of one stands for a single value. An argument that is None is left out.
struct Argument {
  std::vector<std::string> tensors;  ///< their names, and an empty one for None
  std::vector<double> numbers;       ///< also flags and scalar types
  std::string text;
  bool is_symbolic = false;  ///< whether a number depends on the batch or on the data
};

struct AtenNode {
  std::string op;  ///< as in "conv2d", without its overload or the underscore of an op that works in place
  bool is_in_place = false;
  std::vector<std::pair<std::string, Argument>> arguments;
  std::vector<std::string> outputs;  ///< the tensors among them
  std::string module, module_class, python_line;

  const Argument* find(std::string_view name) const;
};

/// A parameter, a buffer or a constant.
struct StateInput {
  std::string value;  ///< its name in the graph
  StoredTensor stored;
  bool is_parameter = false;
  bool is_trained = false;
  bool is_saved = false;  ///< whether it is in the state_dict
};

struct Port {
  std::string name, value;
};

/// The JSON of an archive, with the nodes of any subgraphs in line.
struct ExportedProgram {
  /// Throws ExitCode::bad_data, or ExitCode::bad_config for a fixed batch.
  explicit ExportedProgram(const Archive& archive);

  std::vector<AtenNode> nodes;
  std::map<std::string, ValueInfo> values;
  std::map<std::string, std::string> outer_names;  ///< of the values that are passed into subgraphs
  std::vector<StateInput> state;
  std::vector<Port> inputs, outputs;  ///< at least one of each
};

}  // namespace hpctrain::models::pt2
