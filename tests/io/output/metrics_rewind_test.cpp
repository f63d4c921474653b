#include "io/output/metrics_log.hpp"
#include "tests/io/files/scratch.hpp"

namespace hpctrain::output {
namespace {

class MetricsRewindTest : public scratch::FolderTest {
 protected:
  static std::string line(const std::string& event, int step) {
    return R"({"event":")" + event + R"(", "step":)" + std::to_string(step) + R"(,"loss":0.10})" + "\n";
  }
  std::string rewound(const std::string& text, int64_t step, int64_t validated_step) const {
    rewind_metrics(put("metrics.jsonl", text), step, validated_step);
    return scratch::contents(folder / "metrics.jsonl");
  }
};

TEST_F(MetricsRewindTest, DropsRecordsAfterTheCheckpoint) {
  const std::string kept = line("validation", 4) + R"({"event":"note"})" + "\n" + line("new", 7) + line("step", 8);
  EXPECT_EQ(rewound(kept + line("validation", 8) + line("gpu", 9) + line("step", 10), 8, 4), kept);
  EXPECT_EQ(rewound(kept, 0, 0), R"({"event":"note"})" + std::string("\n"));
}

TEST_F(MetricsRewindTest, MendsWhatACrashLeft) {
  const std::string first = line("step", 1);
  const std::string second = line("step", 2);
  const std::string zeros(50, '\0');
  for (size_t length = 0; length + 1 < second.size(); ++length) {
    EXPECT_EQ(rewound(first + second.substr(0, length), 2, 2), first);
  }
  EXPECT_EQ(rewound(first + second.substr(0, second.size() - 1), 2, 2), first + second);
  EXPECT_EQ(rewound(first + zeros, 2, 2), first);
  EXPECT_EQ(rewound(first + "{\"ev" + zeros + second, 2, 2), first + second);
}

TEST_F(MetricsRewindTest, LeavesAnIntactOrMissingFileAlone) {
  const std::filesystem::path path = folder / "metrics.jsonl";
  rewind_metrics(path, 1, 1);
  sync_metrics(path);
  EXPECT_FALSE(std::filesystem::exists(path));
  MetricsLog(path).write(StepRecord{.step = 1});
  std::filesystem::create_hard_link(path, folder / "same");
  rewind_metrics(path, 1, 0);
  sync_metrics(path);
  EXPECT_TRUE(std::filesystem::equivalent(path, folder / "same"));
}

TEST_F(MetricsRewindTest, ReportsAFileThatItCannotUse) {
  EXPECT_THAT(scratch::refusal(ExitCode::cannot_write, [&] { rewind_metrics(folder, 1, 1); }),
              ::testing::HasSubstr("cannot read"));
  EXPECT_THAT(scratch::refusal(ExitCode::cannot_write, [&] { sync_metrics(folder); }),
              ::testing::HasSubstr("cannot write"));
}

}  // namespace
}  // namespace hpctrain::output
