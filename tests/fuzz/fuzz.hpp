#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

#include "core/error.hpp"
#include "core/handle.hpp"

// A target fails by crashing or by throwing.

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

namespace hpctrain::fuzz {

/// Runs the target's parser, and checks what it made. False if the parser refused the bytes. Each target defines it.
bool accepts(std::string_view bytes);

inline void require(bool holds, const std::string& what) {
  if (!holds) throw std::logic_error("it is not true that " + what);
}

/// False if `parse` throws an Error, which must have this code.
template <typename Parse>
bool passes(ExitCode refusal, Parse parse) {
  try {
    parse();
    return true;
  } catch (const Error& fault) {
    require(fault.code() == refusal, std::string("this has the right exit code: ") + fault.what());
    return false;
  }
}

/// For parsers that take a path.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view bytes) : file_(memfd_create("fuzz", MFD_CLOEXEC)) {
    require(write(file_.get(), bytes.data(), bytes.size()) == std::ssize(bytes), "the input can be saved");
  }

  std::string path() const { return "/proc/self/fd/" + std::to_string(file_.get()); }

 private:
  Handle<int, close> file_;
};

}  // namespace hpctrain::fuzz
