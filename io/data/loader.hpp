#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "core/batch.hpp"
#include "core/services.hpp"
#include "io/data/dataset.hpp"
#include "io/data/sampling/sampler.hpp"

namespace hpctrain::data {

/// The items at `count` consecutive positions of an epoch's order. Epochs count from 0.
struct Request {
  int64_t epoch = 0;
  int64_t first = 0;
  int64_t count = 0;

  bool operator==(const Request&) const = default;
};

/// The samples of a request.
struct Batch {
  Request request;
  std::span<const std::byte> bytes;
  std::shared_ptr<const BatchLayout> layout;
  int64_t size = 0;  ///< the request's count, unless the batch is padded

  size_t offset(std::string_view field) const { return layout->offset(field, size); }
  HostBatch on_host() const { return {bytes.data(), layout.get(), size, request.count}; }
};

struct LoaderOptions {
  config::Shuffle shuffle{};  ///< `automatic` and `blocks` leave it to the Dataset's plan
  uint64_t seed = 0;
  int64_t largest_count = 0;
  /// Batches that may be read and not yet released. Two passes may be on the device and one on its way there, while the
  /// loader fills a fourth.
  int buffers = 4;
  /// What to read in place of the Dataset's own samples or patches. It must outlive the loader.
  const Sampler* sampler = nullptr;
  /// Whether zeros make each batch up to `largest_count`. An item's output then has the same bits in any batch.
  bool pads_batches = false;
};

/// The size of Batch::bytes for `count` samples.
size_t batch_bytes(const Dataset& dataset, int64_t count);

/// Reads batches ahead on threads of its own, into buffers that it allocates once.
class Loader {
 public:
  /// One thread calls `next_request` until it gives nothing.
  Loader(const Dataset& dataset, const LoaderOptions& options, std::function<std::optional<Request>()> next_request,
         HostAllocator& allocator, ThreadStarter& threads);
  ~Loader();

  /// The next batch in the order of the requests, if it has been read. Never blocks. If reading that batch failed, it
  /// throws the fault: how far the thread has read ahead never shows.
  std::optional<Batch> try_take();
  /// Gives back the buffer of the oldest batch taken.
  void release_oldest();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace hpctrain::data
