#pragma once

#include <vector>

#include "models/plan/arena.hpp"
#include "models/plan/plan.hpp"

namespace hpctrain::models {

/// Collects a program's steps and, from the buffers that each one names, how long those must live.
class ProgramWriter {
 public:
  /// The part of the state that starts `skip` bytes into `region`; no buffer if the region is not there.
  Buffer state(const Region& region, size_t skip = 0);
  /// A new buffer in the arena, which the next step writes.
  Buffer temporary(size_t bytes);
  /// Keeps `buffer`, if there is one, until the next step has run.
  Buffer keep(Buffer buffer);

  size_t next_step() const { return program_.steps.size(); }
  /// Of the steps that are added from now on.
  void set_origin(const Origin& origin) { origin_ = origin; }
  void add(const Step& step);
  Program finish() &&;

 private:
  Buffer add_buffer(const Location& location, size_t arena_bytes);

  Program program_;
  Origin origin_;
  std::vector<Lifetime> lifetimes_;
};

}  // namespace hpctrain::models
