#include "tests/gpusim/device/kernel.hpp"

#include <cxxabi.h>
#include <dlfcn.h>
#include <glob.h>
#include <link.h>

#include <cstring>
#include <map>
#include <span>
#include <string>

#include "tests/gpusim/device/block.hpp"
#include "tests/gpusim/device/machine.hpp"
#include "tests/gpusim/device/memory.hpp"
#include "tests/gpusim/device/signature.hpp"
#include "tests/gpusim/device/violation.hpp"

namespace gpusim {
namespace {

struct Signature {
  std::vector<Parameter> parameters;
  void (*invoke)(void*, void**);
};

struct Kernel {
  std::string name;
  void* library;
  void* function;
  const Signature* signature;
  unsigned launches = 0;
};

auto& signatures = *new std::map<std::string, Signature>;  // By `parameter_list`.
auto& kernels = *new std::map<std::string, Kernel, std::less<>>;

std::string demangle(const char* name) {
  const std::unique_ptr<char, void (*)(void*)> text(abi::__cxa_demangle(name, nullptr, nullptr, nullptr), std::free);
  return text ? text.get() : name;
}

/// Where the last parenthesised list of a demangled function or function type opens.
std::size_t parameters_start(const std::string& function) {
  int depth = 0;
  for (std::size_t i = function.size(); i-- > 0;) {
    depth += (function[i] == ')') - (function[i] == '(');
    if (depth == 0) return i;
  }
  return 0;
}

std::string parameter_list(const std::string& function) {
  std::string list = function.substr(parameters_start(function));
  std::erase(list, ' ');
  return list;
}

std::vector<void*> open_kernel_libraries() {
  Dl_info self{};
  dladdr(&position, &self);
  const std::string path = self.dli_fname;
  glob_t found{};
  glob((path.substr(0, path.rfind('/')) + "/kernels/*.so").c_str(), 0, nullptr, &found);
  std::vector<void*> libraries;
  for (const char* file : std::span(found.gl_pathv, found.gl_pathc)) {
    libraries.push_back(dlopen(file, RTLD_LAZY));
    if (libraries.back() == nullptr) violation("cannot load kernels: %s", dlerror());
  }
  globfree(&found);
  return libraries;
}

Kernel load_kernel(const char* mangled_name) {
  static const auto& libraries = *new std::vector(open_kernel_libraries());
  const std::string name = demangle(mangled_name);
  for (void* library : libraries) {
    void* function = dlsym(library, mangled_name);
    if (function == nullptr) continue;
    const auto signature = signatures.find(parameter_list(name));
    if (signature == signatures.end()) {
      violation("the parameters of %s are unknown: launch it by its typed pointer, and name their types plainly",
                name.c_str());
    }
    const std::size_t start = name.starts_with("void ") ? 5 : 0;
    return {"kernel " + name.substr(start, parameters_start(name) - start), library, function, &signature->second};
  }
  violation("%s has no host-compiled twin: build the target gpusim, and give the kernel external linkage",
            name.c_str());
}

/// The `__shared__` variables of a library are its thread-local ones. This finds the calling thread's.
std::span<char> shared_memory(void* library) {
  struct Search {
    std::size_t module = 0;
    std::span<char> found;
  } search;
  reinterpret_cast<void* (*)()>(dlsym(library, "gpusim_touch_shared_memory"))();
  dlinfo(library, RTLD_DI_TLS_MODID, &search.module);
  const auto visit = [](dl_phdr_info* info, std::size_t, void* data) {
    auto& wanted = *static_cast<Search*>(data);
    if (info->dlpi_tls_modid != wanted.module) return 0;
    for (const auto& segment : std::span(info->dlpi_phdr, info->dlpi_phnum)) {
      if (segment.p_type == PT_TLS) wanted.found = {static_cast<char*>(info->dlpi_tls_data), segment.p_memsz};
    }
    return 1;
  };
  dl_iterate_phdr(visit, &search);
  if (search.found.data() == nullptr) violation("cannot find the kernels' shared memory");
  return search.found;
}

/// Without its namespaces and template arguments.
std::string_view plain_name(std::string_view kernel) {
  kernel = kernel.substr(0, kernel.find('<'));
  return kernel.substr(kernel.find_last_of(": ") + 1);
}

using ArgumentCopies = std::vector<std::vector<char>>;

void run_grid(Kernel& kernel, dim3 grid, dim3 block, ArgumentCopies& copies) {
  std::vector<void*> arguments;
  for (auto& copy : copies) arguments.push_back(copy.data());
  const KernelCall call{kernel.name.c_str(), kernel.signature->invoke, kernel.function, arguments.data()};
  const std::span<char> shared = shared_memory(kernel.library);
  const ThreadOrder order = machine().threads;
  const bool odd_launch = kernel.launches++ % 2 != 0;
  const auto reversed = [&](bool odd) { return order == ThreadOrder::alternate ? odd : order == ThreadOrder::reverse; };
  position.grid_size = grid;
  position.block_size = block;
  const std::size_t blocks = std::size_t{grid.x} * grid.y * grid.z;
  for (std::size_t turn = 0; turn < blocks; ++turn) {
    const std::size_t i = reversed(odd_launch) ? blocks - 1 - turn : turn;
    position.block = {unsigned(i % grid.x), unsigned(i / grid.x % grid.y), unsigned(i / grid.x / grid.y)};
    std::memset(shared.data(), poison_byte, shared.size());
    run_block(call, reversed(odd_launch != (i % 2 != 0)));
  }
}

}  // namespace

bool register_signature(const char* type, std::initializer_list<Parameter> parameters, void (*invoke)(void*, void**)) {
  return signatures.try_emplace(parameter_list(demangle(type)), Signature{parameters, invoke}).second;
}

void enqueue_kernel(Stream& stream, const char* mangled_name, dim3 grid, dim3 block, void** arguments) {
  auto found = kernels.find(mangled_name);
  if (found == kernels.end()) found = kernels.emplace(mangled_name, load_kernel(mangled_name)).first;
  Kernel& kernel = found->second;
  ArgumentCopies copies;
  for (const Parameter& parameter : kernel.signature->parameters) {
    const char* argument = static_cast<const char*>(arguments[copies.size()]);
    copies.emplace_back(argument, argument + parameter.bytes);
    const void* pointer = parameter.is_pointer ? *reinterpret_cast<const void* const*>(argument) : nullptr;
    if (pointer != nullptr) require_reachable(*stream.context, pointer, 0, kernel.name.c_str());
  }
  auto run = [&kernel, grid, block, copies = std::move(copies)]() mutable { run_grid(kernel, grid, block, copies); };
  enqueue(stream, {.name = kernel.name.c_str(), .run = spoil_if_chosen(plain_name(kernel.name), std::move(run))});
}

}  // namespace gpusim
