#pragma once

namespace hpctrain {

/// From now on USR1, USR2, TERM, INT and XCPU only ask the process to stop, however often they come.
void catch_stop_signals();

/// Whether one has come.
bool stop_signalled();

}  // namespace hpctrain
