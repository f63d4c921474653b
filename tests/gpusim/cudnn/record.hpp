#pragma once

#include <cudnn_graph.h>

#include <map>
#include <memory>
#include <vector>

#include "tests/gpusim/cudnn/real.hpp"
#include "tests/gpusim/device/library_handle.hpp"
#include "tests/gpusim/device/violation.hpp"

namespace gpusim {

/// What the program has told the real library about one descriptor. It outlives the descriptor while others need it.
struct Record {
  using Name = cudnnBackendAttributeName_t;

  cudnnBackendDescriptorType_t type;
  bool finalized = false;
  EngineFacts engine{};                               ///< Of a plan.
  std::map<Name, std::vector<std::int64_t>> numbers;  ///< Enumerations and pointers too.
  std::map<Name, double> scales;
  std::map<Name, std::vector<std::shared_ptr<const Record>>> children;

  /// Of a heuristic, an engine, a configuration or a plan.
  std::shared_ptr<const Record> graph;

  const std::vector<std::int64_t>& list(Name name) const { return find(numbers, name); }
  std::int64_t number(Name name) const { return list(name).front(); }
  bool flag(Name name) const { return numbers.contains(name) && number(name) != 0; }
  const Record& child(Name name) const { return *find(children, name).front(); }
  double scale(Name name, double unset) const { return scales.contains(name) ? scales.at(name) : unset; }

 private:
  template <typename Map>
  const typename Map::mapped_type& find(const Map& map, Name name) const {
    if (!map.contains(name) || map.at(name).empty())
      violation("cuDNN attribute %d of descriptor type %d is unset", name, type);
    return map.at(name);
  }
};

/// Null if the variant pack lacks the tensor. It is a violation if the address is misaligned.
void* bound_address(const char* name, const Record& tensor, const Record& pack);
Operand bound_workspace(const char* call, const Record& pack, std::size_t bytes);

/// Whether a graph is attention, or has several operations.
bool is_fused(const Record& graph);
cudnnStatus_t execute_fused_graph(const LibraryHandle& handle, const Record& plan, const Record& pack,
                                  std::size_t workspace_bytes);

/// Checks a variant pack against a plan, and queues its graph.
cudnnStatus_t execute_plan(const LibraryHandle& handle, const Record& plan, const Record& pack,
                           std::size_t workspace_bytes);

}  // namespace gpusim
