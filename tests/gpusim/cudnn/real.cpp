#include "tests/gpusim/cudnn/real.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <string_view>

#include "tests/gpusim/device/machine.hpp"
#include "tests/gpusim/device/violation.hpp"

extern "C" [[gnu::weak]] void __lsan_disable();
extern "C" [[gnu::weak]] void __lsan_enable();

namespace gpusim {
namespace {

// The values in these files were typed in, not read from a card.
constexpr std::string_view h100_json =
#include "h100.json.inc"
    ;
constexpr std::string_view t4_json =
#include "t4.json.inc"
    ;

void require_success(cudnnStatus_t status, const char* what) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  violation("the real cuDNN cannot %s: %s", what, GPUSIM_REAL(cudnnGetErrorString)(status));
}

cudnnBackendDescriptor_t make_real(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t descriptor = nullptr;
  require_success(GPUSIM_REAL(cudnnBackendCreateDescriptor)(type, &descriptor), "make a descriptor");
  return descriptor;
}

}  // namespace

LeaksExcused::LeaksExcused() {
  if (__lsan_disable != nullptr) __lsan_disable();
}

LeaksExcused::~LeaksExcused() {
  if (__lsan_enable != nullptr) __lsan_enable();
}

void* real_cudnn_symbol(const char* name) {
  // The real libraries never call each other by these names, so RTLD_DEEPBIND, which ASan refuses, is not needed.
  static const char* const moved_to = std::getenv("GPUSIM_CUDNN");
  static void* const library = dlopen(moved_to != nullptr ? moved_to : GPUSIM_REAL_CUDNN, RTLD_LAZY);
  void* symbol = library != nullptr ? dlsym(library, name) : nullptr;
  if (symbol == nullptr) violation("cannot load %s from the real cuDNN: %s", name, dlerror());
  return symbol;
}

cudnnStatus_t describe_simulated_device(cudnnBackendDescriptor_t description) {
  const bool is_t4 = !machine().gpus.empty() && machine().gpus.front().name == "Tesla T4";
  const std::string_view json = is_t4 ? t4_json : h100_json;
  return GPUSIM_REAL(cudnnBackendSetAttribute)(description, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                                               std::ssize(json) + 1, json.data());
}

cudnnBackendDescriptor_t simulated_device() {
  static cudnnBackendDescriptor_t device = [] {
    cudnnBackendDescriptor_t made = make_real(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
    require_success(describe_simulated_device(made), "read the card's description");
    require_success(GPUSIM_REAL(cudnnBackendFinalize)(made), "use the card's description");
    return made;
  }();
  return device;
}

EngineFacts engine_of(cudnnBackendDescriptor_t configuration) {
  const auto get = [](auto... arguments) { return GPUSIM_REAL(cudnnBackendGetAttribute)(arguments...); };
  cudnnBackendDescriptor_t engine = make_real(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
  int64_t count = 0;
  require_success(get(configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count, &engine),
                  "name a plan's engine");
  require_success(
      get(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, std::size(notes), &count, notes),
      "give an engine's notes");
  EngineFacts facts{.tensor_cores = std::count(notes, notes + count, CUDNN_NUMERICAL_NOTE_TENSOR_CORE) != 0};
  require_success(get(engine, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1, &count, &facts.number),
                  "give an engine's number");
  GPUSIM_REAL(cudnnBackendDestroyDescriptor)(engine);
  return facts;
}

}  // namespace gpusim
