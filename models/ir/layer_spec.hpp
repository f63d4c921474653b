#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "models/ir/graph.hpp"

namespace hpctrain::models {

/// Amounts at the two ends of each spatial axis.
struct Borders {
  Extent before{0, 0, 0}, after{0, 0, 0};
};

/// What an op's `define` makes a layer from: its inputs, the graph to add to, and its attributes as they are written,
/// `KIND [NUMBER] [option=value ...]`. It remembers what was asked for, so the options that a kind reads are the
/// options that it accepts. Every fault is a TypeError.
class LayerSpec {
 public:
  static constexpr double largest_factor = 1e30;

  LayerSpec(std::string name, const std::string& definition, Graph& graph);

  const std::string& name() const { return name_; }
  const std::string& kind() const { return kind_; }
  Graph& graph() { return graph_; }

  /// These three require exactly one input, and the last that it has spatial axes.
  Value input() const;
  Shape input_shape() const { return sample_shape(graph_.type(input())); }
  Shape spatial_input_shape() const;
  /// For a layer whose size is given by its NUMBER, by `size=` or by a second input. It takes that input off and
  /// returns its extent, if there is one. Unless exactly one is given, it throws `ambiguous`.
  std::optional<Extent> take_extent_to_match(const TypeError& ambiguous);
  /// Two or more. `verb` is for the message, as in "add".
  const Values& several_inputs(const char* verb) const;

  /// Adds a parameter or a buffer, whose name follows the layer's and a dot, or if it is empty is the layer's. By
  /// default its axes are its shape.
  Value add_tensor(TensorSpec spec, Axes axes = {});
  /// The axes with which `count` numbers broadcast along the input's channels.
  Axes channel_axes(int64_t count) const;

  bool has_number() const { return number_.has_value(); }
  /// The NUMBER, which must be there and above 0. `meaning` is for the message, as in "output channels".
  int64_t count(const std::string& meaning);
  /// The NUMBER as a real one, from `least` to `most`.
  double real_number(const std::string& meaning, double least, double most);
  /// The NUMBER as sizes above 0, in the forms that `sizes` takes.
  Extent size_number(const std::string& meaning, int rank);
  /// The NUMBER in the forms that `borders` takes.
  Borders border_number(const std::string& meaning, int rank);

  std::optional<std::string> option(const std::string& name);
  int64_t integer(const std::string& name, int64_t otherwise);
  double real(const std::string& name, double otherwise, double least, double most);
  float factor(const std::string& name, double otherwise) {
    return static_cast<float>(real(name, otherwise, -largest_factor, largest_factor));
  }
  float eps() { return static_cast<float>(real("eps", 1e-5, 1e-30, 1)); }
  bool flag(const std::string& name, bool otherwise);
  /// One size for all of `rank` axes, or one for each as in `3x1`. The other axes get `least`, which is 0 or 1.
  Extent sizes(const std::string& name, int rank, const Extent& otherwise, int64_t least);
  /// Like `sizes`, but each may also be two amounts, as in `2:3x1`. The default is none.
  Borders borders(const std::string& name, int rank);
  /// The place of the option among `words`. The default is the first.
  size_t word(const std::string& name, const std::vector<std::string>& words);
  /// One of `words` for all of `rank` axes, or one for each, as their places. The default is the first.
  std::array<size_t, 3> words_by_axis(const std::string& name, int rank, const std::vector<std::string>& words);

  void refuse_unread() const;

  Values inputs;  ///< The front end sets them.

 private:
  TypeError bad_number(const std::string& meaning, const std::string& wanted) const;
  TypeError bad_value(const std::string& name, const std::string& wanted) const;

  std::string name_;
  Graph& graph_;
  std::string kind_;
  std::optional<std::string> number_;
  bool number_read_ = false;
  std::map<std::string, std::string> options_;
  std::vector<std::string> asked_;
};

}  // namespace hpctrain::models
