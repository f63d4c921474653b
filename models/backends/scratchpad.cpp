#include "models/backends/scratchpad.hpp"

#include <algorithm>

namespace hpctrain::models {

Buffer Scratchpad::add(size_t bytes) {
  return addresses_.add(memory_.emplace_back(device_.allocate(sizes_.emplace_back(bytes))).get());
}

Buffer Scratchpad::add(size_t bytes, const std::function<void(std::byte*)>& fill) {
  const Buffer buffer = add(bytes);
  const Memory staging = device_.allocate_host(bytes);
  fill(staging.get());
  device_.upload(addresses_.of<std::byte>(buffer), staging.get(), bytes);
  wait();
  return buffer;
}

void Scratchpad::run(const Step& step, const OperatorOptions& options) {
  copied_ = {};
  const std::unique_ptr<Operator> kernel = device_.make_operator(step, options);
  const Memory workspace = device_.allocate(std::max(kernel->workspace_bytes(), memory_alignment));
  kernel->run({options.pass_sizes.back()}, addresses_, workspace.get());
  wait();
}

const std::byte* Scratchpad::read(Buffer buffer) {
  if (buffer == copied_) return copy_.get();
  copy_.reset();
  copy_ = device_.allocate_host(sizes_.at(buffer.id));
  device_.download(copy_.get(), addresses_.of<std::byte>(buffer), sizes_[buffer.id]);
  wait();
  copied_ = buffer;
  return copy_.get();
}

void Scratchpad::wait() {
  const auto event = device_.make_event();
  event->record();
  waiter_.wait_until("a trial on the device", [&] { return event->query(); });
}

}  // namespace hpctrain::models
