#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>

#include "tests/gpusim/device/context.hpp"

namespace gpusim {

class Capture;
struct Stream;

/// The point in a stream after its first `count` pieces of work. Without a stream it has always been reached.
struct Mark {
  std::shared_ptr<Stream> stream;
  std::uint64_t count = 0;

  bool reached() const;
};

struct Work {
  const char* name;             ///< For messages. It must outlive the work.
  std::function<void()> run;    ///< Called with device memory open.
  std::function<bool()> ready;  ///< Holds the stream up while false, for work that depends on other processes.
  Mark after;
  bool early = false;  ///< Runs ahead of all other streams' work, and not just when something waits for it.
};

struct Stream : std::enable_shared_from_this<Stream> {
  Context* context = nullptr;
  bool non_blocking = false;
  bool destroyed = false;
  bool polled = false;
  const char* reserved_by = nullptr;  ///< A call that is still putting its work on this stream.
  std::shared_ptr<Capture> capture;   ///< While it is part of one, new work goes there.
  std::deque<Work> queue;
  std::uint64_t finished = 0;

  Mark end() { return {shared_from_this(), finished + queue.size()}; }
};

cudaStream_t create_stream(Context& context, bool non_blocking);

/// A null handle is the legacy stream of `context`. An unknown one is a violation, blamed on `call`.
Stream& find_stream(Context& context, cudaStream_t handle, const char* call);

bool is_legacy(Stream& stream);

/// Queues the work, with the legacy stream's implicit waits, or else captures it. It runs nothing.
void enqueue(Stream& stream, Work work);

/// Runs, for a short while, only what `mark` depends on. False if it has not been reached yet.
bool advance(const Mark& mark);
void wait_for(const Mark& mark);
void wait_for_all(const Context& context);

}  // namespace gpusim
