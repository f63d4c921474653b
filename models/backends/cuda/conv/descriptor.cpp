#include "models/backends/cuda/conv/descriptor.hpp"

#include <fmt/core.h>

#include <array>

namespace hpctrain::models::cuda {
namespace {

/// `subject` is the number that cudnn_graph.h gives the attribute or the type of descriptor.
void check_backend_call(cudnnStatus_t status, const char* function, int subject) {
  if (status != CUDNN_STATUS_SUCCESS) check(status, fmt::format("{}({})", function, subject).c_str());
}

}  // namespace

std::string describe(cudnnStatus_t status) {
  std::array<char, 512> detail{};
  cudnnGetLastErrorString(detail.data(), detail.size());
  return fmt::format("{}{}{}", cudnnGetErrorString(status), detail[0] == 0 ? "" : ": ", detail.data());
}

void check(cudnnStatus_t status, const char* call) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  if (status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED ||
      status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED) {
    blame_address_space_limit(call);
  }
  const bool cannot_start = status == CUDNN_STATUS_NOT_INITIALIZED ||
                            status == CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH ||
                            status == CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH ||
                            status == CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE ||
                            status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
  throw Error(cannot_start ? ExitCode::unavailable : ExitCode::failure,
              fmt::format("{} failed: {}", call, describe(status)),
              "Check that LD_LIBRARY_PATH leads to one whole cuDNN 9. CUDNN_LOGLEVEL_DBG=2 with "
              "CUDNN_LOGDEST_DBG=stderr makes it say more.");
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t type)
    : type_(type), handle_(decltype(handle_)::make([&](cudnnBackendDescriptor_t* made) {
        check_backend_call(cudnnBackendCreateDescriptor(type, made), "cudnnBackendCreateDescriptor", type);
      })) {}

void Descriptor::set_array(Name name, cudnnBackendAttributeType_t type, size_t count, const void* values) {
  check_backend_call(cudnnBackendSetAttribute(get(), name, type, static_cast<int64_t>(count), values),
                     "cudnnBackendSetAttribute", name);
}

void Descriptor::finalize() { check_backend_call(try_finalize(), "cudnnBackendFinalize", type_); }

cudnnStatus_t Descriptor::try_finalize() { return cudnnBackendFinalize(get()); }

int64_t Descriptor::read(Name name, cudnnBackendAttributeType_t type, int64_t capacity, void* values) const {
  int64_t count = 0;
  check_backend_call(cudnnBackendGetAttribute(get(), name, type, capacity, &count, values), "cudnnBackendGetAttribute",
                     name);
  return count;
}

int64_t Descriptor::read_number(Name name) const {
  int64_t number = 0;
  read(name, CUDNN_TYPE_INT64, 1, &number);
  return number;
}

std::vector<Descriptor> Descriptor::read_descriptors(Name name, cudnnBackendDescriptorType_t type,
                                                     int64_t capacity) const {
  // cuDNN fills in descriptors that the caller has made.
  std::vector<Descriptor> descriptors;
  if (capacity == 0) return descriptors;
  std::vector<cudnnBackendDescriptor_t> raw(capacity);
  for (cudnnBackendDescriptor_t& each : raw) each = descriptors.emplace_back(type).get();
  const int64_t count = read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, capacity, raw.data());
  if (count < capacity) descriptors.erase(descriptors.begin() + count, descriptors.end());
  return descriptors;
}

std::vector<Descriptor> suggested_engines(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
  Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristics.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph);
  heuristics.set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
  const cudnnStatus_t status = heuristics.try_finalize();
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) return {};
  check(status, "cudnnBackendFinalize(heuristics)");
  const int64_t count = heuristics.read(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr);
  return heuristics.read_descriptors(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, count);
}

Descriptor engine_of(const Descriptor& engine_config) {
  return std::move(
      engine_config.read_descriptors(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0));
}

std::vector<cudnnBackendNumericalNote_t> numerical_notes(const Descriptor& engine) {
  std::vector<cudnnBackendNumericalNote_t> notes(CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  notes.resize(engine.read(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT,
                           notes.data()));
  return notes;
}

std::optional<Descriptor> try_execution_plan(const Descriptor& engine_config, cudnnHandle_t handle,
                                             std::string& refusal) {
  Descriptor execution(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  execution.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle);
  execution.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, engine_config);
  if (const cudnnStatus_t status = execution.try_finalize(); status != CUDNN_STATUS_SUCCESS) {
    refusal = describe(status);
    return std::nullopt;
  }
  return execution;
}

Descriptor variant_pack(std::span<const int64_t> ids, void* const* addresses, void* workspace) {
  Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  pack.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids);
  pack.set_array(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, ids.size(), addresses);
  pack.set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace);
  pack.finalize();
  return pack;
}

}  // namespace hpctrain::models::cuda
