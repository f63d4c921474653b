#include "models/graph/layer_kinds.hpp"

#include <fmt/core.h>

#include <array>

#include "core/text.hpp"

namespace hpctrain {
namespace {

using Definition = std::pair<layer::Kind, Shape>;
using Shapes = std::vector<Shape>;

// Far beyond any memory, and low enough that sizes in bytes of whole batches cannot overflow.
constexpr double most_elements = 0x1p36;

double volume_without_overflow(const Extent& extent) { return static_cast<double>(extent.d) * extent.h * extent.w; }

void refuse_huge(const LayerWords& words, double elements, const char* what) {
  if (elements <= most_elements) return;
  throw words.fault(fmt::format("would have {:.3g} {}", elements, what), "Check its sizes, or pool its input first.");
}

const Shape& only_input(const LayerWords& words, const Shapes& inputs) {
  if (inputs.size() == 1) return inputs.front();
  throw words.fault(fmt::format("is a {}, which reads one layer and not {}", words.kind(), inputs.size()),
                    "Join them first, with add.");
}

const Shape& spatial_input(const LayerWords& words, const Shapes& inputs) {
  const Shape& input = only_input(words, inputs);
  if (input.rank > 0) return input;
  throw words.fault(fmt::format("is a {}, but its input is a plain vector of {} values", words.kind(), input.channels),
                    "Put it before any linear layer. If the data does have spatial axes, set data.input_axes.");
}

Shape slide(const LayerWords& words, const Shape& input, const Window& window, int64_t channels) {
  Shape output{channels, {}, input.rank};
  Shape span = input;
  bool fits = true;
  for (int axis = 0; axis < 3; ++axis) {
    span.extent[axis] = (window.kernel[axis] - 1) * window.dilation[axis] + 1;
    const int64_t room = input.extent[axis] + window.padding_before[axis] + window.padding_after[axis];
    fits = fits && span.extent[axis] <= room;
    output.extent[axis] = (room - span.extent[axis]) / window.stride[axis] + 1;
  }
  if (!fits) {
    throw words.fault(
        fmt::format("has a window of {}, which does not fit its input of {}", to_string(span), to_string(input)),
        "Use a smaller kernel, more padding, or fewer strides and pools before it.");
  }
  refuse_huge(words, channels * volume_without_overflow(output.extent), "values a sample");
  return output;
}

void read_conv_padding(LayerWords& words, int rank, Window& window) {
  if (lower_case(words.option("padding").value_or("")) != "same") {
    window.padding_before = window.padding_after = words.sizes("padding", rank, {0, 0, 0}, 0);
    return;
  }
  if (window.stride != Extent{}) throw words.fault("has padding=same with a stride", "Give the padding as a number.");
  for (int axis = 0; axis < 3; ++axis) {
    const int64_t total = (window.kernel[axis] - 1) * window.dilation[axis];
    window.padding_before[axis] = total / 2;
    window.padding_after[axis] = total - total / 2;
  }
}

Definition define_conv(LayerWords& words, const Shapes& inputs) {
  const Shape& input = spatial_input(words, inputs);
  const int64_t channels = words.count("output channels");
  Window window{.kernel = words.sizes("kernel", input.rank, {3, 3, 3}, 1),
                .stride = words.sizes("stride", input.rank, {}, 1),
                .dilation = words.sizes("dilation", input.rank, {}, 1)};
  read_conv_padding(words, input.rank, window);
  const int64_t groups = words.integer("groups", 1);
  if (input.channels % groups != 0 || channels % groups != 0) {
    throw words.fault(fmt::format("has groups={}, with {} channels in and {} out", groups, input.channels, channels),
                      "The groups must divide both.");
  }
  refuse_huge(words, volume_without_overflow(window.kernel) * channels * input.channels / groups, "weights");
  const Shape output = slide(words, input, window, channels);
  return {layer::Conv{{input, output, window, groups}, words.flag("bias", true)}, output};
}

Definition define_linear(LayerWords& words, const Shapes& inputs) {
  const LinearGeometry geometry{only_input(words, inputs).elements(), words.count("outputs")};
  refuse_huge(words, static_cast<double>(geometry.inputs) * geometry.outputs, "weights");
  return {layer::Linear{geometry, words.flag("bias", true)}, {.channels = geometry.outputs}};
}

Definition define_batch_norm(LayerWords& words, const Shapes& inputs) {
  const auto eps = static_cast<float>(words.real("eps", 1e-5, 1e-30, 1));
  const auto momentum = static_cast<float>(words.real("momentum", 0.1, 0, 1));
  return {layer::BatchNorm{eps, momentum}, only_input(words, inputs)};
}

Definition define_relu(LayerWords& words, const Shapes& inputs) {
  return {layer::Activate{Activation::relu}, only_input(words, inputs)};
}

Definition define_max_pool(LayerWords& words, const Shapes& inputs) {
  const Shape& input = spatial_input(words, inputs);
  Window window{.kernel = words.sizes("kernel", input.rank, {2, 2, 2}, 1)};
  window.stride = words.sizes("stride", input.rank, window.kernel, 1);
  window.padding_before = window.padding_after = words.sizes("padding", input.rank, {0, 0, 0}, 0);
  for (int axis = 0; axis < 3; ++axis) {
    if (2 * window.padding_before[axis] <= window.kernel[axis]) continue;
    throw words.fault("pads by more than half its kernel", "Use less padding, so that every window sees some input.");
  }
  if (volume_without_overflow(window.kernel) > max_pool_volume) {
    throw words.fault(fmt::format("has a window of more than {} values", max_pool_volume), "Pool in two layers.");
  }
  const Shape output = slide(words, input, window, input.channels);
  return {layer::MaxPool{{input, output, window}}, output};
}

Definition define_global_avg_pool(LayerWords& words, const Shapes& inputs) {
  const Shape& input = spatial_input(words, inputs);
  return {layer::GlobalAvgPool{}, {input.channels, {}, input.rank}};
}

Definition define_add(LayerWords& words, const Shapes& inputs) {
  if (inputs.size() < 2) throw words.fault("has nothing to add", "Name two or more layers, as in: add from=a,b");
  for (const Shape& other : inputs) {
    if (other == inputs.front()) continue;
    throw words.fault(fmt::format("adds the shapes {} and {}", to_string(inputs.front()), to_string(other)),
                      "Make them equal; a conv with kernel=1 can change channels and stride.");
  }
  return {layer::Add{}, inputs.front()};
}

struct KnownKind {
  const char* name;
  Definition (*define)(LayerWords&, const Shapes&);
};

constexpr std::array known_kinds{
    KnownKind{"conv", define_conv},
    KnownKind{"linear", define_linear},
    KnownKind{"batchnorm", define_batch_norm},
    KnownKind{"relu", define_relu},
    KnownKind{"maxpool", define_max_pool},
    KnownKind{"global_avgpool", define_global_avg_pool},
    KnownKind{"add", define_add},
};

}  // namespace

std::pair<layer::Kind, Shape> define_layer(LayerWords& words, const std::vector<Shape>& inputs) {
  std::vector<std::string> names;
  for (const auto& [name, define] : known_kinds) {
    if (words.kind() == name) return define(words, inputs);
    names.emplace_back(name);
  }
  throw words.fault(
      fmt::format("is of the unknown kind '{}'", words.kind()),
      fmt::format("Did you mean '{}'? The kinds are: {}.", nearest_name(words.kind(), names), join(names, ", ")));
}

}  // namespace hpctrain
