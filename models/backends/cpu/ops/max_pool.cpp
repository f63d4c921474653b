#include "models/backends/cpu/ops/max_pool.hpp"

#include <array>
#include <span>
#include <utility>

#include "models/backends/cpu/device/lanes.hpp"
#include "models/backends/cpu/ops/operators.hpp"
#include "models/ops/max_pool.hpp"

namespace hpctrain::models::cpu {
namespace {

/// A link pairs an input position with a window that covers it. `offset` is the element at which the linked position's
/// channels start, in the input or the output, and `choice` is the input position's index in the window.
struct PoolLink {
  int64_t offset;
  uint32_t choice;
};

PoolLink operator+(const PoolLink& a, const PoolLink& b) { return {a.offset + b.offset, a.choice + b.choice}; }

/// The links of an index along one axis. A position's are all the sums of one link from each of its three indices.
struct Links {
  PoolLink first, step;
  int64_t count;
};

/// It computes links as they are needed, since a table for a long 1-D sample would outgrow the sample.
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

  Links of_input(const Cell& cell) const {
    const int64_t windows = whole_strides + (cell.rest < kernel - whole_strides * stride ? 1 : 0);
    const int64_t begin = std::max<int64_t>(0, cell.strides + 1 - windows);
    return {link(begin, cell.rest + (cell.strides - begin) * stride), link(1, -stride),
            std::min(others, cell.strides + 1) - begin};
  }

  PoolLink link(int64_t other, int64_t tap) const { return {other * pitch, static_cast<uint32_t>(tap * choice_pitch)}; }

  int64_t kernel, stride, padding, whole_strides;
  int64_t others;  ///< the length on the side that links lead to
  int64_t pitch, choice_pitch;
};

std::array<PoolAxis, 3> axes_leading_to(const Shape& other, const SlidingWindow& window) {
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

/// Calls `body(sample, d, h, element, all lanes)` for each row of a pass, in parallel. A row's work is `elements`.
template <typename Body>
void for_each_pool_row(const Shape& shape, int64_t samples, int64_t elements, const Body& body) {
  const Extent& extent = shape.extent;
  for_each_with_lanes(samples * extent.d * extent.h, items_in_task(elements), [&](int64_t row, auto all) {
    const int64_t plane = row / extent.h;
    body(plane / extent.d, plane % extent.d, row % extent.h, row * extent.w * shape.channels, all);
  });
}

template <typename T>
struct RowForward {
  template <int lanes>
  void forward(int64_t sample, int64_t d, int64_t h, int64_t at, Lanes<lanes> all) const {
    const int64_t channels = geometry.input.channels;
    const int64_t width = geometry.output.extent.w;
    const PoolAxis along = axes[2];
    const Links ds = axes[0].of_output(d);
    const Links hs = axes[1].of_output(h);
    const T* input = x + sample * geometry.input.elements();
    // `for_each_other` visits a window's other positions, each with its index's distance from that of the one before.
    const auto pool_window = [&, weights = weight, output = y, chosen = choices](int64_t to, const PoolLink& first,
                                                                                 const auto& for_each_other) {
      all.for_each_part(channels, [&](int64_t c, Lanes<lanes> part) {
        const Floats<lanes> direction = weights ? part.load(weights + c) : Floats<lanes>{} + 1;
        const T* window = input + first.offset + c;
        Floats<lanes> best = part.load(window);
        Words<lanes> choice{}, place{};
        for_each_other([&](int64_t offset, uint32_t further) {
          const Floats<lanes> value = part.load(window + offset);
          place += further;
          Instructions<lanes>::update_argmax((value - best) * direction, value, place, best, choice);
        });
        part.store(output + to + c, best);
        if (chosen) part.store(chosen + to + c, choice + first.choice);
      });
    };

    const bool whole_rows = ds.count == axes[0].kernel && hs.count == axes[1].kernel;
    const int64_t last_whole = whole_rows ? along.others - along.kernel : -1;
    const std::span<const int64_t> others = whole_window.subspan(1);
    for (int64_t w = 0, origin = -along.padding; w < width; ++w, origin += along.stride, at += channels) {
      if (origin >= 0 && origin <= last_whole) [[likely]] {
        pool_window(at, {ds.first.offset + hs.first.offset + origin * channels, 0}, [&](const auto& use) {
          for (const int64_t offset : others) use(offset, 1);
        });
      } else {
        const Links ws = along.of_output(w);
        const PoolLink first = ds.first + hs.first + ws.first;
        pool_window(at, first, [&](const auto& use) {
          uint32_t last = first.choice;
          for_each_link(ds, hs, ws, [&](const PoolLink& link) {
            use(link.offset - first.offset, link.choice - std::exchange(last, link.choice));
          });
        });
      }
    }
  }

  const PoolGeometry& geometry;
  std::array<PoolAxis, 3> axes;
  std::span<const int64_t> whole_window;
  const T* x;
  const float* weight;
  T* y;
  PoolChoice* choices;
};

/// Applies a NormBackward, if there is one, to a register of one group's channels.
template <typename T, int lanes>
struct NormLanes {
  NormLanes(const NormBackward& norm_terms, int64_t group, int64_t channels, int64_t channel, Lanes<lanes> part)
      : x(static_cast<const T*>(norm_terms.x)) {
    if (!x) return;
    const int64_t first = group * 2 * channels + channel;
    mean = part.load(norm_terms.statistics + first);
    scale = part.load(norm_terms.weight + channel) * part.load(norm_terms.statistics + first + channels);
    offset = part.load(norm_terms.dx_coefficients + first);
    slope = part.load(norm_terms.dx_coefficients + first + channels);
  }

  Floats<lanes> operator()(Lanes<lanes> part, int64_t at, const Floats<lanes>& gradient) const {
    return x ? norm_dx(scale * gradient, part.load(x + at) - mean, offset, slope) : gradient;
  }

  const T* x;
  Floats<lanes> mean{}, scale{}, offset{}, slope{};
};

/// Each input position gathers from the windows that cover it, so nothing is written twice or rounded twice.
template <typename T>
struct RowBackward {
  template <int lanes>
  void gather(int64_t sample, int64_t d, int64_t h, int64_t at, Lanes<lanes> all) const {
    const int64_t channels = geometry.input.channels;
    const int64_t width = geometry.input.extent.w;
    const PoolAxis along = axes[2];
    const Links ds = axes[0].of_input(axes[0].cell_of(d));
    const Links hs = axes[1].of_input(axes[1].cell_of(h));
    const PoolLink row = ds.first + hs.first;
    // Where windows do not overlap, each cell of one stride is exactly one window's row, which allows a fast path.
    const bool apart = ds.count == 1 && hs.count == 1 && along.kernel == along.stride && along.padding == 0;
    const int64_t disjoint_cells = apart ? width / along.stride : 0;
    const int64_t group = sample / norm_terms.group_samples;
    const T* gradients = dy + sample * geometry.output.elements();
    const PoolChoice* chosen = choices + sample * geometry.output.elements();
    const NormBackward norm = norm_terms;
    T* const out = dx;

    for (int64_t cell = 0; cell < disjoint_cells; ++cell) {
      const int64_t from = row.offset + cell * channels;
      const int64_t first = at + cell * along.stride * channels;
      all.for_each_part(channels, [&](int64_t c, Lanes<lanes> part) {
        const NormLanes<T, lanes> through_norm(norm, group, channels, c, part);
        const Floats<lanes> gradient = part.load(gradients + from + c);
        Words<lanes> ahead = part.load(chosen + from + c) - row.choice;
        for (int64_t to = first + c; to < first + along.stride * channels; to += channels, ahead -= 1) {
          part.store(out + to, through_norm(part, to, where_zero<lanes>(ahead, gradient)));
        }
      });
    }
    for (int64_t cell = disjoint_cells; cell * along.stride < width + along.padding; ++cell) {
      const int64_t origin = cell * along.stride - along.padding;
      for (int64_t w = std::max<int64_t>(origin, 0); w < std::min(origin + along.stride, width); ++w) {
        const Links ws = along.of_input({cell, w - origin});
        all.for_each_part(channels, [&](int64_t c, Lanes<lanes> part) {
          Floats<lanes> sum{};
          for_each_link(ds, hs, ws, [&](const PoolLink& link) {
            const int64_t from = link.offset + c;
            sum += where_zero<lanes>(part.load(chosen + from) - link.choice, part.load(gradients + from));
          });
          const int64_t to = at + w * channels + c;
          part.store(out + to, NormLanes<T, lanes>(norm, group, channels, c, part)(part, to, sum));
        });
      }
    }
  }

  /// Returns `values` in the lanes where `words` is zero, and zero in the others.
  template <int lanes>
  static Floats<lanes> where_zero(const Words<lanes>& words, const Floats<lanes>& values) {
    const Words<lanes> zeros{};
    return reinterpret_cast<Floats<lanes>>(
        if_at_most<lanes>(words, zeros, reinterpret_cast<Words<lanes>>(values), zeros));
  }

  const PoolGeometry& geometry;
  std::array<PoolAxis, 3> axes;
  const T* dy;
  const PoolChoice* choices;
  NormBackward norm_terms;
  T* dx;
};

template <typename PoolStep>
class PoolOperator final : public Operator {
 public:
  PoolOperator(const PoolStep& step, Precision precision) : step_(step), pool_(step.geometry, precision) {}

  void run(const Pass& pass, const Addresses& at, std::byte* /*workspace*/) override {
    auto* choices = at.of<PoolChoice>(step_.choices);
    if constexpr (std::is_same_v<PoolStep, MaxPoolForward>) {
      pool_.forward(pass.samples, at.of<void>(step_.x), nullptr, at.of<void>(step_.y), choices);
    } else {
      pool_.backward(pass.samples, at.of<void>(step_.dy), choices, {}, at.of<void>(step_.dx));
    }
  }

 private:
  PoolStep step_;
  MaxPool pool_;
};

}  // namespace

MaxPool::MaxPool(const PoolGeometry& geometry, Precision precision) : geometry_(geometry), precision_(precision) {
  const auto axes = axes_leading_to(geometry.input, geometry.window);
  const auto whole = [&](int axis) { return Links{{}, axes[axis].link(1, 1), axes[axis].kernel}; };
  for_each_link(whole(0), whole(1), whole(2), [&](const PoolLink& link) { whole_window_.push_back(link.offset); });
}

void MaxPool::forward(int64_t samples, const void* x, const float* weight, void* y, PoolChoice* choices) const {
  const Shape& output = geometry_.output;
  visit_cpu_precision(precision_, [&]<typename T>(std::type_identity<T>) {
    const RowForward<T> rows{geometry_,     axes_leading_to(geometry_.input, geometry_.window),
                             whole_window_, static_cast<const T*>(x),
                             weight,        static_cast<T*>(y),
                             choices};
    for_each_pool_row(output, samples, output.extent.w * output.channels * std::ssize(whole_window_),
                      [&](auto... row) { rows.forward(row...); });
  });
}

void MaxPool::backward(int64_t samples, const void* dy, const PoolChoice* choices, const NormBackward& norm_terms,
                       void* dx) const {
  const Shape& input = geometry_.input;
  visit_cpu_precision(precision_, [&]<typename T>(std::type_identity<T>) {
    const RowBackward<T> gatherer{geometry_,
                                  axes_leading_to(geometry_.output, geometry_.window),
                                  static_cast<const T*>(dy),
                                  choices,
                                  norm_terms,
                                  static_cast<T*>(dx)};
    for_each_pool_row(input, samples, input.extent.w * input.channels, [&](auto... row) { gatherer.gather(row...); });
  });
}

OperatorPointer operator_for(const MaxPoolForward& step, const OperatorOptions& options) {
  return std::make_unique<PoolOperator<MaxPoolForward>>(step, options.precision);
}

OperatorPointer operator_for(const MaxPoolBackward& step, const OperatorOptions& options) {
  return std::make_unique<PoolOperator<MaxPoolBackward>>(step, options.precision);
}

}  // namespace hpctrain::models::cpu
