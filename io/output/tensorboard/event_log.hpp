#pragma once

#include "io/output/metrics_log.hpp"
#include "io/output/output_folder.hpp"

namespace hpctrain::output {

/// Replaces the run's event file by one with the numbers that its metrics.jsonl has now, and returns what appends those
/// of each further line. Since the file can always be made again, a fault is one warning, and neither call throws.
MetricsListener open_event_log(const OutputFolder& folder);

}  // namespace hpctrain::output
