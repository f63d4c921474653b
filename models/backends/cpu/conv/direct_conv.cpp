#include <array>

#include "models/backends/cpu/conv/convolution.hpp"
#include "models/backends/cpu/conv/gathered_gemm.hpp"
#include "models/backends/cpu/conv/padded_input.hpp"

// This is an implicit GEMM whose columns are the output channels, so a first layer's few input channels leave no vector
// lane idle. Forward, its rows are positions and it reduces over the taps (the weights of one output channel). For the
// weight gradient, its rows are taps and it reduces over the positions.

namespace hpctrain::models::cpu {
namespace {

/// This many floats of the output, or of its gradient, are worked on at a time. They stay in the L1 cache.
constexpr int64_t chunk_floats = 4096;
constexpr int64_t most_direct_channels = 128;
constexpr int64_t longest_chunk = 192;

/// What the two directions share. The workspace holds the padded input, and then matrices of float[taps][columns].
struct DirectConv {
  DirectConv(const Convolution& step, int64_t samples)
      : convolution(step),
        conv(std::get<ConvGeometry>(step.geometry)),
        input(conv),
        input_bytes(input.bytes(samples)),
        taps(std::ssize(input.tap_offsets())),
        channels(conv.output.channels),
        columns(round_up(channels, 2 * vector_lanes())),
        chunk(std::min(longest_chunk, chunk_floats / columns / 6 * 6)) {}

  bool is_narrow() const { return channels <= vector_lanes(); }
  size_t workspace_bytes(int64_t matrices) const { return input_bytes + matrices * taps * columns * sizeof(float); }
  float* matrix(std::byte* workspace, int64_t index) const {
    return reinterpret_cast<float*>(workspace + input_bytes) + index * taps * columns;
  }

  /// Calls `body(first, offsets)` for each chunk of these positions.
  template <typename Body>
  void for_each_chunk(int64_t begin, int64_t end, const Body& body) const {
    std::array<int64_t, longest_chunk> storage;
    for (int64_t first = begin; first < end; first += chunk) {
      const std::span<int64_t> offsets(storage.data(), std::min(chunk, end - first));
      input.find_positions(first, offsets);
      body(first, offsets);
    }
  }

  /// Converts between rows of `channels` and rows of `columns`.
  template <typename From, typename To>
  void convert_rows(const From* from, int64_t from_pitch, To* to, int64_t to_pitch, int64_t rows) const {
    if (from_pitch == to_pitch) return convert(from, to, rows * channels);
    for (int64_t row = 0; row < rows; ++row) convert(from + row * from_pitch, to + row * to_pitch, channels);
  }

  Convolution convolution;
  ConvGeometry conv;
  PaddedInput input;
  size_t input_bytes;
  int64_t taps, channels, columns, chunk;
};

template <typename T>
class DirectForward final : public Operator {
 public:
  DirectForward(const Convolution& convolution, const OperatorOptions& options)
      : direct_(convolution, largest_pass(options)) {}

  size_t workspace_bytes() const override { return direct_.workspace_bytes(1); }

  void run(const Pass& pass, const Addresses& buffers, std::byte* workspace) override {
    auto* x = reinterpret_cast<float*>(workspace);
    direct_.input.fill(buffers.of<const T>(direct_.convolution.input), pass.samples, x);
    float* weights = direct_.matrix(workspace, 0);
    transpose(buffers.of<const T>(direct_.convolution.weights), weights);
    T* y = buffers.of<T>(direct_.convolution.output);
    const int64_t positions = pass.samples * direct_.conv.output.positions();
    for_each_block(positions, 8 * direct_.chunk,
                   [&](int64_t begin, int64_t end) { convolve(x, weights, begin, end, y); });
  }

 private:
  void transpose(const T* weights, float* matrix) const {
    std::fill_n(matrix, direct_.taps * direct_.columns, 0.0F);
    for (int64_t c = 0; c < direct_.channels; ++c) {
      for (int64_t tap = 0; tap < direct_.taps; ++tap)
        matrix[tap * direct_.columns + c] = static_cast<float>(*weights++);
    }
  }

  void convolve(const float* x, const float* weights, int64_t begin, int64_t end, T* y) const {
    alignas(64) std::array<float, chunk_floats> staged;
    direct_.for_each_chunk(begin, end, [&](int64_t first, std::span<const int64_t> positions) {
      T* out = y + first * direct_.channels;
      float* result = staged.data();
      if constexpr (std::is_same_v<T, float>) {
        if (direct_.columns == direct_.channels) result = out;
      }
      write_gemm({x, positions, direct_.input.tap_offsets(), weights, direct_.columns, direct_.is_narrow()}, result);
      if (result == staged.data())
        direct_.convert_rows(result, direct_.columns, out, direct_.channels, std::ssize(positions));
    });
  }

  DirectConv direct_;
};

/// A view of a tensor's samples as floats. With `pairs`, each float packs two samples' BFloat16 for the dot product.
template <typename T>
struct PackedSamples {
  void copy(int64_t pack, int64_t first, float* to, int64_t count) const {
    const T* from = values + pack * (pairs ? 2 : 1) * sample_elements + first;
    if constexpr (std::is_same_v<T, BFloat16>) {
      if (pairs && 2 * pack + 1 < samples) {
        const T* partners = from + sample_elements;
        HPCTRAIN_INDEPENDENT
        for (int64_t i = 0; i < count; ++i) to[i] = float_from_bits(uint32_t{from[i].bits} << 16 | partners[i].bits);
        return;
      }
    }
    convert(from, to, count);  // In bf16 this also pairs an odd last sample with zeros.
  }

  const T* values;
  int64_t samples, sample_elements;
  bool pairs;
};

/// Each task accumulates a partial weight gradient over its own positions, and those are then added in order.
template <typename T>
class DirectBackwardWeights final : public Operator {
 public:
  DirectBackwardWeights(const Convolution& convolution, const OperatorOptions& options)
      : pairs_(std::is_same_v<T, BFloat16> && has_bf16_vectors()),
        direct_(convolution, packs_in(largest_pass(options))),
        workspace_bytes_(direct_.workspace_bytes(tasks_for(packs_in(largest_pass(options))))) {}

  size_t workspace_bytes() const override { return workspace_bytes_; }

  void run(const Pass& pass, const Addresses& buffers, std::byte* workspace) override {
    const ConvGeometry& conv = direct_.conv;
    const PackedSamples<T> input{buffers.of<const T>(direct_.convolution.input), pass.samples, conv.input.elements(),
                                 pairs_};
    const PackedSamples<T> dy{buffers.of<const T>(direct_.convolution.output), pass.samples, conv.output.elements(),
                              pairs_};
    const int64_t packs = packs_in(pass.samples);
    auto* x = reinterpret_cast<float*>(workspace);
    direct_.input.fill_rows(packs, x, [&](auto... run) { input.copy(run...); });
    const int64_t positions = packs * conv.output.positions();
    const int64_t tasks = tasks_for(packs);
    for_each_vectorised(tasks, [&](int64_t task) {
      accumulate_gradient(x, dy, task * positions / tasks, (task + 1) * positions / tasks,
                          direct_.matrix(workspace, task));
    });
    add_partial_gradients(workspace, tasks, buffers.of<float>(direct_.convolution.weights));
  }

 private:
  int64_t packs_in(int64_t samples) const { return ceil_div(samples, pairs_ ? 2 : 1); }

  int64_t tasks_for(int64_t packs) const {
    constexpr int64_t most_tasks = 128;
    constexpr int64_t least_positions = 384;
    return std::min(most_tasks, ceil_div(packs * direct_.conv.output.positions(), least_positions));
  }

  void accumulate_gradient(const float* x, const PackedSamples<T>& dy, int64_t begin, int64_t end, float* sums) const {
    alignas(64) std::array<float, chunk_floats> staged{};
    std::fill_n(sums, direct_.taps * direct_.columns, 0.0F);
    direct_.for_each_chunk(begin, end, [&](int64_t first, std::span<const int64_t> positions) {
      stage(dy, first, std::ssize(positions), staged.data());
      (pairs_ ? add_gemm_of_pairs : add_gemm)(
          {x, direct_.input.tap_offsets(), positions, staged.data(), direct_.columns, direct_.is_narrow()}, sums);
    });
  }

  void stage(const PackedSamples<T>& dy, int64_t first, int64_t count, float* staged) const {
    const int64_t positions = direct_.conv.output.positions();
    const int64_t channels = direct_.channels;
    for (int64_t done = 0; done < count;) {
      const int64_t position = (first + done) % positions;
      const int64_t run = channels == direct_.columns ? std::min(count - done, positions - position) : 1;
      dy.copy((first + done) / positions, position * channels, staged + done * direct_.columns, run * channels);
      done += run;
    }
  }

  void add_partial_gradients(std::byte* workspace, int64_t tasks, float* dweights) const {
    const int64_t columns = direct_.columns;
    float* totals = direct_.matrix(workspace, 0);
    for_each_block(direct_.taps, /*block=*/16, [&](int64_t begin, int64_t end) {
      for (int64_t task = 1; task < tasks; ++task) {
        const float* sums = direct_.matrix(workspace, task);
        HPCTRAIN_INDEPENDENT
        for (int64_t i = begin * columns; i < end * columns; ++i) totals[i] += sums[i];
      }
      for (int64_t c = 0; c < direct_.channels; ++c) {
        for (int64_t tap = begin; tap < end; ++tap) dweights[c * direct_.taps + tap] += totals[tap * columns + c];
      }
    });
  }

  bool pairs_;
  DirectConv direct_;
  size_t workspace_bytes_;
};

}  // namespace

bool suits_direct_conv(const Convolution& convolution, const OperatorOptions& options) {
  const auto* conv = std::get_if<ConvGeometry>(&convolution.geometry);
  if (!conv || convolution.direction == Direction::backward_data || conv->groups > 1) return false;
  if (conv->output.channels > most_direct_channels) return false;
  const bool pairs_samples =
      convolution.direction == Direction::backward_weights && has_bf16_vectors() && largest_pass(options) % 2 == 0;
  // oneDNN's bf16 instructions take input channels in pairs, so only a single channel gains nothing from them.
  if (options.precision == Precision::bf16 && has_bf16_instructions() && !pairs_samples)
    return conv->input.channels == 1;
  return conv->input.channels <= 4;
}

OperatorPointer make_direct_conv(const Convolution& convolution, const OperatorOptions& options) {
  if (convolution.direction == Direction::forward)
    return make_typed<DirectForward>(options.precision, convolution, options);
  return make_typed<DirectBackwardWeights>(options.precision, convolution, options);
}

}  // namespace hpctrain::models::cpu
