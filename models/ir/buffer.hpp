#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace hpctrain::models {

/// A step's name for a piece of device memory. The default names none.
struct Buffer {
  int id = -1;

  explicit operator bool() const { return id >= 0; }
  bool operator==(const Buffer&) const = default;
};

/// Where buffers lie, each aligned to `memory_alignment` but for a tensor that adjoins the one before it.
class Addresses {
 public:
  Buffer add(void* address) {
    addresses_.push_back(address);
    return {static_cast<int>(addresses_.size()) - 1};
  }

  void move(Buffer buffer, void* address) { addresses_.at(buffer.id) = address; }

  /// Makes `of` throw for any other buffer than these, or with none lifts that.
  void restrict_to(std::span<const Buffer> operands) { operands_ = operands; }

  /// Null for no buffer.
  template <typename T>
  T* of(Buffer buffer) const {
    return buffer ? static_cast<T*>(address(buffer)) : nullptr;
  }

 private:
  void* address(Buffer buffer) const;

  std::vector<void*> addresses_;
  std::span<const Buffer> operands_;
};

}  // namespace hpctrain::models
