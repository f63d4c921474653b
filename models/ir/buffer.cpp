#include "models/ir/buffer.hpp"

#include <algorithm>
#include <stdexcept>

namespace hpctrain::models {

// The arena may have given an undeclared operand's memory to another value.
void* Addresses::address(Buffer buffer) const {
  if (!operands_.empty() && std::ranges::count(operands_, buffer) == 0)
    throw std::logic_error("a step uses a buffer that is not among its operands");
  return addresses_.at(buffer.id);
}

}  // namespace hpctrain::models
