#include <omp.h>

#include <array>
#include <cmath>
#include <vector>

#include "models/backends/cpu/conv/gathered_gemm.hpp"
#include "models/backends/cpu/device/parallel.hpp"
#include "models/backends/cpu/ops/operators.hpp"
#include "models/ops/fused_attention.hpp"
#include "models/ops/scalar_math.hpp"

// A thread takes a head's keys and values as floats, and then its queries a block at a time. The block's scores are
// [key][query], so each query has a lane and the softmax never reduces across lanes. No sum is shared between tasks,
// so the bits do not depend on how many there are.

namespace hpctrain::models::cpu {
namespace {

/// It is a multiple of twice every vector's width, as GatheredGemm needs.
constexpr int64_t query_block = 32;
using PerQuery = std::array<float, query_block>;

/// A matrix of floats in a task's workspace, which can be either factor of a GatheredGemm.
class FloatMatrix {
 public:
  /// It takes its place at `end`, which it moves on.
  FloatMatrix(int64_t rows, int64_t columns, int64_t& end)
      : first_(end), pitch_(round_up(columns, 2 * vector_lanes())), rows_(rows), columns_(columns) {
    end += round_up(rows * pitch_, 16);
    for (int64_t row = 0; row < rows; ++row) rows_[row] = row * pitch_;
    for (int64_t column = 0; column < columns; ++column) columns_[column] = column;
  }

  float* in(float* workspace) const { return workspace + first_; }
  int64_t pitch() const { return pitch_; }

  /// The product of this matrix's first `depth` columns with `right`.
  GatheredGemm times(const FloatMatrix& right, int64_t depth, float* workspace) const {
    return {in(workspace), rows_, std::span(columns_).first(depth), right.in(workspace), right.pitch_};
  }
  /// The product of the transpose of this matrix's first `count` columns with `right`.
  GatheredGemm transposed_times(const FloatMatrix& right, int64_t count, float* workspace) const {
    return {in(workspace), std::span(columns_).first(count), rows_, right.in(workspace), right.pitch_};
  }

 private:
  int64_t first_, pitch_;
  std::vector<int64_t> rows_, columns_;  // their offsets
};

/// Some rows of one head, in their buffer.
template <typename T>
struct HeadRows {
  HeadRows block(int64_t row) const { return {first + row * stride, stride, std::min(query_block, rows - row), width}; }

  /// Both of these pad with zeros.
  [[gnu::noinline]] void read(float* to, int64_t pitch) const {
    vectorised([=, *this] {
      for (int64_t row = 0; row < rows; ++row) {
        convert(first + row * stride, to + row * pitch, width);
        std::fill(to + row * pitch + width, to + (row + 1) * pitch, 0.0F);
      }
    });
  }
  [[gnu::noinline]] void read_transposed(float* to) const {
    if (rows < query_block) std::fill_n(to, width * query_block, 0.0F);
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = 0; i < width; ++i) to[i * query_block + row] = static_cast<float>(first[row * stride + i]);
    }
  }
  [[gnu::noinline]] void write(const float* from, int64_t pitch) const {
    vectorised([=, *this] {
      for (int64_t row = 0; row < rows; ++row) convert(from + row * pitch, first + row * stride, width);
    });
  }

  T* first;
  int64_t stride, rows, width;
};

/// All the heads of an operand in one pass.
template <typename T>
class AllHeads {
 public:
  AllHeads(const Heads& heads, const Pass& pass, const Addresses& at)
      : heads_(heads), strides_(heads.strides({pass.samples})), first_(at.of<T>(heads.buffer) + strides_.first) {}

  HeadRows<T> operator[](int64_t head) const {
    return {first_ + head / heads_.heads() * strides_.batch + head % heads_.heads() * strides_.head, strides_.row,
            heads_.rows(), heads_.width()};
  }

 private:
  const Heads& heads_;
  HeadStrides strides_;
  T* first_;
};

/// Calls `function(index, query)` for each score of a block.
template <typename Function>
void for_each_score(int64_t keys, const Function& function) {
  for (int64_t start = 0; start < keys * query_block; start += query_block) {
#pragma omp simd
    for (int query = 0; query < query_block; ++query) function(start + query, query);
  }
}

/// Turns scores into the softmax, and gives each query's log-sum-exp.
void softmax_of_block(float* scores, int64_t keys, float scale, int64_t queries, float* statistics) {
  vectorised([=] {
    PerQuery top, total{};
    top.fill(-INFINITY);
    for_each_score(keys, [&](int64_t i, int query) {
      const float score = scores[i] *= scale;
      top[query] = score > top[query] ? score : top[query];
    });
    for_each_score(keys,
                   [&](int64_t i, int query) { total[query] += scores[i] = exp_of_negative(scores[i] - top[query]); });
    for (int query = 0; query < queries; ++query) statistics[query] = top[query] + std::log(total[query]);
    for (float& each : total) each = 1 / each;
    for_each_score(keys, [&](int64_t i, int query) { scores[i] *= total[query]; });
  });
}

/// Turns scores into the softmax p, and its gradient dp into that of q k'. The sum of p * dp stands for that of dy * y,
/// which is the same but for the rounding of y.
void softmax_backward_of_block(float* scores, float* dp, int64_t keys, float scale, int64_t queries,
                               const float* statistics) {
  vectorised([=] {
    PerQuery shift{}, dot{};
    std::copy_n(statistics, queries, shift.begin());
    for_each_score(keys, [&](int64_t i, int query) {
      scores[i] = exp_of_negative(scale * scores[i] - shift[query]);
      dot[query] += scores[i] * dp[i];
    });
    for_each_score(keys, [&](int64_t i, int query) { dp[i] = scale * scores[i] * (dp[i] - dot[query]); });
  });
}

/// Divides items among the threads, each of which has `floats` of the workspace to itself.
struct AttentionTasks {
  size_t workspace_bytes(int64_t items) const { return std::min(items, threads) * floats * sizeof(float); }

  /// Calls `body(item, whether it is its thread's first, the thread's workspace)`.
  template <typename Body>
  void for_each(int64_t items, std::byte* workspace, const Body& body) const {
    const int64_t tasks = std::min(items, threads);
    for_each_task(tasks, [&](int64_t task) {
      for (int64_t first = items * task / tasks, item = first; item < items * (task + 1) / tasks; ++item)
        body(item, item == first, reinterpret_cast<float*>(workspace) + task * floats);
    });
  }

  int64_t threads = omp_get_max_threads();
  int64_t floats = 0;
};

template <typename T>
class AttentionForwardOperator final : public Operator {
 public:
  AttentionForwardOperator(AttentionForward step, const OperatorOptions& options)
      : step_(std::move(step)), largest_pass_(largest_pass(options)) {}

  size_t workspace_bytes() const override { return tasks_.workspace_bytes(blocks(largest_pass_)); }

  void run(const Pass& pass, const Addresses& at, std::byte* workspace) override {
    const AllHeads<T> q(step_.q, pass, at), k(step_.k, pass, at), v(step_.v, pass, at), y(step_.y, pass, at);
    float* statistics = at.of<float>(step_.statistics);
    tasks_.for_each(blocks(pass.samples), workspace, [&](int64_t block, bool is_first, float* own) {
      const int64_t head = block / blocks_each(), row = block % blocks_each() * query_block;
      if (is_first || row == 0) {
        k[head].read(k_.in(own), k_.pitch());
        v[head].read(v_.in(own), v_.pitch());
      }
      const HeadRows<T> queries = q[head].block(row);
      queries.read_transposed(q_transposed_.in(own));
      write_gemm(k_.times(q_transposed_, queries.width, own), p_.in(own));
      softmax_of_block(p_.in(own), step_.k.rows(), step_.scale, queries.rows, statistics + head * step_.q.rows() + row);
      write_gemm(p_.transposed_times(v_, queries.rows, own), y_.in(own));
      y[head].block(row).write(y_.in(own), y_.pitch());
    });
  }

 private:
  int64_t blocks_each() const { return ceil_div(step_.q.rows(), query_block); }
  int64_t blocks(int64_t samples) const { return step_.q.batch({samples}) * step_.q.heads() * blocks_each(); }

  AttentionForward step_;
  int64_t largest_pass_;
  AttentionTasks tasks_;
  FloatMatrix k_{step_.k.rows(), step_.k.width(), tasks_.floats}, v_{step_.v.rows(), step_.v.width(), tasks_.floats};
  FloatMatrix q_transposed_{step_.q.width(), query_block, tasks_.floats};
  FloatMatrix p_{step_.k.rows(), query_block, tasks_.floats}, y_{query_block, step_.v.width(), tasks_.floats};
};

/// A head is never divided, since all its queries add to the gradients of its keys and values.
template <typename T>
class AttentionBackwardOperator final : public Operator {
 public:
  AttentionBackwardOperator(AttentionBackward step, const OperatorOptions& options)
      : step_(std::move(step)), largest_pass_(largest_pass(options)) {}

  size_t workspace_bytes() const override { return tasks_.workspace_bytes(heads(largest_pass_)); }

  void run(const Pass& pass, const Addresses& at, std::byte* workspace) override {
    const AttentionForward& forward = step_.forward;
    const AllHeads<T> q(forward.q, pass, at), k(forward.k, pass, at), v(forward.v, pass, at), dy(step_.dy, pass, at);
    const AllHeads<T> dq(step_.dq, pass, at), dk(step_.dk, pass, at), dv(step_.dv, pass, at);
    const float* statistics = at.of<const float>(forward.statistics);
    tasks_.for_each(heads(pass.samples), workspace, [&](int64_t head, bool /*is_first*/, float* own) {
      k[head].read(k_.in(own), k_.pitch());
      v[head].read(v_.in(own), v_.pitch());
      for (int64_t row = 0; row < forward.q.rows(); row += query_block) {
        add_block(q[head].block(row), dy[head].block(row), statistics + head * forward.q.rows() + row, row == 0, own);
        dq[head].block(row).write(dq_.in(own), dq_.pitch());
      }
      dk[head].write(dk_.in(own), dk_.pitch());
      dv[head].write(dv_.in(own), dv_.pitch());
    });
  }

 private:
  int64_t heads(int64_t samples) const { return step_.dq.batch({samples}) * step_.dq.heads(); }

  void add_block(const HeadRows<T>& q, const HeadRows<T>& dy, const float* statistics, bool is_first,
                 float* own) const {
    q.read(q_.in(own), q_.pitch());
    q.read_transposed(q_transposed_.in(own));
    dy.read(dy_.in(own), dy_.pitch());
    dy.read_transposed(dy_transposed_.in(own));
    write_gemm(k_.times(q_transposed_, width_, own), p_.in(own));
    write_gemm(v_.times(dy_transposed_, value_width_, own), ds_.in(own));
    softmax_backward_of_block(p_.in(own), ds_.in(own), keys_, step_.forward.scale, q.rows, statistics);
    const auto accumulate = is_first ? write_gemm : add_gemm;
    accumulate(p_.times(dy_, q.rows, own), dv_.in(own));
    accumulate(ds_.times(q_, q.rows, own), dk_.in(own));
    write_gemm(ds_.transposed_times(k_, q.rows, own), dq_.in(own));
  }

  AttentionBackward step_;
  int64_t largest_pass_;
  int64_t keys_ = step_.dk.rows(), width_ = step_.dk.width(), value_width_ = step_.dv.width();
  AttentionTasks tasks_;
  FloatMatrix k_{keys_, width_, tasks_.floats}, dk_{keys_, width_, tasks_.floats};
  FloatMatrix v_{keys_, value_width_, tasks_.floats}, dv_{keys_, value_width_, tasks_.floats};
  FloatMatrix q_{query_block, width_, tasks_.floats}, dq_{query_block, width_, tasks_.floats};
  FloatMatrix dy_{query_block, value_width_, tasks_.floats};
  FloatMatrix q_transposed_{width_, query_block, tasks_.floats},
      dy_transposed_{value_width_, query_block, tasks_.floats};
  FloatMatrix p_{keys_, query_block, tasks_.floats}, ds_{keys_, query_block, tasks_.floats};
};

}  // namespace

OperatorPointer operator_for(const AttentionForward& step, const OperatorOptions& options) {
  return make_typed<AttentionForwardOperator>(options.precision, step, options);
}

OperatorPointer operator_for(const AttentionBackward& step, const OperatorOptions& options) {
  return make_typed<AttentionBackwardOperator>(options.precision, step, options);
}

}  // namespace hpctrain::models::cpu
