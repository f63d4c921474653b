#include <gmock/gmock.h>

#include <fstream>

#include "io/sweep/sweep_folder.hpp"
#include "io/sweep/sweep_table.hpp"
#include "tests/support/faults.hpp"
#include "tests/support/scratch_folder.hpp"

namespace hpctrain::sweep {
namespace {

using support::expect_fault;
using support::fault_of;

SweepState two_trials() {
  const TrialRecord scored{{{12, 2, true, {{"loss", 0.1 + 0.2}, {"accuracy", 1.0 / 3}}}}};
  return {{"optimizer.lr", "data.input"},
          "accuracy",
          std::nullopt,
          1,
          "[data]\ntrain = caf\xe9.h5\n",
          {{{"1e+09", "x"}, 2, {{}, TrialFault::diverged, "at \xff"}}, {{"0.1", "y"}, 2, scored}}};
}

TEST(SweepTable, IsRankedWithNumbersInFull) {
  EXPECT_EQ(sweep_csv(two_trials()),
            "rank,trial,status,epochs,accuracy,loss,optimizer.lr,data.input\n"
            "1,1,finished,2,0.3333333333333333,0.30000000000000004,0.1,y\n"
            "2,0,diverged,,,,1e+09,x\n");
  EXPECT_EQ(sweep_table(two_trials(), 1),
            "\n  rank  trial  status    epochs  accuracy  loss  optimizer.lr  data.input"
            "\n  1     1      finished  2       0.3333    0.3   0.1           y"
            "\n  and 1 more");
}

TEST(SweepTable, KeepsTextAsText) {
  const std::vector<std::pair<std::string, std::string>> fields{
      {"=1+1", "'=1+1"},    {"@SUM(A1)", "'@SUM(A1)"}, {"-2+3", "'-2+3"},
      {"+x", "'+x"},        {"-0.5", "-0.5"},          {"0.9, 0.99", "\"0.9, 0.99\""},
      {"a;=b", "\"a;=b\""}, {"a\nb", "\"a\nb\""},      {"\"a\"", "\"\"\"a\"\"\""}};
  for (const auto& [value, field] : fields) {
    SweepState sweep = two_trials();
    sweep.trials[0].values[1] = value;
    EXPECT_THAT(sweep_csv(sweep), testing::EndsWith(",1e+09," + field + "\n"));
  }
}

TEST(SweepFolder, ReadsBackEveryBitAndByte) {
  const support::ScratchFolder scratch;
  const SweepFolder folder(scratch / ".");
  EXPECT_FALSE(folder.read());
  const SweepState written = two_trials();
  folder.write(written);
  for (const int64_t trial : {0, 1}) folder.write(trial, written.trials[trial].record);
  const SweepState read = folder.read().value();
  EXPECT_EQ(read.settings, written.settings);
  EXPECT_EQ(sweep_csv(read), sweep_csv(written));
  for (const int64_t trial : {0, 1}) EXPECT_EQ(read.trials[trial].record, written.trials[trial].record);
}

TEST(SweepFolder, ReadsFormatVersion1) {
  const support::ScratchFolder scratch;
  std::ofstream(scratch / "sweep.json") << R"({"format": "hpctrain-sweep", "version": 1, "metric": "loss", "halving": 2,
      "min_epochs": 1, "keys": ["optimizer.lr"], "settings": "",
      "trials": [{"values": ["0.1"], "epochs": 2}, {"values": ["9"], "epochs": 2}]})";
  for (const char* name : {"trial-000", "trial-001"}) std::filesystem::create_directory(scratch / name);
  std::ofstream(scratch / "trial-000/trial.json")
      << R"({"rungs": [{"step": 5, "epoch": 1, "finished": false, "metrics": {"loss": 0.5}}], "data": "ab cd"})";
  std::ofstream(scratch / "trial-001/trial.json") << R"({"rungs": [], "data": "", "fault": "unfit", "problem": "big"})";
  EXPECT_EQ(sweep_csv(SweepFolder(scratch / ".").read().value()),
            "rank,trial,status,epochs,loss,optimizer.lr\n1,0,pending,1,0.5,0.1\n2,1,unfit,,,9\n");
}

TEST(SweepFolder, RefusesDamageAndLaterFormatsButOverlooksAUsersOwnFile) {
  const support::ScratchFolder scratch;
  const SweepFolder folder(scratch / ".");
  std::ofstream(scratch / "sweep.json") << R"({"method": "bayes"})";
  EXPECT_FALSE(folder.holds_sweep());
  EXPECT_FALSE(folder.read());
  std::ofstream(scratch / "sweep.json") << R"({"format": "hpctrain-sweep", "version": 2})";
  expect_fault(fault_of([&] { folder.read(); }), ExitCode::bad_data, {"version 2", "later"});
  std::ofstream(scratch / "sweep.json") << R"({"format": "hpctr)";
  expect_fault(fault_of([&] { folder.read(); }), ExitCode::bad_data, {"sweep.json is damaged", "--fresh"});
  folder.write(two_trials());
  folder.write(1, {});
  std::ofstream(scratch / "trial-001/trial.json") << R"({"rungs": [{"step": "x"}]})";
  expect_fault(fault_of([&] { folder.read(); }), ExitCode::bad_data, {"trial-001/trial.json is damaged"});
}

}  // namespace
}  // namespace hpctrain::sweep
