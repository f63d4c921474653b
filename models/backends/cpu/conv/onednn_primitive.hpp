#pragma once

#include <initializer_list>
#include <oneapi/dnnl/dnnl.hpp>
#include <optional>
#include <vector>

#include "models/backends/cpu/conv/convolution.hpp"

namespace hpctrain::models::cpu {

using DataType = dnnl::memory::data_type;

/// A oneDNN primitive with its arguments prepared, so that running it only sets their addresses.
class Primitive {
 public:
  /// Makes the primitive for a pass of `samples`, on channels-last activations of `type` and on weights in oneDNN's
  /// preferred layout. Weights have that type too, but their gradient is float. The arguments are input, weights and
  /// output. Returns nothing if oneDNN has no implementation.
  static std::optional<Primitive> of_convolution(const Convolution& convolution, int64_t samples, DataType type,
                                                 const dnnl::stream& stream);
  /// Copies, or adds, its first argument to its second.
  static Primitive of_reorder(const dnnl::memory::desc& from, const dnnl::memory::desc& to, bool adds,
                              const dnnl::stream& stream);

  /// Whether this is one of oneDNN's plain reference loops, which are a hundred times slower than the rest.
  bool is_reference() const { return is_reference_; }
  dnnl::memory::desc layout(size_t argument) const { return memories_.at(argument).get_desc(); }
  size_t scratch_bytes() const { return scratch_bytes_; }

  void run(std::initializer_list<const void*> addresses, std::byte* scratch);

 private:
  Primitive(const dnnl::primitive_desc_base& description, std::vector<int> roles, dnnl::stream stream);

  dnnl::stream stream_;
  dnnl::primitive primitive_;
  bool is_reference_;
  size_t scratch_bytes_;
  std::vector<dnnl::memory> memories_;
  std::vector<dnnl_exec_arg_t> arguments_;
};

/// Describes the weights as the plan lays them out.
dnnl::memory::desc plan_weights_layout(const Convolution& convolution, DataType type);

}  // namespace hpctrain::models::cpu
