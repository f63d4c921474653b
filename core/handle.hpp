#pragma once

#include <type_traits>
#include <utility>

namespace hpctrain {

/// Sole owner of an object of a C library, as in `Handle<cudaStream_t, cudaStreamDestroy>`. `Release` takes the value
/// or, as MPI's functions do, its address. Its result is dropped, since a destructor has nobody to tell.
template <typename T, auto Release>
class Handle {
 public:
  Handle() = default;
  explicit Handle(T value) : value_(value), owned_(true) {}
  Handle(Handle&& other) noexcept : value_(other.value_), owned_(std::exchange(other.owned_, false)) {}
  Handle& operator=(Handle&& other) noexcept {
    if (this != &other) {
      reset();
      value_ = other.value_;
      owned_ = std::exchange(other.owned_, false);
    }
    return *this;
  }
  ~Handle() { reset(); }

  /// Wraps a C function that returns its object through a pointer. `create` must throw if it fails.
  template <typename Create>
  static Handle make(Create&& create) {
    T value{};
    std::forward<Create>(create)(&value);
    return Handle(value);
  }

  T get() const { return owned_ ? value_ : T{}; }
  explicit operator bool() const { return owned_; }

  /// Gives the object up without releasing it.
  T release() {
    owned_ = false;
    return value_;
  }

  void reset() noexcept {
    if (!std::exchange(owned_, false)) return;
    if constexpr (std::is_invocable_v<decltype(Release), T>) {
      Release(value_);
    } else {
      Release(&value_);
    }
  }

 private:
  T value_{};
  bool owned_ = false;
};

}  // namespace hpctrain
