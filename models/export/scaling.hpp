#pragma once

#include "models/export/builder.hpp"
#include "models/export/onnx.hpp"

// The nodes between stored units and the model, which do what the loader and `predict` do on either side of it.

namespace hpctrain::models::to_onnx {

/// Puts NaN in the place of the values that are marked as missing.
Name with_marks_as_nan(Builder& add, const Name& stored, const InputScaling& scaling);

/// Returns what the model reads. Only NaN is missing in `stored`.
Name scale_input(Builder& add, const Name& stored, const Shape& shape, const InputScaling& scaling);

Name unscale_output(Builder& add, const Name& y, const Shape& shape, const OutputScaling& scaling);

/// Works like `unscale_output`, for the first output, which may continue `stored`, the first input.
Name unscale_forecast(Builder& add, const Name& y, const Name& stored, const Shape& shape, const Scaling& scaling);

}  // namespace hpctrain::models::to_onnx
