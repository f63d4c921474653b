#include "io/checkpoint/checkpoint.hpp"

#include <fmt/core.h>

#include <future>
#include <numeric>
#include <random>
#include <set>

#include "io/checkpoint/integrity_header.hpp"
#include "io/checkpoint/layout.hpp"
#include "io/hdf5/objects.hpp"
#include "tests/io/files/scratch.hpp"
#include "tests/support/file_size_limit.hpp"

namespace hpctrain::checkpoint {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

NamedTensor counting_tensor(const std::string& name, const std::vector<int64_t>& shape, float first) {
  NamedTensor tensor{name, shape};
  tensor.values.resize(std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies()));
  std::iota(tensor.values.begin(), tensor.values.end(), first);
  return tensor;
}

Checkpoint state_at(int64_t step) {
  return {.position = {step, step - 1, 3, 0.1, 4},
          .settings = "[data]\ntrain = /caf\u00e9/\xe9.h5\n",
          .train_fingerprint = "some samples",
          .model = {counting_tensor("z.weight", {4, 3, 2}, step), counting_tensor("a.bias", {700}, -9)},
          .first_moments = {counting_tensor("z.weight", {4, 3, 2}, 0.5)}};
}

void expect_same_tensors(const std::vector<NamedTensor>& found, const std::vector<NamedTensor>& wanted) {
  ASSERT_EQ(found.size(), wanted.size());
  for (size_t index = 0; index < found.size(); ++index) {
    EXPECT_EQ(found[index].name, wanted[index].name);
    EXPECT_EQ(found[index].shape, wanted[index].shape);
    EXPECT_TRUE(found[index].values == wanted[index].values) << wanted[index].name;
  }
}

class CheckpointTest : public scratch::FolderTest {
 protected:
  static std::string name_of(int64_t step) { return fmt::format("step-{:08}.h5", step); }
  void save(int64_t step, int64_t keep = 2) const {
    CheckpointFolder(folder).write(state_at(step), keep, [] {});
  }
  Checkpoint newest() const {
    return CheckpointFolder(folder).read_newest([] {}).value();
  }
  std::string refused_read() const {
    return scratch::refusal(ExitCode::bad_data, [&] { newest(); });
  }
  std::set<std::string> files() const {
    std::set<std::string> names;
    for (const std::filesystem::path& path : std::filesystem::directory_iterator(folder)) names.insert(path.filename());
    return names;
  }
};

TEST_F(CheckpointTest, StrayFilesAreNotTakenForCheckpoints) {
  put(".step-00000005.h5.0123456789abcdef.tmp", "left by a killed save");
  put("step-final.h5", "not ours");
  EXPECT_FALSE(CheckpointFolder(folder).read_newest([] {}));
  EXPECT_FALSE(CheckpointFolder(folder / "absent").read_newest([] {}));
  save(1);
  EXPECT_THAT(files(), ElementsAre("step-00000001.h5", "step-final.h5"));
}

TEST_F(CheckpointTest, AFolderThatCannotBeListedIsNotAnEmptyOne) {
  std::filesystem::create_symlink("unmounted", folder / "link");
  EXPECT_THAT(scratch::refusal(ExitCode::bad_data, [&] { CheckpointFolder(folder / "link").read_newest([] {}); }),
              HasSubstr("cannot list"));
}

TEST_F(CheckpointTest, ReadsBackAllThatWasWritten) {
  Checkpoint written = state_at(123'456'789'012);
  written.settings += std::string(100'000, '#');
  written.validation_fingerprint = "others";
  for (const char* name : {"a/b.weight", "a%2Fb.weight", "/a//./%.bias", "a", "sch\u00f6n"}) {
    written.second_moments.push_back(counting_tensor(name, {2}, 1));
  }
  for (int layer = 50; layer > 0; --layer) written.model.push_back(counting_tensor(std::to_string(layer), {layer}, 2));
  written.model.push_back(counting_tensor("scalar", {}, 3));
  written.model.push_back(counting_tensor("empty", {0, 2}, 0));
  written.model.push_back(counting_tensor("several pieces", {2, 1'100'001}, 4));
  const CheckpointFolder checkpoints(folder / "new" / "checkpoints");
  checkpoints.write(written, 1, [] {});

  const Checkpoint found = checkpoints.read_newest([] {}).value();
  const auto& [step, validated_step, best_step, best_score, since_best] = found.position;
  EXPECT_EQ(std::tie(step, validated_step, best_step, best_score, since_best),
            std::tuple(123'456'789'012, 123'456'789'011, 3, 0.1, 4));
  EXPECT_TRUE(found.settings == written.settings);
  EXPECT_EQ(found.train_fingerprint, "some samples");
  EXPECT_EQ(found.validation_fingerprint, "others");
  expect_same_tensors(found.model, written.model);
  expect_same_tensors(found.first_moments, written.first_moments);
  expect_same_tensors(found.second_moments, written.second_moments);
}

TEST_F(CheckpointTest, ASaveGivesHeartbeatsWithoutHoldingHdf5sLock) {
  Checkpoint written = state_at(1);
  written.model.push_back(counting_tensor("large", {3, piece_bytes / sizeof(float)}, 0));
  const auto beats_of = [&](const Checkpoint& state) {
    int beats = 0;
    CheckpointFolder(folder).write(state, 1, [&] {
      std::async(std::launch::async, [] { const hdf5::Lock would_deadlock_if_held; }).get();
      ++beats;
    });
    return beats;
  };
  EXPECT_GE(beats_of(written), beats_of(state_at(1)) + 4);
}

TEST_F(CheckpointTest, Hdf5NeverHoldsACopyOfTheValues) {
  for (const int tensors : {1, 9, 40, 700}) {
    for (const size_t letters : {1, 200}) {
      Checkpoint state = state_at(1);
      state.model = {counting_tensor("large", {1 << 20}, 0)};
      for (int index = 0; index < tensors; ++index) {
        state.model.push_back(counting_tensor(std::string(letters, 'a') + std::to_string(index), {1, 2, 3, 4, 5}, 0));
      }
      state.first_moments = state.second_moments = state.model;
      const Layout layout = lay_out(
          state, [] {}, files::own_values);
      const auto large = std::ranges::find(layout.places, &state.model[0], [](const auto& at) { return at.tensor; });
      EXPECT_LE(layout.start.size(), large->offset) << tensors << " names of " << letters;
    }
  }
}

TEST_F(CheckpointTest, KeepsTheNewestByNumber) {
  for (const int64_t step : {9, 99'999'998, 99'999'999, 100'000'000, 100'000'000}) save(step, 3);
  EXPECT_THAT(files(), ElementsAre("step-100000000.h5", "step-99999998.h5", "step-99999999.h5"));
  EXPECT_EQ(newest().position.step, 100'000'000);
  save(100'000'001, 1);
  EXPECT_THAT(files(), ElementsAre("step-100000001.h5"));
}

TEST_F(CheckpointTest, OnlyTheFirstSaveOfAJobListsTheFolder) {
  for (const int64_t step : {1, 2, 3}) save(step, 3);
  const CheckpointFolder checkpoints(folder);
  EXPECT_EQ(checkpoints.write(state_at(4), 2, [] {}), 3);
  put(name_of(1), "a listing would find this and remove it");
  EXPECT_EQ(checkpoints.write(state_at(4), 2, [] {}), 3);
  EXPECT_EQ(checkpoints.write(state_at(5), 2, [] {}), 4);
  EXPECT_THAT(files(), ElementsAre(name_of(1), name_of(4), name_of(5)));
}

TEST_F(CheckpointTest, TheLastCleanCheckpointOutlivesKeep) {
  const CheckpointFolder checkpoints(folder);
  for (int64_t step = 1; step <= 6; ++step) {
    Checkpoint state = state_at(step);
    if (step > 2) state.clean_step = 2;
    state.touch_times = "17 19";
    EXPECT_EQ(checkpoints.write(state, 2, [] {}), std::max<int64_t>(1, step - 1));
  }
  EXPECT_THAT(files(), ElementsAre(name_of(2), name_of(5), name_of(6)));
  EXPECT_EQ(newest().clean_step, 2);
  EXPECT_EQ(newest().touch_times, "17 19");

  EXPECT_EQ(checkpoints.set_aside_after(2), 2);
  EXPECT_THAT(files(), ElementsAre(name_of(2), name_of(5) + ".suspect", name_of(6) + ".suspect"));
  EXPECT_EQ(newest().clean_step, std::nullopt);
  EXPECT_EQ(checkpoints.set_aside_after(1), 0);
  EXPECT_FALSE(checkpoints.read_newest([] {}));
}

TEST_F(CheckpointTest, EveryTruncationOrFlipIsFound) {
  save(7);
  const std::string whole = scratch::contents(folder / name_of(7));
  const auto expect_found = [&](const std::string& bytes) {
    std::filesystem::remove(folder / name_of(7));
    put(name_of(7), bytes);
    EXPECT_THAT(refused_read(), HasSubstr("step-00000007.h5 is damaged"));
  };
  std::mt19937 random(1);
  for (size_t at = 0; at < whole.size(); at += at < 2 * integrity_header_bytes ? 1 : 1 + random() % 16) {
    SCOPED_TRACE(at);
    expect_found(whole.substr(0, at));
    std::string flipped = whole;
    flipped[at] ^= 1 << (random() % 8);
    expect_found(flipped);
  }
  expect_found(whole + '\0');
  expect_found(std::string(whole.size(), '\0'));
}

TEST_F(CheckpointTest, ATensorHasItsOwnChecksum) {
  save(7);
  std::string body = scratch::contents(folder / name_of(7)).substr(integrity_header_bytes);
  const std::vector<float> values = state_at(7).model[1].values;
  body.at(body.find(reinterpret_cast<const char*>(values.data()), 0, 40)) ^= 1;
  const uint64_t checksum = checksum_of(std::as_bytes(std::span(body)));
  put(name_of(7), make_integrity_header(7, integrity_header_bytes + body.size(), checksum) + body);
  EXPECT_THAT(refused_read(), HasSubstr("the checksum of its tensor a.bias is wrong"));
}

TEST_F(CheckpointTest, ARenamedFileDoesNotPassForAnotherStep) {
  save(7);
  std::filesystem::rename(folder / name_of(7), folder / name_of(8));
  EXPECT_THAT(refused_read(), HasSubstr("it holds step 7"));
}

TEST_F(CheckpointTest, ALaterFormatIsRefusedByNameAndNotPassedOver) {
  save(7);
  const std::string text = fmt::format("{:494}\n", "hpctrain checkpoint\nformat 2\n");
  put(name_of(8), fmt::format("{}{:016x}\n", text, checksum_of(std::as_bytes(std::span(text)))));
  EXPECT_THAT(refused_read(), AllOf(HasSubstr("step-00000008.h5 has checkpoint format version 2"), HasSubstr("newer")));
}

TEST_F(CheckpointTest, DamagedFilesDoNotCountTowardsKeep) {
  save(10);
  for (const int64_t step : {20, 40}) put(name_of(step), "torn");
  const CheckpointFolder checkpoints(folder);
  EXPECT_EQ(checkpoints.read_newest([] {}).value().position.step, 10);
  EXPECT_THAT(files(), ElementsAre(name_of(10), name_of(20), name_of(40)));
  checkpoints.write(state_at(30), 2, [] {});
  EXPECT_THAT(files(), ElementsAre(name_of(10), name_of(20) + ".damaged", name_of(30), name_of(40) + ".damaged"));
  checkpoints.write(state_at(50), 2, [] {});
  EXPECT_THAT(files(), ElementsAre(name_of(20) + ".damaged", name_of(30), name_of(40) + ".damaged", name_of(50)));
}

TEST_F(CheckpointTest, RunningOutOfRoomAnywhereLeavesOnlyTheLastCheckpoint) {
  save(1);
  const rlim_t needed = std::filesystem::file_size(folder / name_of(1));
  for (rlim_t room = 0; room < needed; room += 211) {
    SCOPED_TRACE(room);
    const std::string message = scratch::refusal(ExitCode::cannot_write, [&] {
      const support::FileSizeLimit limit(room);
      save(2, 1);
    });
    EXPECT_THAT(message, HasSubstr("step-00000002.h5: File too large"));
    EXPECT_THAT(files(), ElementsAre(name_of(1)));
    EXPECT_EQ(newest().position.step, 1);
  }
  save(2, 1);
  EXPECT_THAT(files(), ElementsAre(name_of(2)));
}

}  // namespace
}  // namespace hpctrain::checkpoint
