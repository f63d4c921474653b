#include "tests/gpusim/device/library_handle.hpp"

#include <algorithm>
#include <cstring>
#include <string>

#include "tests/gpusim/device/memory.hpp"
#include "tests/gpusim/device/trace.hpp"
#include "tests/gpusim/device/violation.hpp"

namespace gpusim {

Stream& LibraryHandle::stream_for(const char* call) const {
  Context* current = nullptr;
  if (current_context(call, current) != cudaSuccess || current != context) {
    violation("%s is given a handle of GPU %d on a thread that has not selected it", call, context->gpu);
  }
  Stream& found = find_stream(*context, stream, call);
  if (found.context != context) {
    violation("%s is given a handle of GPU %d with a stream of GPU %d", call, context->gpu, found.context->gpu);
  }
  return found;
}

void enqueue_library_call(const LibraryHandle& handle, const char* call, std::vector<Operand> inputs,
                          const std::vector<Operand>& results, const Operand& workspace,
                          std::function<void()> compute) {
  trace_call(call);
  Stream& stream = handle.stream_for(call);
  const auto check_reach = [&](const Operand& operand) {
    const std::string what = std::string(call) + " (" + operand.name + ')';
    if (operand.bytes != 0) require_reachable(*handle.context, operand.data, operand.bytes, what.c_str());
  };
  std::for_each(inputs.begin(), inputs.end(), check_reach);
  const auto check_written = [&](const Operand& written) {
    check_reach(written);
    for (const Operand& other : inputs) {
      if (written.bytes != 0 && other.bytes != 0 && overlap(written.data, written.bytes, other.data, other.bytes)) {
        violation("%s is given overlapping memory for %s and %s", call, written.name, other.name);
      }
    }
  };
  std::for_each(results.begin(), results.end(), check_written);
  inputs.insert(inputs.end(), results.begin(), results.end());
  check_written(workspace);
  auto run = [workspace, compute = std::move(compute)] {
    if (workspace.bytes != 0) std::memset(workspace.data, poison_byte, std::min<std::size_t>(workspace.bytes, 1 << 18));
    compute();
  };
  enqueue(stream, {.name = call, .run = std::move(run)});
}

bool& loads_compiled_kernels() {
  static bool loads = false;
  return loads;
}

}  // namespace gpusim
