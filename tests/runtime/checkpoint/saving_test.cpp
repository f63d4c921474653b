#include <cmath>

#include "runtime/train/stop_criteria.hpp"
#include "runtime/train/time_budget.hpp"
#include "runtime/train/weight_check.hpp"
#include "tests/support/faults.hpp"

namespace hpctrain::test {
namespace {

Error objection(const std::exception_ptr& fault) {
  return test::fault_of([&] {
    if (fault) std::rethrow_exception(fault);
  });
}

TEST(WeightCheck, NamesTheRankThatDiffersFromTheMajority) {
  const std::vector<float> sound{1, 2};
  const std::vector<float> flipped{1, std::nextafter(2.0F, 3.0F)};
  const WeightCheck good = check_weights(sound, {});
  const WeightCheck bad = check_weights(flipped, {});
  const std::vector<RankPlacement> rank_placements{{0, "a"}, {.rank = 5, .host = "b", .gpu_uuid = "GPU-7"}, {6, "b"}};
  EXPECT_FALSE(diagnose_weights({good, good, good}, rank_placements, 5));
  expect_fault(objection(diagnose_weights({good, bad, good}, rank_placements, 5)), ExitCode::failure,
               {"step 5", "of rank 5 on b (GPU-7) differ"});
  expect_fault(objection(diagnose_weights({good, bad}, {rank_placements[0], rank_placements[1]}, 5)), ExitCode::failure,
               {"rank 0 on a; rank 5 on b"});
}

TEST(WeightCheck, RefusesAnOptimizerStateThatIsNotFinite) {
  const std::vector<float> weights{1};
  const std::vector<float> moments{INFINITY};
  expect_fault(objection(diagnose_weights({check_weights(weights, moments)}, {{}}, 9)), ExitCode::failure,
               {"diverged at step 9"});
}

TEST(TimeBudget, TheMarginGrowsWithTheMeasuredStepsAndSaves) {
  EXPECT_FALSE(TimeBudget(std::nullopt, 0).is_nearly_spent(Seconds(1e9)));
  TimeBudget budget(Seconds(3600), 0);
  EXPECT_FALSE(budget.is_nearly_spent(Seconds(3550)));
  EXPECT_TRUE(budget.is_nearly_spent(Seconds(3590)));
  budget.note_step(Seconds(30));
  EXPECT_TRUE(budget.is_nearly_spent(Seconds(3480)));
  EXPECT_FALSE(budget.is_nearly_spent(Seconds(3300)));
  budget.note_save(Seconds(100));
  EXPECT_TRUE(budget.is_nearly_spent(Seconds(3300)));
}

TEST(TimeBudget, ALargeCheckpointIsAllowedForBeforeAnyHasBeenTimed) {
  EXPECT_TRUE(TimeBudget(Seconds(3600), size_t{10} << 30).is_nearly_spent(Seconds(3300)));
}

TEST(StopCriteria, IsFinishedOnlyAfterItsLastValidation) {
  const TrainSettings settings{.epochs = 2};
  EXPECT_FALSE(StopCriteria(settings, 5, true).is_finished({.step = 10, .validated_step = 5}));
  EXPECT_TRUE(StopCriteria(settings, 5, true).is_finished({.step = 10, .validated_step = 10}));
  EXPECT_TRUE(StopCriteria(settings, 5, false).is_finished({.step = 10}));
}

}  // namespace
}  // namespace hpctrain::test
