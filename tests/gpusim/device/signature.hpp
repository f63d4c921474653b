#pragma once

#include <cstddef>
#include <initializer_list>

namespace gpusim {

struct Parameter {
  std::size_t bytes;
  bool is_pointer;
};

/// Tells the simulator how to copy the arguments of kernels of one function type, and how to call them.
/// `type` is that type's mangled name.
bool register_signature(const char* type, std::initializer_list<Parameter> parameters,
                        void (*invoke)(void* kernel, void** arguments));

}  // namespace gpusim
