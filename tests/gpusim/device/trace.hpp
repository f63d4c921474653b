#pragma once

#include <string>

namespace gpusim {

/// Appends `HOST PID what` to TOPIC.txt in the trace folder, if there is one.
void trace(const char* topic, const std::string& what);

/// For calls.txt, which is written only on request.
void trace_call(const char* call, const std::string& detail = "");

}  // namespace gpusim
