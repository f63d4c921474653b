// What the plans of the GPU workloads ask of an H100, and the least time that follows. Nothing here is measured.

#include <fmt/core.h>

#include <algorithm>

#include "benchmarks/workloads.hpp"
#include "core/log.hpp"
#include "models/backends/fusions.hpp"
#include "models/ops/registry.hpp"
#include "models/ops/step.hpp"
#include "models/passes/pipeline.hpp"

namespace hpctrain {
namespace {

// The data sheet of the H100 SXM, without sparsity. Links are counted in one direction.
constexpr double tensor_flops = 989e12;
constexpr double fp32_flops = 67e12;
constexpr double memory_bandwidth = 3.35e12;
constexpr double nvlink_bandwidth = 450e9;

// The cluster is an assumption.
constexpr int node_gpus = 8;
constexpr double adapter_bandwidth = 50e9;
constexpr double link_efficiency = 0.8;
constexpr double latency_in_node = 30e-6;
constexpr double latency_between_nodes = 200e-6;

struct Roofline {
  models::Cost cost;
  double arithmetic_bound = 0;  ///< the seconds of the steps that arithmetic limits
  double memory_bound = 0;
  std::vector<double> ends;  ///< of each step

  double seconds() const { return arithmetic_bound + memory_bound; }

  void add(const models::Program& program, int64_t samples) {
    for (const models::Step& step : program.steps) {
      const models::Cost own = models::cost_of(step, samples, Precision::bf16);
      const double arithmetic = own.flops / (models::is_conv_or_gemm(step) ? tensor_flops : fp32_flops);
      const double memory = own.bytes / memory_bandwidth;
      (arithmetic > memory ? arithmetic_bound : memory_bound) += std::max(arithmetic, memory);
      cost += own;
      ends.push_back(seconds());
    }
  }
};

double ring_seconds(double bytes, int members, double bandwidth) {
  return 2.0 * (members - 1) / members * bytes / (link_efficiency * bandwidth);
}

// A ring within each node, and then one between the nodes for each GPU's eighth.
double all_reduce_seconds(double bytes, int gpus) {
  const int nodes = gpus / node_gpus;
  return ring_seconds(bytes, node_gpus, nvlink_bandwidth) + ring_seconds(bytes / node_gpus, nodes, adapter_bandwidth) +
         (nodes > 1 ? latency_between_nodes : latency_in_node);
}

void print_all_reduce(const models::Plan& plan, const Roofline& roofline, int gpus) {
  double busy = 0;
  double free_at = 0;
  for (const models::Bucket& bucket : plan.buckets) {
    const double seconds = all_reduce_seconds(static_cast<double>(bucket.count) * sizeof(float), gpus);
    free_at = std::max(free_at, roofline.ends[bucket.ready_after]) + seconds;
    busy += seconds;
  }
  const double exposed = std::max(0.0, free_at - roofline.ends[plan.training.steps.size() - 1]);
  const auto percent = [&](double seconds) { return 100 * seconds / (roofline.seconds() + seconds); };
  fmt::print("  all-reduce on {:<4} {:.2f} ms: {:.1f}% of the step if none is hidden, {:.1f}% if overlapped\n", gpus,
             1e3 * busy, percent(busy), percent(exposed));
}

void print_estimate(const RankWorkload& workload) {
  const models::Plan plan =
      models::make_plan(workload.task(Precision::bf16), models::cuda::fusions(), workload.samples, workload.samples);
  Roofline roofline;
  roofline.add(plan.training, workload.samples);
  roofline.add(plan.update, workload.samples);
  fmt::print("\n{}, {} samples of {} on each GPU, bf16\n", workload.model, workload.samples, to_string(workload.input));
  fmt::print("  steps of the plan  {}, each of one launch or more\n", roofline.ends.size());
  fmt::print("  work               {:.0f} GFLOP, {:.1f} GB moved\n", roofline.cost.flops / 1e9,
             roofline.cost.bytes / 1e9);
  fmt::print("  roofline           {:.2f} ms, {:.0f}% of it bound by memory: at most {:.0f} samples/s\n",
             1e3 * roofline.seconds(), 100 * roofline.memory_bound / roofline.seconds(),
             static_cast<double>(workload.samples) / roofline.seconds());
  fmt::print("  gradients          {:.1f} MB of float32, in {} buckets\n",
             static_cast<double>(plan.state.reduce_buffer.bytes) / 1e6, plan.buckets.size());
  for (const int gpus : {8, 512}) print_all_reduce(plan, roofline, gpus);
}

void print_assumptions() {
  fmt::print("Estimates of a training step, from its plan. Nothing here is measured.\n");
  fmt::print(
      "H100 SXM data sheet: {:.0f} TFLOP/s for products and {:.0f} for the rest, memory {:.2f} TB/s, NVLink {:.0f} "
      "GB/s each way.\n",
      tensor_flops / 1e12, fp32_flops / 1e12, memory_bandwidth / 1e12, nvlink_bandwidth / 1e9);
  fmt::print(
      "Assumed: {} GPUs a node, each with a network adapter of {:.0f} GB/s; rings at {:.0f}% of the links' rates;\n"
      "{:.0f} us for each bucket within a node, and {:.0f} us over many nodes.\n",
      node_gpus, adapter_bandwidth / 1e9, 100 * link_efficiency, 1e6 * latency_in_node, 1e6 * latency_between_nodes);
}

}  // namespace
}  // namespace hpctrain

int main() try {
  hpctrain::print_assumptions();
  for (const auto& workload : hpctrain::gpu_workloads) hpctrain::print_estimate(workload);
} catch (const std::exception&) {
  hpctrain::log::error(hpctrain::current_fault());
  return 1;
}
