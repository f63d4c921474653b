#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "models/passes/graph_passes.hpp"

// The pass plays the graph through under a limit on memory, as Dynamic Tensor Rematerialization does (Kirisame and
// others, 2021), but ahead of time and so knowing when each value is next read. It tries several limits.

namespace hpctrain::models::passes {
namespace {

/// How much work may be added, as a fraction of the graph's FLOPs in GEMMs and of its memory traffic.
constexpr double most_extra_flops = 0.3, most_extra_traffic = 0.35;
/// A choice looks at no more values than this, nor at more of each one's ancestors, so that the pass takes linear time.
constexpr size_t most_candidates = 64;
constexpr int most_ancestors = 32;

/// What the simulation needs to know of a graph. Sizes are for a pass in which the samples outweigh all else.
struct Facts {
  explicit Facts(const Graph& graph)
      : bytes(graph.value_count()), reads(graph.value_count()), recipes(graph.value_count()) {
    for (size_t index = 0; index < graph.nodes().size(); ++index) {
      const Node& node = graph.nodes()[index];
      for (const Value input : node.inputs) {
        if (input) reads[input.id].push_back(index);
      }
    }
    for (const Node& node : graph.nodes()) {
      for (const Value output : node.outputs) {
        const Type& type = graph.type(output);
        if (!reads[output.id].empty()) bytes[output.id] = type.bytes({1024, 16, Precision::bf16});
      }
      all += cost(node);
      if (node.origin.phase == Origin::Phase::forward) recipes[node.outputs[0].id] = node.op->recomputation(node);
    }
  }

  Cost cost(const Node& node) const {
    Cost total{node.op->gemm_flops()};
    for (const Values* values : {&node.inputs, &node.outputs}) {
      for (const Value value : *values) total.bytes += value ? bytes[value.id] : 0;
    }
    return total;
  }
  /// The node's part in the whole graph's work.
  double weight(const Node& node) const {
    return cost(node).flops / std::max(all.flops, 1.0) + cost(node).bytes / std::max(all.bytes, 1.0);
  }

  // These three are by Value::id.
  std::vector<double> bytes;
  std::vector<std::vector<size_t>> reads;    ///< the nodes that read it, ascending
  std::vector<std::optional<Node>> recipes;  ///< the node that makes it again, if there can be one
  Cost all;
};

class Simulation {
 public:
  /// `value` is made again just before the node `before`.
  struct Recomputation {
    size_t before;
    Value value;
  };

  Simulation(const Graph& graph, const Facts& facts, double limit)
      : facts_(facts), limit_(limit), place_(graph.value_count(), absent), locks_(graph.value_count()) {
    for (; now_ < graph.nodes().size() && is_affordable(); ++now_) run(graph.nodes()[now_], now_ + 1);
  }

  bool is_affordable() const {
    return extra_.flops <= most_extra_flops * facts_.all.flops && extra_.bytes <= most_extra_traffic * facts_.all.bytes;
  }

  double peak = 0;
  std::vector<Recomputation> recomputations;

 private:
  static constexpr size_t absent = std::numeric_limits<size_t>::max();

  /// Afterwards it frees each input that no node from `next` on reads.
  void run(const Node& node, size_t next) {
    for (const Value input : node.inputs) {
      if (!input) continue;
      ++locks_[input.id];
      if (is_missing(input) && is_affordable()) recompute(input);
    }
    for (const Value output : node.outputs) held_ += facts_.bytes[output.id];
    while (held_ > limit_ && evict_one()) continue;
    peak = std::max(peak, held_);
    for (const Value output : node.outputs) {
      if (facts_.bytes[output.id] > 0) enter(output);
    }
    for (const Value input : node.inputs) {
      if (input && --locks_[input.id] == 0 && next_read(input, next) == absent) release(input);
    }
  }

  void recompute(Value value) {
    const Node& recipe = *facts_.recipes[value.id];
    extra_ += facts_.cost(recipe);
    run(recipe, now_);
    recomputations.push_back({now_, value});
  }

  /// Drops the value that frees the most bytes for the longest time, for the work of making it again.
  bool evict_one() {
    Value best;
    double best_gain = 0;
    for (size_t place = 0; place < resident_.size(); place += 1 + resident_.size() / most_candidates) {
      const Value value = resident_[place];
      if (!facts_.recipes[value.id] || locks_[value.id] > 0) continue;
      const size_t needed_at = next_read(value, now_);
      int ancestors = 0;
      const double gain =
          facts_.bytes[value.id] * static_cast<double>(needed_at - now_) / work_to_remake(value, needed_at, ancestors);
      if (gain <= best_gain) continue;
      best = value;
      best_gain = gain;
    }
    if (best) release(best);
    return static_cast<bool>(best);
  }

  /// It includes the work for each ancestor that will be gone by the node `when`.
  double work_to_remake(Value value, size_t when, int& ancestors) const {
    if (++ancestors > most_ancestors) return 1;
    const Node& recipe = *facts_.recipes[value.id];
    double work = facts_.weight(recipe);
    for (const Value input : recipe.inputs) {
      if (input && facts_.recipes[input.id] && (is_missing(input) || next_read(input, when) == absent))
        work += work_to_remake(input, when, ancestors);
    }
    return work;
  }

  size_t next_read(Value value, size_t from) const {
    const auto read = std::ranges::lower_bound(facts_.reads[value.id], from);
    return read == facts_.reads[value.id].end() ? absent : *read;
  }
  /// What cannot be made again simply lives on until its last reader, even if that is a recomputation.
  bool is_missing(Value value) const { return facts_.recipes[value.id] && place_[value.id] == absent; }

  void enter(Value value) {
    place_[value.id] = resident_.size();
    resident_.push_back(value);
  }
  void release(Value value) {
    if (place_[value.id] == absent) return;
    held_ -= facts_.bytes[value.id];
    place_[resident_.back().id] = place_[value.id];
    resident_[place_[value.id]] = resident_.back();
    resident_.pop_back();
    place_[value.id] = absent;
  }

  const Facts& facts_;
  double limit_;
  size_t now_ = 0;
  double held_ = 0;
  Cost extra_;
  Values resident_;
  std::vector<size_t> place_;  // in `resident_`, by Value::id
  std::vector<int> locks_;     // by Value::id: how many nodes that are being run read it
};

std::vector<Simulation::Recomputation> choose_recomputations(const Graph& graph, const Facts& facts) {
  const double whole = Simulation(graph, facts, std::numeric_limits<double>::infinity()).peak;
  double lowest = whole;
  std::vector<Simulation::Recomputation> best;
  const auto try_limit = [&](double limit) {
    Simulation trial(graph, facts, limit);
    if (!trial.is_affordable() || trial.peak >= lowest) return;
    lowest = trial.peak;
    best = std::move(trial.recomputations);
  };
  // A lower limit need not give a lower peak or more work, so it tries a coarse range and then a fine one.
  for (int step = 1; step <= 24; ++step) try_limit(whole * std::pow(0.85, step));
  const double coarse = lowest;
  for (int step = 1; step <= 12; ++step) try_limit(coarse * (1 - 0.0125 * step));
  return best;
}

}  // namespace

Graph recompute(Graph graph) {
  const Facts facts(graph);
  const std::vector<Simulation::Recomputation> chosen = choose_recomputations(graph, facts);
  Values latest(graph.value_count());
  const auto latest_copies = [&](Values values) {
    for (Value& value : values) value = value && latest[value.id] ? latest[value.id] : value;
    return values;
  };
  auto next = chosen.begin();
  std::vector<Node> nodes = graph.take_nodes();
  for (size_t index = 0; index < nodes.size(); ++index) {
    for (; next != chosen.end() && next->before == index; ++next) {
      const Node& recipe = *facts.recipes[next->value.id];
      graph.origin = {Origin::Phase::recompute, recipe.origin.layer};
      latest[next->value.id] = graph.add_node(recipe.op, latest_copies(recipe.inputs)).front();
    }
    nodes[index].inputs = latest_copies(std::move(nodes[index].inputs));
    graph.put_back(std::move(nodes[index]));
  }
  return graph;
}

}  // namespace hpctrain::models::passes
