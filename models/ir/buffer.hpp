#pragma once

#include <cstddef>
#include <vector>

namespace hpctrain::models {

/// A step's name for a piece of device memory. The default names none.
struct Buffer {
  int id = -1;

  explicit operator bool() const { return id >= 0; }
  bool operator==(const Buffer&) const = default;
};

/// Where buffers lie, each aligned to `memory_alignment`.
class Addresses {
 public:
  Buffer add(void* address) {
    addresses_.push_back(address);
    return {static_cast<int>(addresses_.size()) - 1};
  }

  void move(Buffer buffer, void* address) { addresses_.at(buffer.id) = address; }

  /// Null for no buffer.
  template <typename T>
  T* of(Buffer buffer) const {
    return buffer ? static_cast<T*>(addresses_.at(buffer.id)) : nullptr;
  }

 private:
  std::vector<void*> addresses_;
};

}  // namespace hpctrain::models
