#pragma once

namespace hpctrain::cluster {

/// From now on USR1, USR2, TERM, INT, XCPU and, unless it is ignored, HUP only ask the process to stop, however often
/// they come.
void catch_stop_signals();

/// From now on a write to a closed pipe or stream, or past `ulimit -f`, only fails. Call it before any file is opened.
void let_writes_fail();

/// Whether a stop signal has arrived.
bool stop_signalled();
/// Requests a stop, as a stop signal does.
void signal_stop();

}  // namespace hpctrain::cluster
