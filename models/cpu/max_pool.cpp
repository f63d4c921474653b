#include <array>
#include <vector>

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

/// The links of each index along an axis. A position's are all the sums of one link from each of its three indices.
using AxisLinks = std::vector<std::vector<PoolLink>>;

enum class LinksOf { outputs, inputs };

std::array<AxisLinks, 3> link_axes(const PoolGeometry& pool, LinksOf side) {
  const bool forward = side == LinksOf::outputs;
  const Extent& own = forward ? pool.output.extent : pool.input.extent;
  const Extent& other = forward ? pool.input.extent : pool.output.extent;
  std::array<AxisLinks, 3> links;
  int64_t pitch = pool.input.channels;
  int64_t choice_pitch = 1;
  for (const int axis : {2, 1, 0}) {
    links[axis].resize(own[axis]);
    for (int64_t output = 0; output < pool.output.extent[axis]; ++output) {
      for (int64_t tap = 0; tap < pool.window.kernel[axis]; ++tap) {
        const int64_t input = output * pool.window.stride[axis] - pool.window.padding_before[axis] + tap;
        if (input < 0 || input >= pool.input.extent[axis]) continue;
        links[axis][forward ? output : input].push_back(
            {(forward ? input : output) * pitch, static_cast<PoolChoice>(tap * choice_pitch)});
      }
    }
    pitch *= other[axis];
    choice_pitch *= pool.window.kernel[axis];
  }
  return links;
}

/// Calls `use(link)` in D,H,W order.
template <typename Use>
void for_each_link(std::span<const PoolLink> ds, std::span<const PoolLink> hs, std::span<const PoolLink> ws,
                   const Use& use) {
  for (const PoolLink& d : ds) {
    for (const PoolLink& h : hs) {
      for (const PoolLink& w : ws) use(d + h + w);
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
  explicit MaxPooler(const MaxPoolForward& step) : step_(step), links_(link_axes(step.geometry, LinksOf::outputs)) {}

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
    for (const std::vector<PoolLink>& ws : links_[2]) {
      Round round{};
      size_t filled = 0;
      size_t left = links_[0][d].size() * links_[1][h].size() * ws.size();
      bool first = true;
      for_each_link(links_[0][d], links_[1][h], ws, [&](const PoolLink& link) {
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
  std::array<AxisLinks, 3> links_;
};

/// Each input position gathers from the windows that cover it, so nothing is written twice or rounded twice.
template <typename T>
class MaxUnpooler final : public Operator {
 public:
  explicit MaxUnpooler(const MaxPoolBackward& step) : step_(step), links_(link_axes(step.geometry, LinksOf::inputs)) {}

  void run(const Pass& pass, const Addresses& buffers, std::byte* /*workspace*/) override {
    const T* dy = buffers.of<const T>(step_.dy);
    const auto* choices = buffers.of<const PoolChoice>(step_.choices);
    T* dx = buffers.of<T>(step_.dx);
    for_each_pool_row(step_.geometry.input, pass.samples, [&](int64_t sample, int64_t d, int64_t h, int64_t at) {
      const int64_t start = sample * step_.geometry.output.elements();
      gather_row(dy + start, choices + start, links_[0][d], links_[1][h], dx + at);
    });
  }

 private:
  using Links = std::span<const PoolLink>;

  void gather_row(const T* dy, const PoolChoice* choices, Links ds, Links hs, T* dx) const {
    const int64_t channels = step_.geometry.input.channels;
    const bool one_row = ds.size() == 1 && hs.size() == 1;
    const PoolLink row = one_row ? ds[0] + hs[0] : PoolLink{};
    for (const Links ws : links_[2]) {
      if (one_row && ws.size() == 1) {
        const PoolLink link = row + ws[0];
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

  void add_up(const T* dy, const PoolChoice* choices, Links ds, Links hs, Links ws, T* dx) const {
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
  std::array<AxisLinks, 3> links_;
};

}  // namespace

OperatorPointer operator_for(const MaxPoolForward& step, const OperatorOptions& options) {
  return make_typed<MaxPooler>(options.precision, step);
}

OperatorPointer operator_for(const MaxPoolBackward& step, const OperatorOptions& options) {
  return make_typed<MaxUnpooler>(options.precision, step);
}

}  // namespace hpctrain::cpu
