#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "io/files/tensor_values.hpp"

namespace hpctrain::files {

using Metadata = std::map<std::string, std::string>;

/// The tensors of a file (F32, F16, BF16 or F64) as finite float32, in stored order. Counters that PyTorch saves beside
/// the weights (`num_batches_tracked`, `n_averaged`) are left out. So are the model's `fixed` buffers, under any
/// prefix, which must not have other values at the same shape. Throws ExitCode::bad_data.
std::vector<NamedTensor> read_safetensors(const std::filesystem::path& file, const std::vector<RawTensor>& fixed = {});

/// Reads only the header, and gives its `__metadata__`. Throws ExitCode::bad_data.
Metadata read_safetensors_metadata(const std::filesystem::path& file);

/// Writes float32 tensors and then `raw`, whole or not at all. Throws ExitCode::cannot_write.
void write_safetensors(const std::filesystem::path& file, const std::vector<NamedTensor>& tensors,
                       const TensorValues& values_of = own_values, const Metadata& metadata = {},
                       const std::vector<RawTensor>& raw = {});

}  // namespace hpctrain::files
