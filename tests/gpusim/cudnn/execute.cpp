#include <algorithm>
#include <utility>

#include "tests/gpusim/cudnn/record.hpp"
#include "tests/gpusim/device/clock.hpp"
#include "tests/gpusim/device/machine.hpp"
#include "tests/gpusim/device/trace.hpp"
#include "tests/gpusim/math/convolution.hpp"

namespace gpusim {
namespace {

/// The attributes of one kind of operation.
struct OperationKind {
  cudnnBackendDescriptorType_t type;
  Direction direction;
  const char* call;
  Record::Name x, w, y, convolution, alpha, beta;
};

constexpr OperationKind operation_kinds[] = {
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, Direction::forward, "cuDNN's forward convolution",
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR, Direction::data_gradient, "cuDNN's data gradient",
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR, Direction::weight_gradient,
     "cuDNN's weight gradient", CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
};

const OperationKind& kind_of(const Record& graph) {
  for (const OperationKind& kind : operation_kinds) {
    const auto& operations = graph.children.at(CUDNN_ATTR_OPERATIONGRAPH_OPS);
    if (operations.size() == 1 && operations.front()->type == kind.type) return kind;
  }
  violation("cudnnBackendExecute is modelled only for convolutions and fused graphs");
}

void copy_spatial(const std::vector<std::int64_t>& values, std::size_t skipped, Spatial& to) {
  std::copy_backward(values.begin() + skipped, values.end(), to.end());
}

/// The tensor as if it had one group.
Tensor read_tensor(const Record& record, std::int64_t spatial_dimensions, bool tensor_cores) {
  const auto& sizes = record.list(CUDNN_ATTR_TENSOR_DIMENSIONS);
  const auto& strides = record.list(CUDNN_ATTR_TENSOR_STRIDES);
  const std::int64_t type = record.number(CUDNN_ATTR_TENSOR_DATA_TYPE);
  if ((type != CUDNN_DATA_FLOAT && type != CUDNN_DATA_BFLOAT16 && type != CUDNN_DATA_HALF) ||
      std::ssize(sizes) != spatial_dimensions + 2) {
    violation("cudnnBackendExecute is modelled only for fp32, bf16 and fp16 tensors with no dimension for groups");
  }
  Tensor tensor{.outer = sizes[0], .channels = sizes[1], .outer_stride = strides[0], .channel_stride = strides[1]};
  tensor.type = type == CUDNN_DATA_BFLOAT16 ? Number::bf16 : tensor_cores ? Number::tf32 : Number::f32;
  if (type == CUDNN_DATA_HALF) tensor.type = Number::f16;
  copy_spatial(sizes, 2, tensor.size);
  copy_spatial(strides, 2, tensor.stride);
  return tensor;
}

Convolution read_convolution(const Record& operation, const OperationKind& kind, bool tensor_cores) {
  const Record& settings = operation.child(kind.convolution);
  const auto tensor = [&](Record::Name name) {
    return read_tensor(operation.child(name), settings.number(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS), tensor_cores);
  };
  Convolution c{kind.direction, tensor(kind.x), tensor(kind.w), tensor(kind.y)};
  c.groups = c.x.channels / c.w.channels;
  for (Tensor* data : {&c.x, &c.y}) {
    data->channels /= c.groups;
    data->group_stride = data->channels * data->channel_stride;
  }
  c.w.outer /= c.groups;
  c.w.group_stride = c.w.outer * c.w.outer_stride;
  copy_spatial(settings.list(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES), 0, c.stride);
  copy_spatial(settings.list(CUDNN_ATTR_CONVOLUTION_DILATIONS), 0, c.dilation);
  copy_spatial(settings.list(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS), 0, c.padding);
  c.flipped = settings.number(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CONVOLUTION;
  c.alpha = operation.scale(kind.alpha, 1);
  c.beta = operation.scale(kind.beta, 0);
  return c;
}

void* as_pointer(std::int64_t value) { return std::bit_cast<void*>(value); }

/// Gives `tensor` its pointer from the pack. The operand has no data if the pack lacks it.
Operand bind_tensor(const char* name, const Record& record, const Record& pack, Tensor& tensor) {
  const auto& sizes = record.list(CUDNN_ATTR_TENSOR_DIMENSIONS);
  std::size_t elements = 1;
  for (std::size_t i = 0; i < sizes.size(); ++i) elements += (sizes[i] - 1) * record.list(CUDNN_ATTR_TENSOR_STRIDES)[i];
  tensor.data = bound_address(name, record, pack);
  return {name, tensor.data, elements * bytes_of(tensor.type)};
}

/// Returns nothing if the engine refuses to run.
std::optional<int> made_up_milliseconds(std::int64_t engine) {
  const auto& times = machine().engine_times;
  if (times.empty()) return 0;
  const auto named = times.find(std::to_string(engine));
  return named != times.end() ? named->second : times.at("other");
}

std::string result_name(const OperationKind& kind) {
  return std::array{"y", "dx", "dw"}[static_cast<int>(kind.direction)];
}

void trace_engine(const Record& operation, const OperationKind& kind, std::int64_t engine) {
  if (machine().engine_times.empty()) return;
  std::string problem = result_name(kind);
  for (const Record::Name name : {kind.x, kind.w, kind.y}) {
    char separator = ':';
    for (const std::int64_t size : operation.child(name).list(CUDNN_ATTR_TENSOR_DIMENSIONS)) {
      problem += std::exchange(separator, 'x') + std::to_string(size);
    }
  }
  trace("engines", problem + ' ' + std::to_string(engine));
}

}  // namespace

void* bound_address(const char* name, const Record& tensor, const Record& pack) {
  const auto& uids = pack.list(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const auto found = std::find(uids.begin(), uids.end(), tensor.number(CUDNN_ATTR_TENSOR_UNIQUE_ID));
  const std::int64_t address =
      found == uids.end() ? 0 : pack.list(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).at(found - uids.begin());
  const std::int64_t alignment = tensor.number(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT);
  if (address % alignment != 0) {
    violation("cudnnBackendExecute: %s is not aligned to the %ld bytes that its descriptor promises", name, alignment);
  }
  return as_pointer(address);
}

Operand bound_workspace(const char* call, const Record& pack, std::size_t bytes) {
  const std::int64_t address = bytes == 0 ? 0 : pack.number(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
  if (address % 16 != 0) violation("%s is given a workspace that is not aligned to 16 bytes", call);
  return {"the workspace", as_pointer(address), bytes};
}

cudnnStatus_t execute_plan(const LibraryHandle& handle, const Record& plan, const Record& pack,
                           std::size_t workspace_bytes) {
  if (!plan.graph) violation("cudnnBackendExecute is not modelled for plans read from JSON");
  if (is_fused(*plan.graph)) return execute_fused_graph(handle, plan, pack, workspace_bytes);
  const OperationKind& kind = kind_of(*plan.graph);
  const Record& operation = plan.graph->child(CUDNN_ATTR_OPERATIONGRAPH_OPS);
  const auto uid = [&](Record::Name name) { return operation.child(name).number(CUDNN_ATTR_TENSOR_UNIQUE_ID); };
  if (uid(kind.x) == uid(kind.w) || uid(kind.x) == uid(kind.y) || uid(kind.w) == uid(kind.y)) {
    violation("%s has two tensors with one UID", kind.call);
  }
  Convolution c = read_convolution(operation, kind, plan.engine.tensor_cores);
  std::vector<Operand> tensors{bind_tensor("y", operation.child(kind.y), pack, c.y),
                               bind_tensor("x", operation.child(kind.x), pack, c.x),
                               bind_tensor("w", operation.child(kind.w), pack, c.w)};
  if (c.x.data == nullptr || c.w.data == nullptr || c.y.data == nullptr) return CUDNN_STATUS_BAD_PARAM_NULL_POINTER;
  std::swap(tensors[static_cast<int>(kind.direction)], tensors.back());
  const Operand result = tensors.back();
  tensors.pop_back();

  const Operand workspace = bound_workspace(kind.call, pack, workspace_bytes);
  const std::optional<int> milliseconds = made_up_milliseconds(plan.engine.number);
  if (!milliseconds) return CUDNN_STATUS_NOT_SUPPORTED;
  trace_engine(operation, kind, plan.engine.number);
  enqueue_library_call(
      handle, kind.call, std::move(tensors), {result}, workspace,
      spoil_if_chosen("cudnn_" + result_name(kind), [c, time = std::chrono::milliseconds(*milliseconds)] {
        convolve(c);
        spend_time(time);
      }));
  return CUDNN_STATUS_SUCCESS;
}

}  // namespace gpusim
