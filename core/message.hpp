#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "core/error.hpp"

// A message carries values between the ranks of one job. A class that is not trivially copyable lists its members, for
// both directions, in `template <typename Self, typename Message> static void members(Self& self, Message& message)`.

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

/// Throws ExitCode::failure if the bytes are not of the form asked for. The memory that it takes is bounded by their
/// length, whatever counts they claim.
class MessageReader {
 public:
  /// `bytes` must outlive the reader.
  explicit MessageReader(std::string_view bytes) : rest_(bytes) {}

  /// Reads the next values.
  template <typename... Values>
  void operator()(Values&... values) & {
    (get(values), ...);
  }
  /// A temporary reader, as in `MessageReader{bytes}(a, b)`, reads a whole message.
  template <typename... Values>
  void operator()(Values&... values) && {
    (get(values), ...);
    expect_end();
  }

  /// Reads the number of items that follow, each of which takes at least `item_bytes`.
  size_t count(size_t item_bytes = 1) {
    size_t items = 0;
    get(items);
    if (items > rest_.size() / item_bytes) refuse("it is too short for the items that it announces");
    return items;
  }

  void expect_end() const {
    if (!rest_.empty()) refuse("it goes on after its last value");
  }

 private:
  [[noreturn]] static void refuse(const std::string& reason) {
    throw Error(ExitCode::failure, "a message between ranks is damaged: " + reason,
                "Check that every host runs the same build of hpctrain.");
  }

  template <typename T>
  void get(T& value) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      if (rest_.size() < sizeof(T)) refuse("it ends too early");
      if (std::is_same_v<T, bool> && rest_[0] != 0 && rest_[0] != 1) refuse("a flag is neither true nor false");
      std::memcpy(&value, rest_.data(), sizeof(T));
      rest_.remove_prefix(sizeof(T));
    } else if constexpr (Sequence<T>) {
      get_sequence(value);
    } else {
      T::members(value, *this);
    }
  }

  template <typename T, typename Element = typename T::value_type>
  void get_sequence(T& sequence) {
    if constexpr (std::is_trivially_copyable_v<Element>) {
      sequence.resize(count(sizeof(Element)));
      for (Element& element : sequence) get(element);
    } else {
      // An element may be far larger in memory than in the message, so each is made only when its turn comes.
      sequence.clear();
      for (size_t left = count(); left > 0; --left) get(sequence.emplace_back());
    }
  }

  std::string_view rest_;
};

}  // namespace hpctrain
