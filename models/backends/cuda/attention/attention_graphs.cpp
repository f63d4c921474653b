#include "models/backends/cuda/attention/attention_graphs.hpp"

#include <fmt/core.h>

namespace hpctrain::models::cuda {
namespace {

class AttentionGraphBuilder {
 public:
  explicit AttentionGraphBuilder(const AttentionProblem& problem) : problem_(problem) {}

  OperationGraph forward() && {
#if CUDNN_VERSION >= 91300
    graph_.add_operation(CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR,
                         {{CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, heads(Id::q).descriptor},
                          {CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC, heads(Id::k).descriptor},
                          {CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, heads(Id::v).descriptor},
                          {CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC, heads(Id::y).descriptor},
                          {CUDNN_ATTR_OPERATION_SDPA_FWD_STATSDESC, floats_per_query(Id::statistics, 1).descriptor},
                          {CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC, scalar(Id::scale).descriptor}});
    return std::move(graph_);
#else
    throw Error(ExitCode::unavailable, "this program was built with a cuDNN before 9.13");
#endif
  }

  // cuDNN recognises its flash attention by this very pattern of operations, even to the multiplication by one.
  OperationGraph backward() && {
    const auto times = [this](const Tensor& x, const Tensor& b) { return graph_.pointwise(CUDNN_POINTWISE_MUL, x, b); };
    const auto minus = [this](const Tensor& x, const Tensor& b) { return graph_.pointwise(CUDNN_POINTWISE_SUB, x, b); };
    const Tensor q = heads(Id::q), k_transposed = heads(Id::k, true), dy = heads(Id::dy), scale = scalar(Id::scale);

    const Tensor row_sums = floats_per_query(Id::row_sums, 1);
    const Tensor dots = graph_.row_sums(times(dy, heads(Id::y)));
    graph_.pointwise(CUDNN_POINTWISE_MUL, dots, scalar(Id::one), row_sums);

    const Tensor scores = times(graph_.matmul(q, k_transposed), scale);
    const Tensor p = graph_.pointwise(CUDNN_POINTWISE_EXP, minus(scores, floats_per_query(Id::statistics, 1)));
    const Tensor p_transposed = graph_.transposed(p, CUDNN_DATA_BFLOAT16);
    graph_.matmul(p_transposed, dy, heads(Id::dv));

    const Tensor dp = graph_.matmul(dy, heads(Id::v, true));
    const Tensor ds = times(times(minus(dp, row_sums), p), scale);
    const Tensor ds_transposed = graph_.transposed(ds, CUDNN_DATA_BFLOAT16);
    graph_.matmul(ds_transposed, q, heads(Id::dk));

    const Tensor k = graph_.transposed(k_transposed, CUDNN_DATA_FLOAT), dq = heads(Id::dq);
    if (problem_.deterministic) {
      // cuDNN then keeps ds in its workspace, and makes dq by a product of its own.
      graph_.matmul(ds, k, dq);
    } else {
      // The blocks of keys add to these floats atomically, though the engine has no note that says so.
      const Tensor sums = graph_.matmul(ds, k, floats_per_query(Id::dq_sums, dq.sizes[3]));
      graph_.pointwise(CUDNN_POINTWISE_IDENTITY, sums, {}, dq);
    }
    return std::move(graph_);
  }

 private:
  using Id = AttentionTensor;
  using Tensor = OperationGraph::Tensor;
  using Sizes = OperationGraph::Sizes;

  Tensor heads(Id id, bool is_transposed = false) {
    const Heads& of = problem_.heads.at(id);
    const HeadStrides steps = of.strides(problem_.pass);
    Sizes sizes{of.batch(problem_.pass), of.heads(), of.rows(), of.width()};
    Sizes strides{steps.batch, steps.head, steps.row, 1};
    if (is_transposed) {
      std::swap(sizes[2], sizes[3]);
      std::swap(strides[2], strides[3]);
    }
    return graph_.in_memory(static_cast<int64_t>(id), CUDNN_DATA_BFLOAT16, sizes, strides);
  }

  Tensor floats_per_query(Id id, int64_t count) {
    const Heads& q = problem_.heads.at(Id::q);
    const Sizes sizes{q.batch(problem_.pass), q.heads(), q.rows(), count};
    return graph_.in_memory(static_cast<int64_t>(id), CUDNN_DATA_FLOAT, sizes, OperationGraph::dense_strides(sizes));
  }

  Tensor scalar(Id id) { return graph_.by_value(static_cast<int64_t>(id)); }

  const AttentionProblem& problem_;
  OperationGraph graph_;
};

}  // namespace

AttentionProblem::AttentionProblem(const AttentionForward& step, int64_t samples) : pass{samples} {
  using enum AttentionTensor;
  heads = {{q, step.q}, {k, step.k}, {v, step.v}, {y, step.y}};
}

AttentionProblem::AttentionProblem(const AttentionBackward& step, int64_t samples, bool repeats)
    : AttentionProblem(step.forward, samples) {
  using enum AttentionTensor;
  heads.insert({{dy, step.dy}, {dq, step.dq}, {dk, step.dk}, {dv, step.dv}});
  deterministic = repeats;
}

std::string AttentionProblem::key() const {
  std::string text = deterministic ? "deterministic" : "";
  for (const auto& [id, of] : heads) {
    const HeadStrides strides = of.strides(pass);
    text += fmt::format(", {} {} {} {} {} {} {}", of.batch(pass), of.heads(), of.rows(), of.width(), strides.batch,
                        strides.head, strides.row);
  }
  return text;
}

OperationGraph attention_graph(const AttentionProblem& problem) {
  return problem.is_backward() ? AttentionGraphBuilder(problem).backward() : AttentionGraphBuilder(problem).forward();
}

}  // namespace hpctrain::models::cuda
