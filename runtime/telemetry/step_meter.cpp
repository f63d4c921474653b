#include "runtime/telemetry/step_meter.hpp"

#include <utility>

namespace hpctrain::telemetry {
namespace {

class MeteredOperator final : public models::Operator {
 public:
  MeteredOperator(std::unique_ptr<models::Operator> inner, const models::Step& step, Precision precision,
                  Timeline& timeline, cluster::Seconds& gap_before, cluster::Seconds& all_reduce, TimeAndWork& spent)
      : inner_(std::move(inner)),
        step_(step),
        precision_(precision),
        timeline_(timeline),
        gap_before_(gap_before),
        all_reduce_(all_reduce),
        spent_(spent) {}

  void run(const models::Pass& pass, const models::Addresses& buffers, std::byte* workspace) override {
    spent_.cost += models::cost_of(step_, pass.samples, precision_);
    timeline_.mark(gap_before_);
    inner_->run(pass, buffers, workspace);
    timeline_.mark(spent_.time);
  }

  void start_shared(const models::Pass& pass, const models::Addresses& buffers, std::byte* workspace,
                    const models::SharedSums& sums) override {
    spent_.cost += models::cost_of(step_, pass.samples, precision_);
    timeline_.mark(gap_before_);
    inner_->start_shared(pass, buffers, workspace, sums);
    timeline_.mark(spent_.time);
  }

  void finish_shared(const models::Pass& pass, const models::Addresses& buffers, std::byte* workspace,
                     const models::SharedSums& sums) override {
    timeline_.mark(all_reduce_);
    inner_->finish_shared(pass, buffers, workspace, sums);
    timeline_.mark(spent_.time);
  }

 private:
  std::unique_ptr<models::Operator> inner_;
  const models::Step& step_;
  Precision precision_;
  Timeline& timeline_;
  cluster::Seconds& gap_before_;
  cluster::Seconds& all_reduce_;
  TimeAndWork& spent_;
};

}  // namespace

StepMeter::StepMeter(models::Engine& engine, const models::Task& task, std::unique_ptr<Timeline> timeline,
                     bool host_sums)
    : timeline_(std::move(timeline)) {
  models::CompiledPlan& compiled = engine.compiled();
  const models::Plan& plan = compiled.plan;
  rows_.reserve(3 + plan.training.size() + plan.update.size());
  const auto add_gap = [this](const char* kind) -> cluster::Seconds& {
    return rows_.emplace_back(ProfileRow{.name = {.kind = kind}}).spent.time;
  };
  cluster::Seconds& data = add_gap("wait for data");
  cluster::Seconds& all_reduce = add_gap("all-reduce");
  cluster::Seconds& between = add_gap("between steps");

  const auto meter = [&](const models::Program& program, models::Operators& operators, cluster::Seconds& before_first,
                         cluster::Seconds& before_others) {
    for (size_t index = 0; index < program.size(); ++index) {
      const int layer = program.origins[index].layer;
      ProfileRow& row = rows_.emplace_back(
          ProfileRow{program.name_step(index, task.graph), layer < 0 ? "" : to_string(task.graph.layer_shape(layer))});
      // A rank that gets no samples has no operators for them.
      if (operators.empty()) continue;
      operators[index] = std::make_unique<MeteredOperator>(
          std::move(operators[index]), program.step(index), task.precision, *timeline_,
          index == 0 ? before_first : before_others, all_reduce, row.spent);
    }
  };
  meter(plan.training, compiled.training, data, host_sums ? all_reduce : between);
  meter(plan.update, compiled.update, all_reduce, between);
}

std::vector<ProfileRow> StepMeter::take_rows() {
  timeline_->settle();
  std::vector<ProfileRow> rows = rows_;
  for (ProfileRow& row : rows_) row.spent = {};
  return rows;
}

}  // namespace hpctrain::telemetry
