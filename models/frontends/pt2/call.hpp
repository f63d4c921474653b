#pragma once

#include <functional>
#include <map>
#include <string>

#include "models/frontends/pt2/exported_program.hpp"
#include "models/frontends/pt2/tensor.hpp"

namespace hpctrain::models::pt2 {

/// What a node can ask of the import.
class Environment {
 public:
  virtual ~Environment() = default;

  virtual Tensor read(const std::string& name) = 0;
  virtual const ValueInfo& info(const std::string& name) const = 0;
  /// Makes two buffers a batch norm's running mean and variance. They are frozen if there is no momentum.
  virtual Values running_statistics(const std::string& mean, const std::string& variance,
                                    std::optional<float> momentum) = 0;
};

/// Gives a tensor after a write through its view.
using WriteBack = std::function<Tensor(const Tensor& base, const Tensor& view)>;

/// One output of one node, and its arguments by the names that ATen has for them. The export leaves defaults out, so
/// each rule states those that it needs. Every fault is a TypeError.
struct Call {
  bool has(std::string_view name) const { return node.find(name) != nullptr; }
  /// The first argument, whatever it is called.
  Tensor self() const;
  /// A number is given as a scalar.
  Tensor tensor(std::string_view name) const;
  Tensors tensors(std::string_view name) const;
  std::optional<Tensor> optional_tensor(std::string_view name) const;
  const std::string& name_of(std::string_view name) const { return argument(name).tensors.at(0); }
  const ValueInfo& info_of(std::string_view name) const { return environment.info(name_of(name)); }

  const std::vector<double>& numbers(std::string_view name) const;
  double number(std::string_view name, std::optional<double> otherwise = {}) const;
  bool flag(std::string_view name, bool otherwise = false) const { return number(name, otherwise) != 0; }
  /// These are clamped to 2^31 either way, which the ends of slices exceed.
  int64_t integer(std::string_view name, std::optional<int64_t> otherwise = {}) const;
  std::vector<int64_t> integers(std::string_view name) const;
  std::string text(std::string_view name, const std::string& otherwise = "") const {
    return has(name) ? argument(name).text : otherwise;
  }

  /// These count from the front. No list of axes, or an empty one, means all.
  int axis(std::string_view name, int rank, std::optional<int64_t> otherwise = {}) const;
  std::vector<int> axes(std::string_view name, int rank) const;
  /// A number from `least` up for each of the last `rank` spatial axes. The others get `least`.
  Extent extent(std::string_view name, int rank, int64_t least, std::optional<Extent> otherwise = {}) const;

  /// What the export recorded of this output, which spares most rules working out its shape.
  const ValueInfo& result_info() const { return environment.info(node.outputs.at(output)); }
  const Axes& result() const { return result(output); }
  const Axes& result(size_t index) const;

  const Argument& argument(std::string_view name) const;

  Environment& environment;
  Scope& scope;
  const AtenNode& node;
  size_t output = 0;
  WriteBack write_back;  ///< A rule sets it if the output is a view of `self`.
};

int wrap_axis(int64_t axis, int rank);
TypeError unsupported(const std::string& form);

/// By ATen's name for the op.
using Rules = std::map<std::string, std::function<Tensor(Call&)>, std::less<>>;

}  // namespace hpctrain::models::pt2
