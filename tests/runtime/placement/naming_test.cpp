#include <gmock/gmock.h>

#include "tests/runtime/placement/clusters.hpp"

namespace hpctrain::placement::test {
namespace {

using Places = std::vector<int>;

TEST(VisibleDevices, EveryFormIsRead) {
  const std::vector<std::pair<std::optional<std::string>, Places>> table = {
      {std::nullopt, {0, 1, 2, 3}},
      {"", {}},
      {"-1", {}},
      {"NoDevFiles", {}},
      {"2,1", {2, 1}},
      {"2, 1,", {2, 1}},
      {"0,2,-1,1", {0, 2}},
      {"0,4,1", {0}},
      {"99999999999999999999", {}},
      {"0,0", {}},
      {"1gpu2,2ampere", {1, 2}},
      {"GPU-00010002,GPU-00010001", {2, 1}},
      {"GPU-0001", {}},
      {"GPU-00010002,1", {2}},
      {"MIG-00010002", {}},
  };
  for (const auto& [list, expected] : table) {
    EXPECT_EQ(predict_visible(list, machine(1, 4).cards), expected) << list.value_or("unset");
  }
}

TEST(VisibleDevices, ASliceThatOnlyCudaListsIsAdopted) {
  Machine host = machine(1, 1);
  ASSERT_EQ(adopt_card(host, "MIG-1234", 0, "MIG-12345678", "H100 MIG 1g.10gb"), 1);
  EXPECT_TRUE(host.cards[1].mig);
  EXPECT_EQ(find_card(host.cards, "0"), 0);
  EXPECT_EQ(find_card(host.cards, "-1"), std::nullopt);
  EXPECT_EQ(find_card(host.cards, "mig-12"), 1);
}

TEST(Grants, LabelsNameCards) {
  const std::vector<Card> cards = machine(1, 4).cards;
  for (const char* grant : {"3 1", "3,1", "gpu3  gpu1 gpu3", "GPU-3 GPU-1", "GPU-00010003 GPU-00010001"}) {
    EXPECT_TRUE(is_grant(grant)) << grant;
    EXPECT_EQ(granted_cards(grant, cards), (Places{3, 1})) << grant;
  }
  EXPECT_EQ(granted_cards("GPU1 GPU2 GPU3 GPU4", cards), (Places{0, 1, 2, 3}));
  for (const char* other : {"", " ", "2.000000", "4.000G", "-1", "left right"}) EXPECT_FALSE(is_grant(other)) << other;
}

TEST(Grants, OnlyAComplexOfGpusCounts) {
  const auto variable = [](const Variables& variables) {
    return read_environment(qsub + variables, "node1", "node1").grant_variable;
  };
  EXPECT_EQ(variable({{"SGE_HGR_GPU_MEM", "4"}, {"SGE_HGR_fpga", "0"}, {"SGE_HGR_gpu", "1"}, {"SGE_GPU", "2"}}),
            "SGE_HGR_gpu");
  EXPECT_EQ(variable({{"SGE_HGR_gpu", "1.000000"}}), "");
}

TEST(Grants, SlurmsBatchHostIsTheFirstOfItsList) {
  const auto grant_on = [](const std::string& host, const std::string& list) {
    const Variables variables = {{"SLURM_JOB_ID", "7"}, {"SLURM_JOB_GPUS", "1"}, {"SLURM_JOB_NODELIST", list}};
    return read_environment(variables, host, host).grant;
  };
  EXPECT_EQ(grant_on("gpu07.example.org", "gpu[07-09,12],fat1"), "1");
  EXPECT_EQ(grant_on("r2n5", "r[2,4]n[5-6]"), "1");
  EXPECT_EQ(grant_on("a", "a,b"), "1");
  EXPECT_EQ(grant_on("gpu08", "gpu[07-09]"), "");
}

}  // namespace
}  // namespace hpctrain::placement::test
