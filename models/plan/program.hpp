#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "models/ir/graph.hpp"
#include "models/ops/step.hpp"

namespace hpctrain::models {

/// Where a Buffer lies, and when it is needed.
struct Allocation {
  enum class Space {
    arena,  ///< The passes of all programs use it in turn.
    state,  ///< It outlives a pass; see StateLayout.
    batch,  ///< The field that has its name.
  };

  Space space = Space::arena;
  std::string name;  ///< empty in the arena
  size_t offset = 0;
  Type type;  ///< only in the arena
  /// The first and the last step that have it as an operand.
  size_t first = 0, last = 0;
};

/// A step in words, for a profile or a message.
struct StepName {
  std::string phase;  ///< "forward", "backward", "recompute" or "update"
  std::string layer;  ///< empty for the loss and the update
  std::string kind;   ///< as in "conv", "conv weights" or "batchnorm+add+relu"
};

/// A flat list of steps over numbered buffers.
struct Program {
  // These are defined where Step is complete.
  Program();
  Program(Program&&) noexcept;
  Program& operator=(Program&&) noexcept;
  ~Program();

  size_t size() const { return origins.size(); }
  const Step& step(size_t index) const;
  void add_step(Step step, const Origin& origin, std::string kind);
  Buffer add_buffer(Allocation allocation);
  /// `graph` is the one that the front end made.
  StepName name_step(size_t index, const Graph& graph) const;

  std::vector<Step> steps;
  std::vector<Origin> origins;      ///< one for each step
  std::vector<std::string> kinds;   ///< likewise; see StepName
  std::vector<Allocation> buffers;  ///< by Buffer::id
  size_t arena_bytes = 0;
  /// Of inference: the model's, which stay until the next pass. There is one for each step and head, in that order.
  std::vector<Buffer> outputs;
};

}  // namespace hpctrain::models
