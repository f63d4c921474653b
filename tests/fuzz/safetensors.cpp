#include "io/files/safetensors.hpp"

#include <algorithm>
#include <cmath>

#include "tests/fuzz/fuzz.hpp"

namespace hpctrain::fuzz {

bool accepts(std::string_view bytes) {
  return passes(ExitCode::bad_data, [&] {
    for (const NamedTensor& tensor : files::read_safetensors(MemoryFile(bytes).path())) {
      double elements = 1;
      for (const int64_t size : tensor.shape) elements = size == 0 ? 0 : elements * static_cast<double>(size);
      require(elements == static_cast<double>(tensor.values.size()), tensor.name + " has the values of its shape");
      require(std::all_of(tensor.values.begin(), tensor.values.end(), [](float value) { return std::isfinite(value); }),
              tensor.name + " is finite");
    }
  });
}

}  // namespace hpctrain::fuzz
