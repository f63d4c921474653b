#include "models/weights/fine_tuning.hpp"

#include <gmock/gmock.h>

#include "tests/models/graph_of.hpp"
#include "tests/support/faults.hpp"

namespace hpctrain::models::test {
namespace {

TEST(FineTuning, APatternCoversWholePartsOfNames) {
  EXPECT_TRUE(is_covered("layer1.0.conv1", {"fc", "layer1"}));
  EXPECT_TRUE(is_covered("layer2.0.bn1", {"*.bn?"}));
  EXPECT_TRUE(is_covered("fc.weight", {"fc.weight"}));
  EXPECT_FALSE(is_covered("layer10.conv", {"layer1"}));
  EXPECT_FALSE(is_covered("layer1.0.conv1", {"conv1"}));
}

TEST(FineTuning, FreezingNeedsALayerWithWeightsAndLeavesOne) {
  Graph graph = graph_of("stem.conv: conv 2; stem.norm: batchnorm; act: relu; fc: linear 2");
  support::expect_fault(support::fault_of([&] { freeze_layers(graph, {"act"}); }), ExitCode::bad_config,
                        {"model.freeze", "'act'"});
  support::expect_fault(support::fault_of([copy = graph]() mutable { freeze_layers(copy, {"*"}); }),
                        ExitCode::bad_config, {"nothing to train"});
  freeze_layers(graph, {"stem"});
  EXPECT_FALSE(graph.has_batch_norm());
  for (const TensorSpec& spec : graph.tensors) EXPECT_EQ(spec.is_trained(), spec.name.starts_with("fc."));
}

TEST(FineTuning, OnlySkippedTensorsStartAfresh) {
  const auto specs = graph_of("a: conv 2; head: linear 3").tensors;
  const auto given = initial_tensors(graph_of("a: conv 2; fc: linear 9").tensors, 1);
  const auto drawn = [](const std::vector<TensorSpec>& some) { return initial_tensors(some, 2); };
  const auto tensors = pretrained_tensors(specs, given, "w", {"fc", "head"}, drawn);
  EXPECT_EQ(tensors.at(0).values, given.at(0).values);
  EXPECT_EQ(tensors.at(2).values, initial_tensors(specs, 2).at(2).values);
  support::expect_fault(support::fault_of([&] { pretrained_tensors(specs, given, "w", {"fc"}, drawn); }),
                        ExitCode::bad_data, {"head.weight is missing", "model.init_skip"});
  support::expect_fault(support::fault_of([&] { pretrained_tensors(specs, given, "w", {"haed"}, drawn); }),
                        ExitCode::bad_config, {"'haed'"});
}

}  // namespace
}  // namespace hpctrain::models::test
