#include "models/passes/memory_passes.hpp"

#include <algorithm>
#include <stdexcept>
#include <unordered_map>

#include "models/passes/arena.hpp"

namespace hpctrain::models::passes {
namespace {

// A small first bucket gets the network going early, and larger ones use it better.
constexpr int64_t first_bucket_floats = int64_t{1} << 18;
constexpr int64_t later_bucket_floats = int64_t{1} << 21;

/// A step and its op describe each buffer independently, so a slip in either shows here and not as spoilt memory.
void check_operand(const Operand& operand, const Allocation& buffer, bool is_first_use, const PassSize& pass,
                   const std::string& step) {
  if (buffer.space != Allocation::Space::arena) return;
  if (is_first_use && (operand.access == Operand::Access::read || operand.access == Operand::Access::update))
    throw std::logic_error(step + " reads its " + operand.name + " before any step has written it");
  if (operand.bytes(pass.precision) != buffer.type.bytes(pass))
    throw std::logic_error(step + " takes its " + operand.name + " to have another size than its value has");
}

ArenaLayout pack_buffers(const Program& program, const PassSize& pass) {
  std::vector<Lifetime> lifetimes;
  for (const Allocation& buffer : program.buffers) {
    if (buffer.space == Allocation::Space::arena)
      lifetimes.push_back({buffer.type.bytes(pass), buffer.first, buffer.last});
  }
  return pack_arena(lifetimes);
}

}  // namespace

void find_lifetimes(Program& program, const PassSize& pass) {
  std::vector<bool> is_used(program.buffers.size());
  for (size_t index = 0; index < program.size(); ++index) {
    for (const Operand& operand : operands_of(program.step(index), pass)) {
      Allocation& buffer = program.buffers[operand.buffer.id];
      check_operand(operand, buffer, !is_used[operand.buffer.id], pass, program.kinds[index]);
      if (!is_used[operand.buffer.id]) buffer.first = index;
      buffer.last = index;
      is_used[operand.buffer.id] = true;
    }
  }
  for (const Buffer output : program.outputs) program.buffers[output.id].last = program.size() - 1;
}

// The backward pass fills the gradients from their end. The running statistics, at still higher offsets, are done
// before it starts.
std::vector<Bucket> place_all_reduces(const Program& training, const TensorLayout& tensors, const StateLayout& state) {
  std::unordered_map<size_t, size_t> last_use;
  size_t ready_after = 0;
  const size_t gradients_end = state.reduce_buffer.offset + tensors.trained_size() * sizeof(float);
  for (const Allocation& buffer : training.buffers) {
    if (buffer.space != Allocation::Space::state) continue;
    last_use[buffer.offset] = std::max(last_use[buffer.offset], buffer.last);
    if (buffer.offset >= gradients_end && buffer.offset < state.reduce_buffer.offset + state.reduce_buffer.bytes)
      ready_after = std::max(ready_after, buffer.last);
  }
  std::vector<Bucket> buckets;
  auto end = static_cast<int64_t>(state.reduce_buffer.bytes / sizeof(float));
  for (size_t tensor = tensors.specs().size(); tensor-- > 0;) {
    if (!tensors.specs()[tensor].is_trained()) continue;
    const int64_t start = tensors.offset(tensor);
    ready_after = std::max(ready_after, last_use[state.reduce_buffer.offset + start * sizeof(float)]);
    if (start > 0 && end - start < (buckets.empty() ? first_bucket_floats : later_bucket_floats)) continue;
    buckets.push_back({ready_after, start, end - start});
    end = start;
  }
  return buckets;
}

size_t arena_bytes(const Program& program, const PassSize& pass) { return pack_buffers(program, pass).bytes; }

void lay_out_arena(Program& program, const PassSize& pass) {
  const ArenaLayout layout = pack_buffers(program, pass);
  auto offset = layout.offsets.begin();
  for (Allocation& buffer : program.buffers) {
    if (buffer.space == Allocation::Space::arena) buffer.offset = *offset++;
  }
  program.arena_bytes = layout.bytes;
}

}  // namespace hpctrain::models::passes
