#include "io/files/atomic_file.hpp"

#include <sys/stat.h>

#include "tests/io/files/scratch.hpp"
#include "tests/support/file_size_limit.hpp"

namespace hpctrain::files {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

class AtomicFileTest : public scratch::FolderTest {
 protected:
  auto file_count() const { return std::distance(std::filesystem::directory_iterator(folder), {}); }
};

TEST_F(AtomicFileTest, ReplacesTheOldFileOnlyAtCommit) {
  const auto path = put("a.txt", "old");
  {
    AtomicFile file(path);
    std::ofstream(file.temporary_path()) << "new";
    EXPECT_EQ(scratch::contents(path), "old");
    file.commit();
  }
  EXPECT_EQ(scratch::contents(path), "new");
  EXPECT_EQ(file_count(), 1);
}

TEST_F(AtomicFileTest, LeavesNothingWithoutACommit) {
  {
    const AtomicFile file(folder / "a.txt");
    std::ofstream(file.temporary_path()) << "half";
  }
  EXPECT_EQ(file_count(), 0);
}

TEST_F(AtomicFileTest, TemporaryNamesAreHiddenDistinctAndBesideTheFile) {
  const AtomicFile first(folder / "train-0.h5");
  const AtomicFile second(folder / "train-0.h5");
  EXPECT_NE(first.temporary_path(), second.temporary_path());
  EXPECT_EQ(first.temporary_path().parent_path(), folder);
  EXPECT_THAT(first.temporary_path().filename().string(), ::testing::StartsWith("."));
  EXPECT_NE(first.temporary_path().extension(), ".h5");
}

TEST_F(AtomicFileTest, JoinsPiecesUnderTheLongestName) {
  const auto path = folder / std::string(255, 'n');
  write_file(path, {"ab", "", std::string_view("\0c", 2)});
  EXPECT_EQ(scratch::contents(path), std::string("ab\0c", 4));
}

TEST_F(AtomicFileTest, RemovesTheTemporariesOfAFileWithALongName) {
  for (const size_t length : {5, 99, 100, 254}) {
    const auto path = folder / (std::string(length, 'n') + "a");
    const AtomicFile left(path);
    const AtomicFile neighbour(folder / (std::string(length, 'n') + "b"));
    remove_unfinished(path);
    EXPECT_FALSE(std::filesystem::exists(left.temporary_path())) << length;
    EXPECT_TRUE(std::filesystem::exists(neighbour.temporary_path())) << length;
  }
}

TEST_F(AtomicFileTest, PermissionsFollowTheUmask) {
  const mode_t before = umask(002);
  write_file(folder / "a", {"x"});
  umask(before);
  EXPECT_EQ(std::filesystem::status(folder / "a").permissions(), std::filesystem::perms{0664});
}

TEST_F(AtomicFileTest, NamesThePathAndTheReason) {
  const auto missing = folder / "absent" / "a.txt";
  EXPECT_THAT(scratch::refusal(ExitCode::cannot_write, [&] { write_file(missing, {"x"}); }),
              AllOf(HasSubstr(missing.string()), HasSubstr("No such file")));
  EXPECT_THAT(scratch::refusal(ExitCode::cannot_write, [&] { write_file(folder, {"x"}); }), HasSubstr("directory"));
}

// A limit on file size makes the kernel act as on a full disk: one short write, then a failing one.
TEST_F(AtomicFileTest, AShortWriteKeepsTheOldFile) {
  const auto path = put("a.txt", "old");
  const std::string message = scratch::refusal(ExitCode::cannot_write, [&] {
    const support::FileSizeLimit limit(1000);
    write_file(path, {std::string(5000, 'x')});
  });

  EXPECT_THAT(message, AllOf(HasSubstr(path.string()), HasSubstr("too large"), HasSubstr("Free some space")));
  EXPECT_EQ(scratch::contents(path), "old");
  EXPECT_EQ(file_count(), 1);
}

}  // namespace
}  // namespace hpctrain::files
