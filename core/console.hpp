#pragma once

#include <chrono>
#include <string>
#include <string_view>

/// Standard output and standard error, written so that their reader can neither hold up the process nor end it. A
/// thread does the writing. Text that the reader has not taken yet waits in a backlog, in order; text that cannot be
/// written at all is dropped.
namespace hpctrain::console {

/// This is the largest backlog. Past it the oldest progress lines are dropped, and a line says how many.
inline constexpr size_t backlog_bytes = 16 << 20;

/// Each returns once the text has been written, or after a moment if the reader is behind.
void write_progress(std::string text);
void write_fault(std::string text);

/// Whether progress is waiting for the reader.
bool is_behind();

/// Writes the backlog before the process exits. It waits at most `patience` for the reader, and only once for a reader
/// that has stopped. The end of the backlog is left in a pipe for a reader that comes back later.
void flush(std::chrono::milliseconds patience = std::chrono::seconds(5));

/// Blocks until all of `text` is written. Returns false, with errno set, if it cannot be. A signal handler may call it.
bool write_all(int descriptor, std::string_view text);

}  // namespace hpctrain::console
