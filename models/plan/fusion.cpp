#include "models/plan/fusion.hpp"

#include <algorithm>
#include <optional>

namespace hpctrain::models {
namespace {

// A layer's chain stays open, so that its reader can extend it, until something needs its value.
class Fuser {
 public:
  explicit Fuser(const Graph& graph)
      : graph_(graph), readers_(graph.layers.size()), node_of_(graph.layers.size()), open_(graph.layers.size()) {
    for (const Layer& reader : graph.layers) {
      for (const int input : reader.inputs) ++readers_[input];
    }
  }

  std::vector<Node> run() && {
    for (; index_ < std::ssize(graph_.layers); ++index_) {
      std::visit([this](const auto& kind) { take(kind); }, current().kind);
    }
    value_of(index_ - 1);
    return std::move(nodes_);
  }

 private:
  template <typename Kind>
  void take(const Kind& kind) {
    std::vector<int> inputs;
    for (const int input : current().inputs) inputs.push_back(value_of(input));
    constexpr bool is_conv_or_gemm = requires { kind.bias; };
    node_of_[index_] = append({kind, inputs, current().shape, index_, is_conv_or_gemm && !current().frozen});
    if constexpr (is_conv_or_gemm) {
      if (kind.bias) open_affine({Affine::bias}, node_of_[index_]);
    }
  }

  void take(const layer::BatchNorm& norm) {
    if (current().frozen || !is_only_bias(source())) {
      return open_affine({current().frozen ? Affine::running_norm : Affine::batch_norm, norm.eps}, value_of(source()));
    }
    const Node& bias = *open_[source()];
    open_affine({.affine = Affine::batch_norm, .eps = norm.eps, .bias_layer = bias.layer}, bias.inputs.front());
  }
  void take(const layer::GroupNorm& norm) {
    open_affine({Affine::group_norm, norm.eps, norm.groups}, value_of(source()));
  }

  void take(const layer::MaxPool& pool) {
    if (!can_pool(source())) return take<layer::MaxPool>(pool);
    Node chain = *open_[source()];
    auto& work = std::get<PointwiseChain>(chain.work);
    if (work.normalises()) {
      work.pool = pool.geometry;
    } else {
      chain.inputs = {append({pool, chain.inputs, current().shape, index_})};
    }
    chain.shape = current().shape;
    open_[index_] = chain;
  }

  void take(const layer::Activate& activate) {
    Node chain = can_activate(source()) ? *open_[source()] : plain_chain(value_of(source()));
    std::get<PointwiseChain>(chain.work).activation = activate.activation;
    std::get<PointwiseChain>(chain.work).factor = activate.factor;
    open_[index_] = chain;
  }

  void take(const layer::Add& /*add*/) {
    std::vector<int> terms = current().inputs;
    std::stable_partition(terms.begin(), terms.end(), [this](int term) { return can_add_to(term); });
    Node chain = can_add_to(terms[0]) ? *open_[terms[0]] : plain_chain(value_of(terms[0]));
    for (size_t term = 1; term < terms.size(); ++term) {
      if (term > 1) chain = plain_chain(append(chain));
      chain.inputs.push_back(value_of(terms[term]));
    }
    open_[index_] = chain;
  }

  void open_affine(const PointwiseChain& chain, int input) {
    open_[index_] = Node{chain, {input}, current().shape, index_, !current().frozen};
  }

  // Null unless the layer's one reader may extend it.
  const PointwiseChain* open_chain(int index) const {
    return open_[index] && readers_[index] == 1 ? &std::get<PointwiseChain>(open_[index]->work) : nullptr;
  }
  bool can_activate(int index) const {
    const PointwiseChain* chain = open_chain(index);
    return chain && chain->activation == Activation::none && !chain->pool;
  }
  bool can_add_to(int index) const { return can_activate(index) && open_[index]->inputs.size() == 1; }
  bool is_only_bias(int index) const { return can_add_to(index) && open_chain(index)->affine == Affine::bias; }
  bool can_pool(int index) const {
    const PointwiseChain* chain = open_chain(index);
    return chain && !chain->pool && open_[index]->inputs.size() == 1 && is_monotonic(chain->activation, chain->factor);
  }
  Node plain_chain(int input) const { return {PointwiseChain{}, {input}, current().shape, index_}; }

  int value_of(int index) {
    if (open_[index]) node_of_[index] = append(*open_[index]);
    open_[index].reset();
    return node_of_[index];
  }

  int append(Node node) {
    nodes_.push_back(std::move(node));
    return static_cast<int>(nodes_.size()) - 1;
  }

  const Layer& current() const { return graph_.layers[index_]; }
  int source() const { return current().inputs.front(); }

  const Graph& graph_;
  int index_ = 0;
  std::vector<int> readers_;
  std::vector<int> node_of_;
  std::vector<std::optional<Node>> open_;
  std::vector<Node> nodes_;
};

}  // namespace

std::vector<Node> fuse(const Graph& graph) { return Fuser(graph).run(); }

}  // namespace hpctrain::models
