#pragma once

#include <string>
#include <variant>

#include "core/error.hpp"
#include "io/tools/inspect/inspect.hpp"
#include "io/tools/pack/pack.hpp"
#include "runtime/cli/model_command.hpp"
#include "runtime/cli/train_command.hpp"
#include "runtime/infer/evaluate.hpp"
#include "runtime/infer/export.hpp"
#include "runtime/infer/predict.hpp"
#include "runtime/telemetry/profile.hpp"

namespace hpctrain::cli {

/// Help or the version.
struct TextToPrint {
  std::string text;
};

struct ReportOptions {
  std::string dir;
};

/// A usage error is returned and not thrown, as only one rank should report it.
using Command = std::variant<JobOptions, telemetry::ProfileOptions, infer::EvaluateOptions, infer::PredictOptions,
                             infer::ExportOptions, ModelOptions, tools::PackOptions, tools::InspectOptions,
                             ReportOptions, TextToPrint, Error>;

Command parse_arguments(int argc, const char* const* argv);

}  // namespace hpctrain::cli
