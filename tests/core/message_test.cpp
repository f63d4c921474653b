#include "core/message.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "core/error.hpp"

namespace hpctrain {
namespace {

struct Parcel {
  std::string name;
  bool flag = false;
  std::vector<int64_t> numbers;
  std::vector<std::string> words;

  bool operator==(const Parcel&) const = default;

  template <typename Self, typename Message>
  static void members(Self& self, Message& message) {
    message(self.name, self.flag, self.numbers, self.words);
  }
};
using Parcels = std::vector<Parcel>;

Parcels random_parcels(std::mt19937_64& random) {
  Parcels parcels(random() % 4);
  for (Parcel& parcel : parcels) {
    parcel.name.resize(random() % 6, static_cast<char>(random()));
    parcel.flag = random() % 2 == 1;
    parcel.numbers.resize(random() % 4, static_cast<int64_t>(random()));
    parcel.words.resize(random() % 3, parcel.name);
  }
  return parcels;
}

std::string message_of(const Parcels& parcels) {
  MessageWriter writer;
  writer(parcels);
  return writer.bytes();
}

/// Gives nothing if the reader refuses the message. Any exception but that refusal fails the test.
std::optional<Parcels> parcels_in(const std::string& message) try {
  // The copy has no spare capacity, so a sanitizer sees any read past its end.
  const std::vector<char> bytes(message.begin(), message.end());
  Parcels parcels(2);
  MessageReader{{bytes.data(), bytes.size()}}(parcels);
  return parcels;
} catch (const Error& fault) {
  EXPECT_EQ(fault.code(), ExitCode::failure);
  EXPECT_THAT(fault.what(), ::testing::StartsWith("a message between ranks is damaged: "));
  return std::nullopt;
}

TEST(Message, ReadsBackOnlyAtItsExactLength) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 100; ++round) {
    const Parcels parcels = random_parcels(random);
    const std::string message = message_of(parcels);
    EXPECT_EQ(parcels_in(message), parcels);
    for (size_t length = 0; length < message.size(); ++length) EXPECT_FALSE(parcels_in(message.substr(0, length)));
    EXPECT_FALSE(parcels_in(message + std::string(1 + random() % 9, '\0')));
  }
}

TEST(Message, ACorruptOneIsRefusedOrIsTheEncodingOfWhatWasRead) {
  std::mt19937_64 random(2);
  int refusals = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string message = message_of(random_parcels(random));
    for (uint64_t flips = 1 + random() % 3; flips > 0; --flips) message[random() % message.size()] ^= 1 << random() % 8;
    if (const std::optional<Parcels> parcels = parcels_in(message)) {
      EXPECT_EQ(message_of(*parcels), message);
    } else {
      ++refusals;
    }
  }
  EXPECT_GT(refusals, 1000);
}

TEST(Message, AFalseCountTakesNoMemory) {
  for (const size_t count : {size_t{1000}, size_t{1} << 32, size_t{1} << 61, SIZE_MAX}) {
    MessageWriter writer;
    writer(count, std::string(2000, '\xff'));
    std::vector<int64_t> numbers;
    EXPECT_THROW(MessageReader{writer.bytes()}(numbers), Error);
    EXPECT_EQ(numbers.capacity(), 0);
    Parcels parcels;
    EXPECT_THROW(MessageReader{writer.bytes()}(parcels), Error);
    EXPECT_LE(parcels.capacity(), 1);
  }
}

}  // namespace
}  // namespace hpctrain
