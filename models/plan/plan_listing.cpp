#include "models/plan/plan_listing.hpp"

#include <fmt/core.h>

#include <utility>

#include "core/columns.hpp"
#include "core/text.hpp"

namespace hpctrain::models {
namespace {

using Row = std::vector<std::string>;

const char* verb_for(Operand::Access access) {
  switch (access) {
    case Operand::Access::read: return "reads";
    case Operand::Access::write: return "writes";
    case Operand::Access::write_part: return "writes part of";
    case Operand::Access::update: break;
  }
  return "updates";
}

Row describe_operand(const Operand& operand, const Program& program, const PassSize& pass) {
  const Allocation& buffer = program.buffers[operand.buffer.id];
  const std::string use = fmt::format("{} {}", verb_for(operand.access), operand.name);
  const std::string bytes = std::to_string(operand.bytes(pass.precision));
  if (buffer.space == Allocation::Space::batch) return {use, buffer.name, "batch", "-", bytes, "-"};
  if (buffer.space == Allocation::Space::state)
    return {use, buffer.name, "state", std::to_string(buffer.offset), bytes, "-"};
  return {use,     fmt::format("%{} {}", operand.buffer.id, to_string(buffer.type.axes)),
          "arena", std::to_string(buffer.offset),
          bytes,   fmt::format("{}-{}", buffer.first, buffer.last)};
}

std::string list_program(const char* title, const Program& program, const std::vector<Bucket>& buckets,
                         const Plan& plan, const Graph& graph) {
  if (program.size() == 0) return "";
  std::vector<Row> rows{{"step", "phase", "layer", "kind", "operand", "value", "in", "offset", "bytes", "live"}};
  auto bucket = buckets.begin();
  for (size_t index = 0; index < program.size(); ++index) {
    const auto [phase, layer, kind] = program.name_step(index, graph);
    Row start{std::to_string(index), phase, layer.empty() ? "-" : layer, kind};
    for (const Operand& operand : operands_of(program.step(index), plan.largest_pass)) {
      Row& row = rows.emplace_back(std::exchange(start, Row(start.size())));
      for (std::string& cell : describe_operand(operand, program, plan.largest_pass)) row.push_back(std::move(cell));
    }
    for (; bucket != buckets.end() && bucket->ready_after == index; ++bucket) {
      rows.push_back({"", "", "-", "all-reduce", "updates gradients",
                      fmt::format("bucket {}", bucket - buckets.begin()), "state",
                      std::to_string(plan.state.reduce_buffer.offset + bucket->offset * sizeof(float)),
                      std::to_string(bucket->count * sizeof(float)), "-"});
    }
  }
  return fmt::format("\n{}: {}, arena of {} bytes{}\n", title, counted(program.size(), "step"), program.arena_bytes,
                     in_columns(rows));
}

}  // namespace

std::string list_plan(const Plan& plan, const Graph& graph) {
  return fmt::format("{} of state, {} of arena\n", format_bytes(plan.state.bytes), format_bytes(plan.arena_bytes())) +
         list_program("training", plan.training, plan.buckets, plan, graph) +
         list_program("update", plan.update, {}, plan, graph) +
         list_program("inference", plan.inference, {}, plan, graph);
}

}  // namespace hpctrain::models
