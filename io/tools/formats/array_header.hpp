#pragma once

#include <cstdint>
#include <vector>

#include "io/data/index/stored_type.hpp"
#include "io/tools/formats/byte_stream.hpp"

namespace hpctrain::tools {

/// What an IDX or .npy file says of the values that follow.
struct ArrayHeader {
  data::StoredType type;
  std::vector<int64_t> shape;
  bool fortran_order = false;  ///< the first axis varies fastest
};

/// Reads either kind, and refuses sizes that the stream cannot hold.
ArrayHeader read_array_header(ByteStream& stream);

/// Reads on from the fifth byte of a .npy file.
ArrayHeader read_npy_header(ByteStream& stream);

}  // namespace hpctrain::tools
