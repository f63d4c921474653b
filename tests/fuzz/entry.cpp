#include "core/log.hpp"
#include "tests/fuzz/fuzz.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const hpctrain::log::WarningsOff quiet;
  hpctrain::fuzz::accepts({reinterpret_cast<const char*>(data), size});
  return 0;
}
