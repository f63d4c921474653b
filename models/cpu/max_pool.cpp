#include <array>

#include "models/cpu/operators.hpp"
#include "models/cpu/parallel.hpp"

namespace hpctrain::cpu {
namespace {

/// That a window covers an input position, seen from either side: the element at which the other side's channels
/// start, and the position's place in the window.
struct PoolLink {
  int64_t offset;
  PoolChoice choice;
};

PoolLink operator+(const PoolLink& a, const PoolLink& b) {
  return {a.offset + b.offset, static_cast<PoolChoice>(a.choice + b.choice)};
}

/// The links of an index along one axis. A position's are all the sums of one link from each of its three indices.
struct Links {
  PoolLink first, step;
  int64_t count;
};

/// Works links out as they are needed, since a table for a long 1-D sample would outgrow the sample.
struct PoolAxis {
  /// An index of the padded input, as a number of whole strides and the rest.
  struct Cell {
    int64_t strides, rest;
  };

  Links of_output(int64_t output) const {
    const int64_t origin = output * stride - padding;
    const int64_t begin = std::max<int64_t>(0, -origin);
    return {link(origin + begin, begin), link(1, 1), std::min(kernel, others - origin) - begin};
  }

  Cell cell_of(int64_t input) const { return {(input + padding) / stride, (input + padding) % stride}; }
  Cell after(const Cell& cell) const {
    return cell.rest + 1 < stride ? Cell{cell.strides, cell.rest + 1} : Cell{cell.strides + 1, 0};
  }

  Links of_input(const Cell& cell) const {
    const int64_t windows = whole_strides + (cell.rest < kernel - whole_strides * stride ? 1 : 0);
    const int64_t begin = std::max<int64_t>(0, cell.strides + 1 - windows);
    return {link(begin, cell.rest + (cell.strides - begin) * stride), link(1, -stride),
            std::min(others, cell.strides + 1) - begin};
  }

  PoolLink link(int64_t other, int64_t tap) const {
    return {other * pitch, static_cast<PoolChoice>(tap * choice_pitch)};
  }

  int64_t kernel, stride, padding, whole_strides;
  int64_t others;  ///< the length on the side that links lead to
  int64_t pitch, choice_pitch;
};

std::array<PoolAxis, 3> axes_leading_to(const Shape& other, const Window& window) {
  std::array<PoolAxis, 3> axes{};
  int64_t pitch = other.channels;
  int64_t choice_pitch = 1;
  for (const int axis : {2, 1, 0}) {
    const int64_t kernel = window.kernel[axis];
    const int64_t stride = window.stride[axis];
    axes[axis] = {kernel, stride,      window.padding_before[axis], kernel / stride, other.extent[axis],
                  pitch,  choice_pitch};
    pitch *= other.extent[axis];
    choice_pitch *= kernel;
  }
  return axes;
}

/// Calls `use(link)` in D,H,W order.
template <typename Use>
void for_each_link(const Links& ds, const Links& hs, const Links& ws, const Use& use) {
  PoolLink plane = ds.first + hs.first + ws.first;
  for (int64_t d = 0; d < ds.count; ++d, plane = plane + ds.step) {
    PoolLink row = plane;
    for (int64_t h = 0; h < hs.count; ++h, row = row + hs.step) {
      PoolLink link = row;
      for (int64_t w = 0; w < ws.count; ++w, link = link + ws.step) use(link);
    }
  }
}

/// Calls `body(sample, d, h, element)` for each row of a pass, vectorised and in parallel.
template <typename Body>
void for_each_pool_row(const Shape& shape, int64_t samples, const Body& body) {
  const Extent& extent = shape.extent;
  const int64_t row_elements = extent.w * shape.channels;
  for_each_block(samples * extent.d * extent.h, items_in_task(row_elements), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t plane = row / extent.h;
      body(plane / extent.d, plane % extent.d, row % extent.h, row * row_elements);
    }
  });
}

/// For a value that came from a T, and so needs no rounding.
template <typename T>
T narrow_exactly(float value) {
  if constexpr (std::is_same_v<T, float>) {
    return value;
  } else {
    T narrow;
    narrow.bits = static_cast<uint16_t>(bits_of(value) >> 16);
    return narrow;
  }
}

template <typename T>
class MaxPooler final : public Operator {
 public:
  explicit MaxPooler(const MaxPoolForward& step)
      : step_(step), axes_(axes_leading_to(step.geometry.input, step.geometry.window)) {}

  void run(const Pass& pass, const Addresses& buffers, std::byte* /*workspace*/) override {
    const T* x = buffers.of<const T>(step_.x);
    T* y = buffers.of<T>(step_.y);
    auto* choices = buffers.of<PoolChoice>(step_.choices);
    for_each_pool_row(step_.geometry.output, pass.samples, [&](int64_t sample, int64_t d, int64_t h, int64_t at) {
      const T* input = x + sample * step_.geometry.input.elements();
      if (choices) return pool_row<true>(input, d, h, y + at, choices + at);
      pool_row<false>(input, d, h, y + at, nullptr);
    });
  }

 private:
  /// The values that one loop over the channels compares, so that the commonest window takes a single loop.
  using Round = std::array<PoolLink, 4>;

  template <bool chooses>
  void pool_row(const T* x, int64_t d, int64_t h, T* y, PoolChoice* choices) const {
    const int64_t channels = step_.geometry.input.channels;
    const PoolAxis along = axes_[2];
    const Links ds = axes_[0].of_output(d);
    const Links hs = axes_[1].of_output(h);
    for (int64_t w = 0; w < step_.geometry.output.extent.w; ++w) {
      const Links ws = along.of_output(w);
      Round round{};
      size_t filled = 0;
      int64_t left = ds.count * hs.count * ws.count;
      bool first = true;
      for_each_link(ds, hs, ws, [&](const PoolLink& link) {
        round[filled++] = link;
        if (--left > 0 && filled < round.size()) return;
        while (filled < round.size()) round[filled++] = link;
        if (first) compare<chooses, true>(x, round, channels, y, choices);
        if (!first) compare<chooses, false>(x, round, channels, y, choices);
        first = false;
        filled = 0;
      });
      y += channels;
      if constexpr (chooses) choices += channels;
    }
  }

  template <bool chooses, bool first>
  static void compare(const T* x, const Round round, int64_t channels, T* y, PoolChoice* choices) {
    HPCTRAIN_INDEPENDENT
    for (int64_t c = 0; c < channels; ++c) {
      auto best = static_cast<float>(first ? x[round[0].offset + c] : y[c]);
      int32_t choice = chooses && !first ? choices[c] : round[0].choice;
      const auto challenge = [&](const PoolLink& link) {
        const auto value = static_cast<float>(x[link.offset + c]);
        const int32_t place = link.choice;
        const bool wins = (value > best) | __builtin_isnan(value);
        best = wins ? value : best;
        choice = wins ? place : choice;
      };
      if constexpr (!first) challenge(round[0]);
      challenge(round[1]);
      challenge(round[2]);
      challenge(round[3]);
      y[c] = narrow_exactly<T>(best);
      if constexpr (chooses) choices[c] = static_cast<PoolChoice>(choice);
    }
  }

  MaxPoolForward step_;
  std::array<PoolAxis, 3> axes_;
};

/// Each input position gathers from the windows that cover it, so nothing is written twice or rounded twice.
template <typename T>
class MaxUnpooler final : public Operator {
 public:
  explicit MaxUnpooler(const MaxPoolBackward& step)
      : step_(step), axes_(axes_leading_to(step.geometry.output, step.geometry.window)) {}

  void run(const Pass& pass, const Addresses& buffers, std::byte* /*workspace*/) override {
    const T* dy = buffers.of<const T>(step_.dy);
    const auto* choices = buffers.of<const PoolChoice>(step_.choices);
    T* dx = buffers.of<T>(step_.dx);
    for_each_pool_row(step_.geometry.input, pass.samples, [&](int64_t sample, int64_t d, int64_t h, int64_t at) {
      const int64_t start = sample * step_.geometry.output.elements();
      gather_row(dy + start, choices + start, d, h, dx + at);
    });
  }

 private:
  void gather_row(const T* dy, const PoolChoice* choices, int64_t d, int64_t h, T* dx) const {
    const int64_t channels = step_.geometry.input.channels;
    const PoolAxis along = axes_[2];
    const Links ds = axes_[0].of_input(axes_[0].cell_of(d));
    const Links hs = axes_[1].of_input(axes_[1].cell_of(h));
    const bool one_row = ds.count == 1 && hs.count == 1;
    PoolAxis::Cell cell = along.cell_of(0);
    for (int64_t w = 0; w < step_.geometry.input.extent.w; ++w, cell = along.after(cell)) {
      const Links ws = along.of_input(cell);
      if (one_row && ws.count == 1) {
        const PoolLink link = ds.first + hs.first + ws.first;
        select(dy + link.offset, choices + link.offset, link.choice, channels, dx);
      } else {
        add_up(dy, choices, ds, hs, ws, dx);
      }
      dx += channels;
    }
  }

  static void select(const T* dy, const PoolChoice* choices, PoolChoice own, int64_t channels, T* dx) {
    HPCTRAIN_INDEPENDENT
    for (int64_t c = 0; c < channels; ++c) {
      if constexpr (std::is_same_v<T, float>) {
        const float gradient = dy[c];
        dx[c] = choices[c] == own ? gradient : 0.0F;
      } else {
        const uint16_t bits = dy[c].bits;
        dx[c].bits = choices[c] == own ? bits : 0;
      }
    }
  }

  void add_up(const T* dy, const PoolChoice* choices, const Links& ds, const Links& hs, const Links& ws, T* dx) const {
    constexpr int64_t chunk = 512;
    const int64_t channels = step_.geometry.input.channels;
    std::array<float, chunk> sums;
    for (int64_t first = 0; first < channels; first += chunk) {
      const int64_t count = std::min(chunk, channels - first);
      std::fill_n(sums.data(), count, 0.0F);
      for_each_link(ds, hs, ws, [&](const PoolLink link) {
        HPCTRAIN_INDEPENDENT
        for (int64_t c = 0; c < count; ++c) {
          const auto gradient = static_cast<float>(dy[link.offset + first + c]);
          sums[c] += choices[link.offset + first + c] == link.choice ? gradient : 0.0F;
        }
      });
      convert(sums.data(), dx + first, count);
    }
  }

  MaxPoolBackward step_;
  std::array<PoolAxis, 3> axes_;
};

}  // namespace

OperatorPointer operator_for(const MaxPoolForward& step, const OperatorOptions& options) {
  return make_typed<MaxPooler>(options.precision, step);
}

OperatorPointer operator_for(const MaxPoolBackward& step, const OperatorOptions& options) {
  return make_typed<MaxUnpooler>(options.precision, step);
}

}  // namespace hpctrain::cpu
