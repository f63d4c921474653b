#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

// Values as bytes, between the ranks of one job. A class of several members lists them for both directions in
// `template <typename Self, typename Message> static void members(Self& self, Message& message)`.

namespace hpctrain {

template <typename T>
concept Sequence = requires(T sequence) {
  sequence.resize(0);
};

class MessageWriter {
 public:
  template <typename... Values>
  void operator()(const Values&... values) {
    (put(values), ...);
  }
  const std::string& bytes() const { return bytes_; }

 private:
  template <typename T>
  void put(const T& value) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      bytes_.append(reinterpret_cast<const char*>(&value), sizeof(T));
    } else if constexpr (Sequence<T>) {
      put(value.size());
      for (const auto& element : value) put(element);
    } else {
      T::members(value, *this);
    }
  }

  std::string bytes_;
};

class MessageReader {
 public:
  /// `bytes` must outlive the reader, and hold what is asked for.
  explicit MessageReader(std::string_view bytes) : rest_(bytes) {}

  template <typename... Values>
  void operator()(Values&... values) {
    (get(values), ...);
  }

 private:
  template <typename T>
  void get(T& value) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      std::memcpy(&value, rest_.data(), sizeof(T));
      rest_.remove_prefix(sizeof(T));
    } else if constexpr (Sequence<T>) {
      size_t size = 0;
      get(size);
      value.resize(size);
      for (auto& element : value) get(element);
    } else {
      T::members(value, *this);
    }
  }

  std::string_view rest_;
};

}  // namespace hpctrain
