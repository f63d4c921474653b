#include "io/data/loader.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <utility>
#include <vector>

#include "core/error.hpp"
#include "io/data/sample_order.hpp"

namespace hpctrain {
namespace {

size_t targets_offset(const Dataset& dataset, int64_t count) {
  return round_up(static_cast<int64_t>(count * dataset.input_format().sample_bytes()), memory_alignment);
}

/// The samples read between two looks at the stop token.
int64_t samples_at_once(const Dataset& dataset) {
  constexpr size_t bytes_at_once = size_t{1} << 20;
  return std::clamp<int64_t>(static_cast<int64_t>(bytes_at_once / dataset.input_format().sample_bytes()), 1, 64);
}

}  // namespace

size_t batch_bytes(const Dataset& dataset, int64_t count) {
  return targets_offset(dataset, count) + count * dataset.target_bytes();
}

struct Loader::State {
  struct Buffer {
    Memory memory;
    Request request;
  };

  State(const Dataset& source, const LoaderOptions& given)
      : dataset(source), options(given), samples(samples_at_once(source)) {}

  void read_ahead(const std::stop_token& stop, const std::function<std::optional<Request>()>& next_request) {
    while (wait_for_buffer(stop)) {
      const std::optional<Request> request = next_request();
      if (!request) return;
      Buffer& buffer = buffers[filled % buffers.size()];
      buffer.request = *request;
      if (!fill(buffer, stop)) return;
      const std::lock_guard lock(mutex);
      ++filled;
    }
  }

  bool wait_for_buffer(const std::stop_token& stop) {
    std::unique_lock lock(mutex);
    return buffer_released.wait(lock, stop, [&] { return filled - released < buffers.size(); }) &&
           !stop.stop_requested();
  }

  /// False if it was stopped.
  bool fill(const Buffer& buffer, const std::stop_token& stop) {
    const auto [epoch, first, count] = buffer.request;
    if (count < 0 || count > options.largest_count || (count > 0 && (first < 0 || first + count > dataset.size()))) {
      throw Error(ExitCode::failure, fmt::format("the loader cannot read {} samples from position {}", count, first));
    }
    const Permutation order(options.seed, epoch, dataset.size());
    std::byte* inputs = buffer.memory.get();
    std::byte* targets = inputs + targets_offset(dataset, count);
    for (int64_t done = 0; done < count; done += std::ssize(samples)) {
      if (stop.stop_requested()) return false;
      const std::span<int64_t> piece(samples.data(), std::min(std::ssize(samples), count - done));
      int64_t position = first + done;
      for (int64_t& sample : piece) sample = options.shuffle == Shuffle::none ? position++ : order[position++];
      dataset.read(piece, inputs + done * dataset.input_format().sample_bytes(),
                   targets + done * dataset.target_bytes());
    }
    return true;
  }

  const Dataset& dataset;
  LoaderOptions options;
  std::vector<int64_t> samples;
  std::vector<Buffer> buffers;  ///< batch n is in buffer n modulo their count

  std::mutex mutex;
  std::condition_variable_any buffer_released;
  size_t filled = 0;
  size_t taken = 0;
  size_t released = 0;
  std::exception_ptr fault;  ///< of the batch after those filled

  std::jthread thread;  ///< last, so that it ends before the rest goes
};

Loader::Loader(const Dataset& dataset, const LoaderOptions& options,
               std::function<std::optional<Request>()> next_request, HostAllocator& allocator, ThreadStarter& threads)
    : state_(std::make_unique<State>(dataset, options)) {
  const size_t bytes = batch_bytes(dataset, std::max<int64_t>(options.largest_count, 1));
  for (int buffer = 0; buffer < options.buffers; ++buffer) state_->buffers.push_back({allocator.allocate_host(bytes)});
  state_->thread =
      threads.start_thread([&state = *state_, next = std::move(next_request)](const std::stop_token& stop) {
        try {
          state.read_ahead(stop, next);
        } catch (...) {
          const std::lock_guard lock(state.mutex);
          state.fault = std::current_exception();
        }
      });
}

Loader::~Loader() = default;

std::optional<Batch> Loader::try_take() {
  State& state = *state_;
  const std::lock_guard lock(state.mutex);
  if (state.taken == state.filled) {
    if (state.fault) std::rethrow_exception(state.fault);
    return std::nullopt;
  }
  const auto& [memory, request] = state.buffers[state.taken++ % state.buffers.size()];
  return Batch{
      request, {memory.get(), batch_bytes(state.dataset, request.count)}, targets_offset(state.dataset, request.count)};
}

void Loader::release_oldest() {
  {
    const std::lock_guard lock(state_->mutex);
    if (state_->released == state_->taken) throw Error(ExitCode::failure, "a batch was released before it was taken");
    ++state_->released;
  }
  state_->buffer_released.notify_one();
}

}  // namespace hpctrain
