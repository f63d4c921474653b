#pragma once

#include <cudnn.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "models/backends/cuda/device/streams.hpp"

namespace hpctrain::models::cuda {

void check(cudnnStatus_t status, const char* call);

/// An object of cuDNN's backend API: set its attributes, finalize it, and only then read or use it.
class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type);

  cudnnBackendDescriptor_t get() const { return handle_.get(); }

  void set_array(Name name, cudnnBackendAttributeType_t type, size_t count, const void* values);
  template <typename T>
  void set(Name name, cudnnBackendAttributeType_t type, T value) {
    set_array(name, type, 1, &value);
  }
  void set(Name name, const Descriptor& other) { set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, other.get()); }
  void set(Name name, std::span<const int64_t> values) {
    set_array(name, CUDNN_TYPE_INT64, values.size(), values.data());
  }

  void finalize();
  /// This is for objects that cuDNN may reject.
  cudnnStatus_t try_finalize();

  /// Fills at most `capacity` values, and says how many there are.
  int64_t read(Name name, cudnnBackendAttributeType_t type, int64_t capacity, void* values) const;
  int64_t read_number(Name name) const;
  /// Reads an attribute that is a list of at most `capacity` descriptors of `type`.
  std::vector<Descriptor> read_descriptors(Name name, cudnnBackendDescriptorType_t type, int64_t capacity) const;

 private:
  cudnnBackendDescriptorType_t type_;
  Handle<cudnnBackendDescriptor_t, cudnnBackendDestroyDescriptor> handle_;
};

/// The status in words, with what cuDNN last said on this thread.
std::string describe(cudnnStatus_t status);

/// Returns the heuristics' engine configurations, the likeliest to be fast first.
std::vector<Descriptor> suggested_engines(const Descriptor& graph, cudnnBackendHeurMode_t mode);
Descriptor engine_of(const Descriptor& engine_config);
std::vector<cudnnBackendNumericalNote_t> numerical_notes(const Descriptor& engine);
/// Returns nothing if the engine rejects its graph, and then `refusal` says why.
std::optional<Descriptor> try_execution_plan(const Descriptor& engine_config, cudnnHandle_t handle,
                                             std::string& refusal);
/// There is an address for each id.
Descriptor variant_pack(std::span<const int64_t> ids, void* const* addresses, void* workspace);

}  // namespace hpctrain::models::cuda
