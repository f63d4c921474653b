#include "core/console.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <future>
#include <string>

namespace hpctrain::test {
namespace {

using ::testing::EndsWith;
using ::testing::HasSubstr;

/// Returns what a reader gets if it starts only after `write` has returned. Both streams lead to its pipe.
template <typename Write>
std::string read_late(const Write& write) {
  std::fflush(nullptr);
  std::array<int, 2> ends{};
  EXPECT_EQ(pipe(ends.data()), 0);
  // Some launchers leave the pipe non-blocking.
  fcntl(ends[1], F_SETFL, O_NONBLOCK);
  const int output = dup(STDOUT_FILENO);
  const int errors = dup(STDERR_FILENO);
  dup2(ends[1], STDOUT_FILENO);
  dup2(ends[1], STDERR_FILENO);
  write();
  auto text = std::async(std::launch::async, [&] {
    std::string all;
    std::array<char, 1 << 16> piece{};
    for (ssize_t count = 0; (count = read(ends[0], piece.data(), piece.size())) > 0;) all.append(piece.data(), count);
    return all;
  });
  while (console::is_behind()) usleep(1000);
  dup2(output, STDOUT_FILENO);
  dup2(errors, STDERR_FILENO);
  for (const int descriptor : {output, errors, ends[1]}) close(descriptor);
  text.wait();
  close(ends[0]);
  return text.get();
}

std::string numbered_line(size_t number) { return fmt::format("{:<1023}\n", number); }

TEST(Console, KeepsEveryLineInOrderForAReaderThatIsBehind) {
  std::string expected;
  const std::string text = read_late([&] {
    for (size_t number = 0; number < 2000; ++number) {
      expected += numbered_line(number);
      (number % 7 == 0 ? console::write_fault : console::write_progress)(numbered_line(number));
    }
  });
  EXPECT_TRUE(text == expected);
}

TEST(Console, DropsTheOldestProgressOfAFullBacklogAndSaysHowMuch) {
  constexpr size_t lines = 3 * console::backlog_bytes / 1024;
  const std::string text = read_late([] {
    for (size_t number = 0; number < lines; ++number) {
      console::write_progress(numbered_line(number));
      if (number == 5000) console::write_fault("warning: kept\n");
    }
  });
  EXPECT_LT(text.size(), console::backlog_bytes + (2 << 20));
  EXPECT_NE(text.find("warning: kept\n"), std::string::npos);
  EXPECT_TRUE(text.ends_with(numbered_line(lines - 1)));
  const size_t note = text.find('[');
  ASSERT_NE(note, std::string::npos);
  EXPECT_THAT(text.substr(note, 100), HasSubstr("lines of the log were dropped"));
  EXPECT_EQ(std::stoul(text.substr(note + 1, 20)) + text.size() / 1024, lines);
}

TEST(Console, LeavesTheEndOfTheLogInThePipeWhenTheReaderDoesNotCome) {
  bool is_left_behind = true;
  const std::string text = read_late([&] {
    for (size_t number = 0; number < 4000; ++number) console::write_progress(numbered_line(number));
    console::write_fault("error: the last\n");
    console::flush(std::chrono::milliseconds(10));
    // A busy machine may take longer than the flush waits.
    for (int polls = 0; polls < 10'000 && console::is_behind(); ++polls) usleep(1000);
    is_left_behind = console::is_behind();
  });
  EXPECT_FALSE(is_left_behind);
  EXPECT_THAT(text.substr(text.size() - 100), EndsWith("error: the last\n"));
}

}  // namespace
}  // namespace hpctrain::test
