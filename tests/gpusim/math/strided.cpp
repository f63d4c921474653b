#include "tests/gpusim/math/strided.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "tests/gpusim/math/matrix.hpp"

namespace gpusim {
namespace {

/// Calls `body` with the index of the first element of each row.
template <typename Body>
void for_each_row(const Strided::Sizes& sizes, const Body& body) {
  for (std::int64_t row = 0; row < sizes[0] * sizes[1] * sizes[2]; ++row)
    body(Strided::Sizes{row / sizes[2] / sizes[1], row / sizes[2] % sizes[1], row % sizes[2], 0});
}

std::int64_t step_in_row(const Strided& tensor) { return tensor.sizes[3] == 1 ? 0 : tensor.strides[3]; }

float apply(Pointwise mode, float x, float b) {
  switch (mode) {
    case Pointwise::exp: return std::exp(x);
    case Pointwise::add: return x + b;
    case Pointwise::sub: return x - b;
    case Pointwise::mul: return x * b;
    case Pointwise::identity: break;
  }
  return x;
}

Strided dense(const Strided::Sizes& sizes) {
  return {sizes, {sizes[1] * sizes[2] * sizes[3], sizes[2] * sizes[3], sizes[3], 1}};
}

}  // namespace

Strided::Strided(const Sizes& lengths, const Sizes& steps)
    : sizes(lengths), strides(steps), values(span(lengths, steps), NAN) {}

std::int64_t Strided::span(const Sizes& lengths, const Sizes& steps) {
  std::int64_t count = 1;
  for (std::size_t i = 0; i < lengths.size(); ++i) count += (lengths[i] - 1) * steps[i];
  return count;
}

std::int64_t Strided::offset(const Sizes& index) const {
  std::int64_t sum = 0;
  for (std::size_t i = 0; i < sizes.size(); ++i) sum += sizes[i] == 1 ? 0 : index[i] * strides[i];
  return sum;
}

void Strided::load_from(void* data, Number type) {
  std::vector<float> row(sizes[3]);
  for_each_row(sizes, [&](const Sizes& index) {
    const std::int64_t first = offset(index);
    load({data, type, first, strides[3], sizes[3]}, row.data());
    for (std::int64_t i = 0; i < sizes[3]; ++i) values[first + i * strides[3]] = row[i];
  });
}

void Strided::store_to(void* data, Number type) const {
  std::vector<float> row(sizes[3]);
  for_each_row(sizes, [&](const Sizes& index) {
    const std::int64_t first = offset(index);
    for (std::int64_t i = 0; i < sizes[3]; ++i) row[i] = values[first + i * strides[3]];
    blend(row.data(), 1, 0, {data, type, first, strides[3], sizes[3]});
  });
}

void Strided::round_to(Number type) {
  if (type == Number::f32) return;
  for (float& value : values) value = round_mantissa(value, type == Number::bf16 ? 16 : 13);
}

void pointwise(Pointwise mode, const Strided& x, const Strided& b, Strided& y) {
  for_each_row(y.sizes, [&](const Strided::Sizes& index) {
    const float *first = &x.values[x.offset(index)], *second = &b.values[b.offset(index)];
    float* to = &y.values[y.offset(index)];
    for (std::int64_t i = 0; i < y.sizes[3]; ++i)
      to[i * y.strides[3]] = apply(mode, first[i * step_in_row(x)], second[i * step_in_row(b)]);
  });
}

void reduce_by_sum(const Strided& x, Strided& y) {
  std::ranges::fill(y.values, 0.0F);
  for_each_row(x.sizes, [&](const Strided::Sizes& index) {
    const float* from = &x.values[x.offset(index)];
    float* to = &y.values[y.offset(index)];
    for (std::int64_t i = 0; i < x.sizes[3]; ++i) to[i * step_in_row(y)] += from[i * x.strides[3]];
  });
}

void matmul(Strided a, Strided b, Number type, std::int64_t first_term, Strided& c) {
  a.round_to(type);
  b.round_to(type);
  const std::int64_t rows = c.sizes[2], columns = c.sizes[3], depth = a.sizes[3];
  for_each_row({c.sizes[0], c.sizes[1], 1, 1}, [&](const Strided::Sizes& index) {
    const float *first = &a.values[a.offset(index)], *second = &b.values[b.offset(index)];
    Matrix left(rows, depth), right(depth, columns), product(rows, columns);
    for (std::int64_t k = 0; k < depth; ++k) {
      const std::int64_t term = (first_term + k) % depth;
      for (std::int64_t i = 0; i < rows; ++i) left.row(i)[k] = first[i * a.strides[2] + term * a.strides[3]];
      for (std::int64_t j = 0; j < columns; ++j) right.row(k)[j] = second[term * b.strides[2] + j * b.strides[3]];
    }
    multiply_add({left.row(0), rows, depth, left.stride(), 1}, right, product);
    float* to = &c.values[c.offset(index)];
    for (std::int64_t i = 0; i < rows; ++i) {
      for (std::int64_t j = 0; j < columns; ++j) to[i * c.strides[2] + j * c.strides[3]] = product.row(i)[j];
    }
  });
}

void attention_forward(const Strided& q, Strided k, const Strided& v, float scale, Number type, Strided& o,
                       Strided& stats) {
  const std::int64_t keys = k.sizes[2];
  std::swap(k.sizes[2], k.sizes[3]);
  std::swap(k.strides[2], k.strides[3]);
  Strided scores = dense({q.sizes[0], q.sizes[1], q.sizes[2], keys}), shares = dense(stats.sizes);
  matmul(q, std::move(k), type, 0, scores);
  for_each_row(scores.sizes, [&](const Strided::Sizes& index) {
    float* row = &scores.values[scores.offset(index)];
    float top = -INFINITY, sum = 0;
    for (std::int64_t i = 0; i < keys; ++i) top = std::max(top, row[i] *= scale);
    for (std::int64_t i = 0; i < keys; ++i) sum += row[i] = std::exp(row[i] - top);
    stats.values[stats.offset(index)] = top + std::log(sum);
    shares.values[shares.offset(index)] = 1 / sum;
  });
  matmul(std::move(scores), v, type, 0, o);
  pointwise(Pointwise::mul, o, shares, o);
}

}  // namespace gpusim
