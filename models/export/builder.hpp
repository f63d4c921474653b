#pragma once

#include <memory>
#include <set>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "models/ir/type.hpp"

namespace onnx {
class ModelProto;
}

namespace hpctrain::models::to_onnx {

/// ONNX knows a value by its name.
using Name = std::string;
using Ints = std::vector<int64_t>;

struct Attribute {
  const char* name;
  std::variant<int64_t, float, const char*, Ints> value;
};

/// Builds a model of opset 17. Its values are float32 unless they are cast, and its batch has any size.
class Builder {
 public:
  enum class Real { float32, float64 };

  explicit Builder(const std::string& producer_version);
  ~Builder();

  /// Inputs and outputs are declared before all else, so that they get the names that they ask for.
  Name add_input(const std::string& name, const Axes& axes);
  Name add_output(const std::string& name, const Axes& axes);
  void set_output(const Name& output, const Name& value);

  /// Adds a node with one output.
  Name operator()(const char* op_type, const std::vector<Name>& inputs, const std::vector<Attribute>& attributes = {});

  /// These add initializers.
  Name floats(std::span<const float> values, const Axes& axes, const std::string& name = "");
  Name number(double value);
  Name integers(const Ints& values, const Axes& axes);
  Name integers(const Ints& values) { return integers(values, {{std::ssize(values)}}); }

  Name cast(const Name& x, Real to);
  Name reshape(const Name& x, const Axes& axes);
  Name transpose(const Name& x, const std::vector<int>& order);
  Name slice(const Name& x, int axis, int64_t first, int64_t count);
  /// Repeats `x` along its axes of length 1.
  Name expand(const Name& x, const Axes& axes);
  /// Keeps the axes, with the length 1.
  Name sum(const Name& x, const Ints& axes);
  /// Adds no node for a factor of 1.
  Name scale(const Name& x, double factor);
  Name log1p(const Name& x);

  /// Throws ExitCode::unavailable if the model is too large for protobuf.
  std::string serialize() const;

  std::string scope;  ///< starts the names of what is added from now on

 private:
  Name unique(const std::string& wanted);
  Name numbered(const char* kind);

  std::unique_ptr<onnx::ModelProto> model_;
  std::set<Name> names_;
  Name samples_;  ///< a vector with the size of the batch, once that is needed
};

}  // namespace hpctrain::models::to_onnx
