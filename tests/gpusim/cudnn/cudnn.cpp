// Descriptors are the real library's own, so it does the checking and planning. Only handles and execution are ours.
#include <set>
#include <span>

#include "tests/gpusim/cudnn/real.hpp"
#include "tests/gpusim/cudnn/record.hpp"
#include "tests/gpusim/device/faults.hpp"
#include "tests/gpusim/device/machine.hpp"

using gpusim::Record;

struct cudnnContext : gpusim::LibraryHandle {};

namespace {

auto& dnn_handles = *new std::set<cudnnHandle_t>;
auto& records = *new std::map<cudnnBackendDescriptor_t, std::shared_ptr<Record>>;

void check_handle(const char* call, cudnnHandle_t handle) {
  if (!dnn_handles.contains(handle)) gpusim::violation("%s is given a handle that was destroyed or never made", call);
}

const std::shared_ptr<Record>& record_of(const char* call, cudnnBackendDescriptor_t descriptor) {
  const auto found = records.find(descriptor);
  if (found == records.end()) gpusim::violation("%s is given a descriptor that was destroyed or never made", call);
  return found->second;
}

cudnnStatus_t attach_device(cudnnBackendDescriptor_t descriptor, Record::Name name) {
  cudnnBackendDescriptor_t device = gpusim::simulated_device();
  return GPUSIM_REAL(cudnnBackendSetAttribute)(descriptor, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &device);
}

/// Stands in for an attribute that names a real device, through a handle or an ordinal.
cudnnStatus_t set_device(cudnnBackendDescriptor_t descriptor, cudnnBackendDescriptorType_t type) {
  switch (type) {
    case CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR: return gpusim::describe_simulated_device(descriptor);
    case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR:
      return attach_device(descriptor, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
    default: return CUDNN_STATUS_SUCCESS;
  }
}

template <typename T>
void keep_numbers(Record& record, Record::Name name, const void* values, int64_t count) {
  record.numbers[name].assign(static_cast<const T*>(values), static_cast<const T*>(values) + count);
}

void keep_children(Record& record, Record::Name name, const void* values, int64_t count) {
  record.children[name].clear();
  for (cudnnBackendDescriptor_t descriptor : std::span(static_cast<const cudnnBackendDescriptor_t*>(values), count)) {
    const auto& child = record_of("cudnnBackendSetAttribute", descriptor);
    record.children[name].push_back(child);
    if (child->type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR) record.graph = child;
    if (child->graph) record.graph = child->graph;
    if (name == CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG) record.engine = gpusim::engine_of(descriptor);
  }
}

void keep_attribute(Record& record, Record::Name name, cudnnBackendAttributeType_t type, const void* values,
                    int64_t count) {
  switch (type) {
    case CUDNN_TYPE_INT64:
    case CUDNN_TYPE_VOID_PTR: keep_numbers<int64_t>(record, name, values, count); break;
    case CUDNN_TYPE_BOOLEAN: keep_numbers<bool>(record, name, values, count); break;
    case CUDNN_TYPE_DATA_TYPE:
    case CUDNN_TYPE_POINTWISE_MODE:
    case CUDNN_TYPE_REDUCTION_OPERATOR_TYPE:
    case CUDNN_TYPE_CONVOLUTION_MODE: keep_numbers<int>(record, name, values, count); break;
    case CUDNN_TYPE_FLOAT: record.scales[name] = *static_cast<const float*>(values); break;
    case CUDNN_TYPE_DOUBLE: record.scales[name] = *static_cast<const double*>(values); break;
    case CUDNN_TYPE_BACKEND_DESCRIPTOR: keep_children(record, name, values, count); break;
    default: break;
  }
}

}  // namespace

size_t cudnnGetVersion() { return GPUSIM_REAL(cudnnGetVersion)(); }
size_t cudnnGetCudartVersion() {
  const std::optional<int> pretended = gpusim::machine().cudnn_cuda_version;
  return pretended ? *pretended : GPUSIM_REAL(cudnnGetCudartVersion)();
}
const char* cudnnGetErrorString(cudnnStatus_t status) { return GPUSIM_REAL(cudnnGetErrorString)(status); }
void cudnnGetLastErrorString(char* message, size_t max_size) {
  GPUSIM_REAL(cudnnGetLastErrorString)(message, max_size);
}

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  if (const gpusim::Fault fault = gpusim::fault_in(__func__); fault != gpusim::Fault::none) {
    return fault == gpusim::Fault::full ? CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED
                                        : CUDNN_STATUS_NOT_INITIALIZED;
  }
  // cuDNN has a CUDA runtime of its own inside, which a driver of an older major version cannot start.
  const gpusim::Machine& host = gpusim::machine();
  if (host.cudnn_cuda_version.value_or(0) / 1000 > host.driver_cuda_version.value_or(CUDART_VERSION) / 1000)
    return CUDNN_STATUS_NOT_INITIALIZED;
  const auto lock = gpusim::lock_device();
  gpusim::Context* context = nullptr;
  if (gpusim::current_context(__func__, context) != cudaSuccess) return CUDNN_STATUS_NOT_INITIALIZED;
  *handle = *dnn_handles.insert(new cudnnContext{{context}}).first;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  const auto lock = gpusim::lock_device();
  check_handle(__func__, handle);
  gpusim::wait_for_all(*handle->context);
  dnn_handles.erase(handle);
  delete handle;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t streamId) {
  const auto lock = gpusim::lock_device();
  check_handle(__func__, handle);
  handle->stream = streamId;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t descriptorType,
                                           cudnnBackendDescriptor_t* descriptor) {
  const auto lock = gpusim::lock_device();
  const cudnnStatus_t status = GPUSIM_REAL(cudnnBackendCreateDescriptor)(descriptorType, descriptor);
  if (status == CUDNN_STATUS_SUCCESS) records[*descriptor] = std::make_shared<Record>(Record{descriptorType});
  return status;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  const auto lock = gpusim::lock_device();
  if (descriptor != nullptr) record_of(__func__, descriptor);
  records.erase(descriptor);
  return GPUSIM_REAL(cudnnBackendDestroyDescriptor)(descriptor);
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType, int64_t elementCount,
                                       const void* arrayOfElements) {
  const auto lock = gpusim::lock_device();
  Record& record = *record_of(__func__, descriptor);
  if (attributeType == CUDNN_TYPE_HANDLE) check_handle(__func__, *static_cast<const cudnnHandle_t*>(arrayOfElements));
  if (attributeType == CUDNN_TYPE_HANDLE || attributeName == CUDNN_ATTR_DEVICEPROP_DEVICE_ID) {
    return set_device(descriptor, record.type);
  }
  const cudnnStatus_t status =
      GPUSIM_REAL(cudnnBackendSetAttribute)(descriptor, attributeName, attributeType, elementCount, arrayOfElements);
  if (status == CUDNN_STATUS_SUCCESS)
    keep_attribute(record, attributeName, attributeType, arrayOfElements, elementCount);
  return status;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  const auto lock = gpusim::lock_device();
  Record& record = *record_of(__func__, descriptor);
  // These two would have learnt the device from their graph's handle.
  if (record.type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) attach_device(descriptor, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP);
  if (record.type == CUDNN_BACKEND_ENGINE_DESCRIPTOR) attach_device(descriptor, CUDNN_ATTR_ENGINE_DEVICEPROP);
  gpusim::loads_compiled_kernels() = record.graph && gpusim::is_fused(*record.graph);
  const cudnnStatus_t status = GPUSIM_REAL(cudnnBackendFinalize)(descriptor);
  gpusim::loads_compiled_kernels() = false;
  if (status == CUDNN_STATUS_SUCCESS) record.finalized = true;
  return status;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType, int64_t requestedElementCount,
                                       int64_t* elementCount, void* arrayOfElements) {
  const auto lock = gpusim::lock_device();
  const Record& record = *record_of(__func__, descriptor);
  const cudnnStatus_t status = GPUSIM_REAL(cudnnBackendGetAttribute)(
      descriptor, attributeName, attributeType, requestedElementCount, elementCount, arrayOfElements);
  if (status != CUDNN_STATUS_SUCCESS || attributeType != CUDNN_TYPE_BACKEND_DESCRIPTOR) return status;
  for (auto* filled : std::span(static_cast<cudnnBackendDescriptor_t*>(arrayOfElements), requestedElementCount)) {
    if (records.contains(filled)) records[filled]->graph = record.graph;
  }
  return status;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t executionPlan,
                                  cudnnBackendDescriptor_t variantPack) {
  const gpusim::Fault fault = gpusim::fault_in(__func__);
  const auto lock = gpusim::lock_device();
  check_handle(__func__, handle);
  if (fault == gpusim::Fault::crash) handle->context->sticky_error = cudaErrorIllegalAddress;
  if (fault == gpusim::Fault::full) return CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
  if (fault != gpusim::Fault::none || handle->context->sticky_error != cudaSuccess)
    return CUDNN_STATUS_EXECUTION_FAILED_CUDART;
  const Record& plan = *record_of(__func__, executionPlan);
  const Record& pack = *record_of(__func__, variantPack);
  if (!plan.finalized || !pack.finalized) return CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED;
  int64_t workspace_bytes = 0;
  const cudnnStatus_t status = GPUSIM_REAL(cudnnBackendGetAttribute)(
      executionPlan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, nullptr, &workspace_bytes);
  return status != CUDNN_STATUS_SUCCESS ? status : gpusim::execute_plan(*handle, plan, pack, workspace_bytes);
}
