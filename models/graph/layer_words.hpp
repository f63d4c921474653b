#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/error.hpp"
#include "core/options.hpp"
#include "core/shape.hpp"

namespace hpctrain::models {

/// A layer's line, `KIND [NUMBER] [option=value ...]`. It remembers what was asked for, so that the options which a
/// kind reads are the options that it accepts. Every fault is ExitCode::bad_config and names the line.
class LayerWords {
 public:
  explicit LayerWords(LayerLine line);

  const std::string& kind() const { return kind_; }
  /// The NUMBER, which must be there and above 0. `meaning` is for the message, as in "output channels".
  int64_t count(const std::string& meaning);
  /// The NUMBER as a real one, from `least` to `most`.
  double real_number(const std::string& meaning, double least, double most);
  /// The NUMBER as sizes above 0, in the forms that `sizes` takes.
  Extent size_number(const std::string& meaning, int rank);

  std::optional<std::string> option(const std::string& name);
  int64_t integer(const std::string& name, int64_t otherwise);
  double real(const std::string& name, double otherwise, double least, double most);
  bool flag(const std::string& name, bool otherwise);
  /// One size for all of `rank` axes, or one for each as in `3x1`. The other axes get `least`, which is 0 or 1.
  Extent sizes(const std::string& name, int rank, const Extent& otherwise, int64_t least);

  void refuse_unread() const;
  /// `problem` follows the layer's name.
  Error fault(const std::string& problem, const std::string& advice) const;

 private:
  Error bad_number(const std::string& meaning, const std::string& wanted) const;
  Error bad_value(const std::string& name, const std::string& wanted) const;

  LayerLine line_;
  std::string kind_;
  std::optional<std::string> number_;
  bool number_read_ = false;
  std::map<std::string, std::string> options_;
  std::vector<std::string> asked_;
};

}  // namespace hpctrain::models
