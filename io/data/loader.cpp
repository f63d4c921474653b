#include "io/data/loader.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <cstring>
#include <exception>
#include <functional>
#include <mutex>
#include <utility>
#include <vector>

#include "core/error.hpp"
#include "io/data/items.hpp"
#include "io/data/sampling/patch_sampler.hpp"
#include "io/data/sampling/permutation.hpp"
#include "io/data/sampling/reading_plan.hpp"
#include "io/data/sampling/shuffle_buffer.hpp"

namespace hpctrain::data {
namespace {

BatchLayout layout_of(const Dataset& dataset) {
  return supervised_batch(dataset.item_format().sample_bytes(), dataset.item_target_bytes(), dataset.extra_fields());
}

constexpr int64_t most_samples_a_task = 64;

/// Few enough for each thread to get several tasks, and for a stop to be noticed soon.
int64_t samples_a_task(const Dataset& dataset, int64_t count, int threads) {
  constexpr size_t most_bytes = size_t{1} << 20;
  const auto fitting = static_cast<int64_t>(most_bytes / dataset.item_format().sample_bytes());
  return std::clamp<int64_t>(std::min(fitting, threads == 1 ? count : count / (4 * threads)), 1, most_samples_a_task);
}

/// In stored order, enough blocks to give each thread one, unless they are large.
Lanes one_lane(const ReadingPlan& plan, int threads) {
  constexpr int64_t least_bytes = 1 << 20;
  constexpr int64_t most_bytes = 256 << 20;
  const int64_t wanted = std::max<int64_t>(threads, least_bytes / plan.block_bytes);
  return {.blocks_each = std::max<int64_t>(1, std::min(wanted, most_bytes / plan.block_bytes))};
}

}  // namespace

size_t batch_bytes(const Dataset& dataset, int64_t count) { return layout_of(dataset).bytes(count); }

struct Loader::State {
  struct Buffer {
    Memory memory;
    Request request;
  };

  State(const Dataset& source, const LoaderOptions& given, ThreadStarter& threads)
      : dataset(source),
        layout(std::make_shared<BatchLayout>(layout_of(source))),
        options(given),
        sampler(given.sampler ? given.sampler : source.patches()),
        pool(source.reading_threads(), threads) {
    const ReadingPlan& plan = dataset.plan();
    if (options.shuffle == config::Shuffle::automatic || options.shuffle == config::Shuffle::blocks) {
      options.shuffle = plan.shuffle == config::Shuffle::blocks ? config::Shuffle::blocks : config::Shuffle::full;
    }
    const bool buffered = plan.blocks.most_rows() > 1 && !dataset.is_cached() && !sampler;
    if (options.shuffle == config::Shuffle::blocks) window.emplace(dataset, plan.lanes, options.seed, buffered, pool);
    if (options.shuffle == config::Shuffle::none && buffered) {
      window.emplace(dataset, one_lane(plan, pool.size()), std::nullopt, true, pool);
    }
  }

  void read_ahead(const std::stop_token& stop, const std::function<std::optional<Request>()>& next_request) {
    while (wait_for_buffer(stop)) {
      const std::optional<Request> request = next_request();
      if (!request) return;
      Buffer& buffer = buffers[filled % buffers.size()];
      buffer.request = *request;
      if (!fill(buffer, stop)) return;
      // A write changes a file's time before its bytes, so a batch that holds any of them is caught here.
      dataset.poll_files();
      const std::lock_guard lock(mutex);
      ++filled;
    }
  }

  bool wait_for_buffer(const std::stop_token& stop) {
    std::unique_lock lock(mutex);
    return buffer_released.wait(lock, stop, [&] { return filled - released < buffers.size(); }) &&
           !stop.stop_requested();
  }

  int64_t size_of_batch(const Request& request) const {
    return options.pads_batches ? options.largest_count : request.count;
  }

  /// False if it was stopped.
  bool fill(const Buffer& buffer, const std::stop_token& stop) {
    const int64_t epoch = buffer.request.epoch;
    const int64_t count = buffer.request.count;
    const int64_t size = size_of_batch(buffer.request);
    find_sources(buffer.request, stop);
    if (size > count) std::memset(buffer.memory.get(), 0, layout->bytes(size));
    const ItemFields batch{buffer.memory.get(), buffer.memory.get() + layout->offset(field::target, size)};
    auto* key = reinterpret_cast<SampleKey*>(buffer.memory.get() + layout->offset(field::keys, size));
    for (const ShuffleBuffer::Source& source : sources) *key++ = {source.sample, epoch};
    // Copying a few small samples is not worth waking the helpers.
    const bool light = window && !dataset.distortions().any() && layout->bytes(count) < (size_t{1} << 20);
    const int64_t step = light ? std::max<int64_t>(count, 1) : samples_a_task(dataset, count, pool.size());
    const auto gather_part = [&](int64_t task) {
      const int64_t start = task * step;
      if (stop.stop_requested()) return;
      const auto part = std::span(sources).subspan(start, std::min(step, count - start));
      // A sample's extra fields follow its target, but in a batch each field has all the samples.
      thread_local std::vector<std::byte> records;
      ItemFields first = fields_of(batch, start);
      if (!dataset.extra_fields().empty()) {
        records.resize(part.size() * record_bytes);
        first.target = records.data();
      }
      if (!dataset.item_format().is_normalised) gather(part, first);
      for (int64_t item = 0; dataset.item_format().is_normalised && item < std::ssize(part); ++item)
        make_item(part[item], epoch, fields_of(first, item));
      if (!dataset.extra_fields().empty()) spread(records.data(), start, std::ssize(part), buffer.memory.get(), size);
    };
    // A reference fits in std::function without allocating.
    pool.run(ceil_div(count, step), std::cref(gather_part));
    return !stop.stop_requested();
  }

  /// Finds the items' numbers, and where the window holds them.
  void find_sources(const Request& request, const std::stop_token& stop) {
    const auto [epoch, first, count] = request;
    const int64_t items = sampler ? sampler->size() : dataset.size();
    if (count < 0 || count > options.largest_count || (count > 0 && (first < 0 || first + count > items))) {
      throw Error(ExitCode::failure, fmt::format("the loader cannot read {} samples from position {}", count, first));
    }
    sources.resize(count);
    if (window) return window->find(epoch, first, sources, stop);
    const Permutation order(options.seed, epoch, items);
    int64_t position = first;
    for (ShuffleBuffer::Source& source : sources)
      source = {options.shuffle == config::Shuffle::none ? position++ : order[position++]};
  }

  ItemFields fields_of(const ItemFields& batch, int64_t item) const {
    return {batch.input + item * dataset.item_format().sample_bytes(), batch.target + item * record_bytes};
  }

  void spread(const std::byte* records, int64_t first, int64_t count, std::byte* batch, int64_t size) const {
    for (const BatchLayout::Field& field : std::span(layout->fields).subspan(1, 1 + dataset.extra_fields().size())) {
      std::byte* to = batch + layout->offset(field.name, size) + first * field.sample_bytes;
      for (int64_t item = 0; item < count; ++item)
        std::memcpy(to + item * field.sample_bytes, records + item * record_bytes, field.sample_bytes);
      records += field.sample_bytes;
    }
  }

  void make_item(const ShuffleBuffer::Source& source, int64_t epoch, const ItemFields& item) const {
    if (sampler)
      return read_crop(dataset, sampler->crop(options.seed, epoch, source.sample), options.seed, epoch, item);
    thread_local std::vector<std::byte> input, target;
    input.resize(dataset.input_format().sample_bytes());
    target.resize(dataset.target_bytes());
    gather({&source, 1}, {input.data(), target.data()});
    distort_sample(dataset, input.data(), target.data(), options.seed, {source.sample, epoch}, item);
  }

  /// Copies whole samples as they are stored.
  void gather(std::span<const ShuffleBuffer::Source> from, const ItemFields& to) const {
    const size_t input_bytes = dataset.input_format().sample_bytes();
    const size_t target_bytes = dataset.target_bytes();
    std::array<int64_t, most_samples_a_task> unread;
    for (size_t done = 0, count = 0; done < from.size(); done += count) {
      for (count = 0; count < std::min(unread.size(), from.size() - done) && from[done + count].input == nullptr;
           ++count) {
        unread[count] = from[done + count].sample;
      }
      if (count > 0) {
        dataset.read({unread.data(), count}, to.input + done * input_bytes, to.target + done * target_bytes);
      } else {
        fork_copy(from[done].input, input_bytes, to.input + done * input_bytes);
        fork_copy(from[done].target, target_bytes, to.target + done * target_bytes);
        count = 1;
      }
    }
  }

  const Dataset& dataset;
  std::shared_ptr<const BatchLayout> layout;
  size_t record_bytes = dataset.item_target_bytes() + bytes_of(dataset.extra_fields());
  LoaderOptions options;
  const Sampler* sampler;  ///< null where the items are whole samples
  WorkerPool pool;
  std::optional<ShuffleBuffer> window;
  std::vector<ShuffleBuffer::Source> sources;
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
    : state_(std::make_unique<State>(dataset, options, threads)) {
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
  const int64_t size = state.size_of_batch(request);
  return Batch{request, {memory.get(), state.layout->bytes(size)}, state.layout, size};
}

void Loader::release_oldest() {
  {
    const std::lock_guard lock(state_->mutex);
    if (state_->released == state_->taken) throw Error(ExitCode::failure, "a batch was released before it was taken");
    ++state_->released;
  }
  state_->buffer_released.notify_one();
}

}  // namespace hpctrain::data
