#include <cmath>

#include "runtime/train/stop_criteria.hpp"
#include "runtime/train/time_budget.hpp"
#include "runtime/train/weight_check.hpp"
#include "tests/support/faults.hpp"

namespace hpctrain::checkpoint::test {
namespace {

Error objection(const std::exception_ptr& fault) {
  return support::fault_of([&] {
    if (fault) std::rethrow_exception(fault);
  });
}

TEST(WeightCheck, NamesTheRankThatDiffersFromTheMajority) {
  const std::vector<float> sound{1, 2};
  const std::vector<float> flipped{1, std::nextafter(2.0F, 3.0F)};
  const train::WeightCheck good = train::check_weights(sound, {});
  const train::WeightCheck bad = train::check_weights(flipped, {});
  const std::vector<placement::RankPlacement> rank_placements{
      {0, "a"}, {.rank = 5, .host = "b", .gpu_uuid = "GPU-7"}, {6, "b"}};
  EXPECT_FALSE(train::diagnose_weights({good, good, good}, rank_placements, 5));
  support::expect_fault(objection(train::diagnose_weights({good, bad, good}, rank_placements, 5)), ExitCode::failure,
                        {"step 5", "of rank 5 on b (GPU-7) differ"});
  support::expect_fault(objection(train::diagnose_weights({good, bad}, {rank_placements[0], rank_placements[1]}, 5)),
                        ExitCode::failure, {"rank 0 on a; rank 5 on b"});
}

TEST(WeightCheck, RefusesAnOptimizerStateThatIsNotFinite) {
  const std::vector<float> weights{1};
  const std::vector<float> moments{INFINITY};
  support::expect_fault(objection(train::diagnose_weights({train::check_weights(weights, moments)}, {{}}, 9)),
                        ExitCode::failure, {"diverged at step 9"});
}

TEST(TimeBudget, TheMarginGrowsWithTheMeasuredStepsAndSaves) {
  EXPECT_FALSE(train::TimeBudget(std::nullopt, 0).is_nearly_spent(cluster::Seconds(1e9)));
  train::TimeBudget budget(cluster::Seconds(3600), 0);
  EXPECT_FALSE(budget.is_nearly_spent(cluster::Seconds(3550)));
  EXPECT_TRUE(budget.is_nearly_spent(cluster::Seconds(3590)));
  budget.note_step(cluster::Seconds(30));
  EXPECT_TRUE(budget.is_nearly_spent(cluster::Seconds(3480)));
  EXPECT_FALSE(budget.is_nearly_spent(cluster::Seconds(3300)));
  budget.note_save(cluster::Seconds(100));
  EXPECT_TRUE(budget.is_nearly_spent(cluster::Seconds(3300)));
}

TEST(TimeBudget, ALargeCheckpointIsAllowedForBeforeAnyHasBeenTimed) {
  EXPECT_TRUE(train::TimeBudget(cluster::Seconds(3600), size_t{10} << 30).is_nearly_spent(cluster::Seconds(3300)));
}

TEST(StopCriteria, IsFinishedOnlyAfterItsLastValidation) {
  const config::TrainSettings settings{.epochs = 2};
  EXPECT_FALSE(train::StopCriteria(settings, 5, true).is_finished({.step = 10, .validated_step = 5}));
  EXPECT_TRUE(train::StopCriteria(settings, 5, true).is_finished({.step = 10, .validated_step = 10}));
  EXPECT_TRUE(train::StopCriteria(settings, 5, false).is_finished({.step = 10}));
}

}  // namespace
}  // namespace hpctrain::checkpoint::test
