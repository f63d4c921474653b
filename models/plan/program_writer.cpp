#include "models/plan/program_writer.hpp"

namespace hpctrain::models {

Buffer ProgramWriter::state(const Region& region, size_t skip) {
  return region.bytes == 0 ? Buffer{} : add_buffer({.offset = region.offset + skip}, 0);
}

Buffer ProgramWriter::temporary(size_t bytes) { return add_buffer({.in_arena = true}, bytes); }

Buffer ProgramWriter::keep(Buffer buffer) {
  if (buffer) lifetimes_[buffer.id].last = next_step();
  return buffer;
}

void ProgramWriter::add(const Step& step) {
  program_.steps.push_back(step);
  program_.origins.push_back(origin_);
}

Program ProgramWriter::finish() && {
  const ArenaLayout arena = pack_arena(lifetimes_);
  for (size_t id = 0; id < program_.buffers.size(); ++id) {
    if (program_.buffers[id].in_arena) program_.buffers[id].offset = arena.offsets[id];
  }
  program_.arena_bytes = arena.bytes;
  return std::move(program_);
}

Buffer ProgramWriter::add_buffer(const Location& location, size_t arena_bytes) {
  program_.buffers.push_back(location);
  lifetimes_.push_back({arena_bytes, next_step(), next_step()});
  return {static_cast<int>(lifetimes_.size()) - 1};
}

}  // namespace hpctrain::models
