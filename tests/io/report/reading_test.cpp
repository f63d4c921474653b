#include <gmock/gmock.h>

#include <cmath>

#include "io/files/atomic_file.hpp"
#include "io/report/sections.hpp"
#include "io/report/throughput.hpp"
#include "tests/support/faults.hpp"
#include "tests/support/scratch_folder.hpp"

namespace hpctrain::report {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using namespace std::string_view_literals;

TEST(Attempts, ComeBackInOrderWhateverTheirText) {
  const support::ScratchFolder scratch;
  const std::string folder = scratch / "out/attempts";
  EXPECT_TRUE(output::read_attempts(folder).empty());
  output::AttemptFile(folder).write(
      {1, 2, 3, 4, 5, 6, 7, 8, output::Ending::time_limit, "", {{"node1", "CPU", 1, 2, 3, 4, 5}}});
  files::write_file(folder + "/9999.json", {R"({"started_at":)"});
  const output::AttemptFile file(folder);
  file.write({});
  file.write({.seconds = std::nan(""), .ending = output::Ending::failed, .fault = "caf\xe9"});

  EXPECT_TRUE(std::filesystem::exists(folder + "/0001.json") && std::filesystem::exists(folder + "/10000.json"));
  const std::vector<output::Attempt> attempts = output::read_attempts(folder);
  ASSERT_EQ(attempts.size(), 2U);
  using ::testing::FieldsAre;
  EXPECT_THAT(attempts[0], FieldsAre(1, 2, 3, 4, 5, 6, 7, 8, output::Ending::time_limit, "",
                                     ElementsAre(FieldsAre("node1", "CPU", 1, 2, 3, 4, 5))));
  EXPECT_EQ(attempts[1].fault, "caf\ufffd");
  support::expect_fault(support::fault_of([&] { output::AttemptFile(folder + "/0001.json").write({}); }),
                        ExitCode::cannot_write, {"0001.json"});
}

TEST(RunFiles, SkipTruncatedAndForeignLines) {
  const support::ScratchFolder scratch;
  files::write_file(scratch / "metrics", {R"({"event":"step","step":2,"loss":9}
[{"event":"step","step":3}]
"text"
{"event":"step","step":"4"}
{"event":"step","step":-1}
{"event":"step","step":1e300}
{"event":"note","step":5,"more":{"event":"step"}}
{"step":1,"event":"step","loss":null,"lr":[3],"seconds":0.5}
{"event":"gpu","step":1,"gpu_uuid":"GPU-1","utilisation":50,"memory_used":7,"memory_total":8}
{"event":"gpu","step":2,"gpu_uuid":"GPU-1","utilisation":100,"memory_used":5,"memory_total":8}
)",
                                          "\0\0"sv, R"({"event":"step","step":2,"loss":0.25}
{"event":"validation","step":2,"epoch":1,"loss":1,"mae":2}
{"event":"step","step":6,"loss":0.1)"});
  const Metrics metrics = read_metrics(scratch / "metrics", WithSteps::yes);
  ASSERT_EQ(metrics.steps.size(), 2U);
  EXPECT_THAT(metrics.steps[0], ::testing::FieldsAre(1, ::testing::IsNan(), ::testing::IsNan(), 0.5));
  EXPECT_EQ(metrics.steps[1].loss, 0.25);
  ASSERT_EQ(metrics.validations.size(), 1U);
  EXPECT_EQ(metrics.validations[0].metric("mae"), 2);
  EXPECT_TRUE(std::isnan(metrics.validations[0].metric("accuracy")));
  EXPECT_THAT(metrics.gpus.at("GPU-1"), ::testing::FieldsAre(2, 1.5, 7, 8));
}

TEST(RunFiles, GiveNothingForOtherShapes) {
  const support::ScratchFolder scratch;
  for (const char* text :
       {"", "null", "[1]", "[{", R"({"step":1,"counts":[[1,2]]})", R"({"step":1,"counts":[[-1]]})"}) {
    files::write_file(scratch / "file", {text});
    EXPECT_TRUE(read_confusion(scratch / "file").counts.empty()) << text;
    EXPECT_TRUE(read_placement(scratch / "file").empty()) << text;
  }
  EXPECT_TRUE(read_metrics(scratch / ".", WithSteps::yes).steps.empty());
}

std::vector<LoggedStep> timed(const std::vector<std::pair<int64_t, double>>& steps) {
  std::vector<LoggedStep> records;
  records.reserve(steps.size());
  for (const auto& [step, seconds] : steps) records.push_back({.step = step, .seconds = seconds});
  return records;
}

TEST(Throughput, CountsShortBatchesAndSkipsResumes) {
  const output::Attempt first{.batch = 10, .steps_per_epoch = 3, .samples_per_epoch = 24};
  const Throughput measured = measure_throughput(timed({{1, 1}, {2, 2}, {3, 3}, {7, 5}, {9, 9}, {10, 10}, {11, 10}}),
                                                 {first, {.first_step = 7}});
  EXPECT_THAT(measured.rates, ElementsAre(Point{2, 10}, Point{3, 4}, Point{7, 17}, Point{10, 10}));
  EXPECT_EQ(measured.overall, 58.0 / 5);
}

TEST(Throughput, CountsStepsAndFindsResumesWithoutAttempts) {
  const std::vector<LoggedStep> steps = timed({{10, 5}, {20, 7}, {30, 1}, {40, 2}});
  EXPECT_THAT(find_resumes(steps, {}), ElementsAre(20));
  EXPECT_THAT(find_resumes(steps, {{.first_step = 25}}), ElementsAre(25));
  EXPECT_FALSE(measure_throughput(steps, {}).counts_samples);
  EXPECT_THAT(measure_throughput(steps, {}).rates, ElementsAre(Point{20, 5}, Point{40, 10}));
}

TEST(Sections, NameTheSlowRankAmongThousandsInLittleRoom) {
  output::Attempt attempt{.ranks = std::vector<output::RankTime>(4096, {"node1", "GPU", 1, 5, 4})};
  attempt.ranks[3001] = {"node9", "GPU", 5, 5, 0};
  const std::string source = time_section({attempt}).source();
  EXPECT_THAT(source, HasSubstr("rank 3001 <small>node9"));
  EXPECT_LT(source.size(), 20000U);
}

TEST(Sections, ReportTheStepsLostToAKill) {
  const std::string source =
      restarts_section({{.last_step = 70, .total_steps = 90}, {.first_step = 50, .last_step = 90}}).source();
  EXPECT_THAT(source, HasSubstr(">killed</span></td><td class=\"prose\">at least 20 steps were done again"));
  EXPECT_THAT(source, HasSubstr("51\u201390"));
}

}  // namespace
}  // namespace hpctrain::report
