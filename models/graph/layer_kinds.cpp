#include "models/graph/layer_kinds.hpp"

#include <fmt/core.h>

#include <array>

#include "core/text.hpp"
#include "models/graph/window_layers.hpp"

namespace hpctrain::models {
namespace {

constexpr double largest_factor = 1e30;

Definition define_linear(LayerWords& words, const Shapes& inputs) {
  const LinearGeometry geometry{only_input(words, inputs).elements(), words.count("outputs")};
  refuse_huge(words, static_cast<double>(geometry.inputs) * geometry.outputs, "weights");
  return {layer::Linear{geometry, words.flag("bias", true)}, {.channels = geometry.outputs}};
}

float read_eps(LayerWords& words) { return static_cast<float>(words.real("eps", 1e-5, 1e-30, 1)); }

Definition define_batch_norm(LayerWords& words, const Shapes& inputs) {
  return {layer::BatchNorm{read_eps(words), static_cast<float>(words.real("momentum", 0.1, 0, 1))},
          only_input(words, inputs)};
}

Definition define_group_norm(LayerWords& words, const Shapes& inputs) {
  const Shape& input = only_input(words, inputs);
  const int64_t groups = words.count("groups");
  if (input.channels % groups != 0) {
    throw words.fault(fmt::format("has {} groups, but its input is {}", groups, to_string(input)),
                      fmt::format("The groups must divide the {} channels.", input.channels));
  }
  return {layer::GroupNorm{read_eps(words), groups}, input};
}

Definition define_instance_norm(LayerWords& words, const Shapes& inputs) {
  const Shape& input = spatial_input(words, inputs);
  return {layer::GroupNorm{read_eps(words), input.channels}, input};
}

template <Activation activation>
Definition define_activation(LayerWords& words, const Shapes& inputs) {
  double factor = 0;
  if (activation == Activation::leaky_relu) factor = words.real("slope", 0.01, -largest_factor, largest_factor);
  if (activation == Activation::scale) factor = words.real_number("factor", -largest_factor, largest_factor);
  return {layer::Activate{activation, static_cast<float>(factor)}, only_input(words, inputs)};
}

Definition define_dropout(LayerWords& words, const Shapes& inputs) {
  return {layer::Dropout{static_cast<float>(words.real_number("probability", 0, 1))}, only_input(words, inputs)};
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

Definition define_concat(LayerWords& words, const Shapes& inputs) {
  if (inputs.size() < 2) throw words.fault("has nothing to join", "Name two or more layers, as in: concat from=a,b");
  Shape output{0, inputs.front().extent, inputs.front().rank};
  for (const Shape& part : inputs) {
    if (part.extent != output.extent || part.rank != output.rank) {
      throw words.fault(fmt::format("joins the shapes {} and {}", to_string(inputs.front()), to_string(part)),
                        "They may differ only in their channels, which come first. After pooling an odd size, a "
                        "deconv needs output_padding=1 to bring it back.");
    }
    output.channels += part.channels;
  }
  refuse_huge(words, static_cast<double>(output.channels) * output.positions(), "values a sample");
  return {layer::Concat{}, output};
}

struct KnownKind {
  const char* name;
  Definition (*define)(LayerWords&, const Shapes&);
};

constexpr std::array known_kinds{
    KnownKind{"conv", define_conv},
    KnownKind{"deconv", define_deconv},
    KnownKind{"linear", define_linear},
    KnownKind{"batchnorm", define_batch_norm},
    KnownKind{"groupnorm", define_group_norm},
    KnownKind{"instancenorm", define_instance_norm},
    KnownKind{"relu", define_activation<Activation::relu>},
    KnownKind{"leaky_relu", define_activation<Activation::leaky_relu>},
    KnownKind{"gelu", define_activation<Activation::gelu>},
    KnownKind{"silu", define_activation<Activation::silu>},
    KnownKind{"tanh", define_activation<Activation::tanh>},
    KnownKind{"sigmoid", define_activation<Activation::sigmoid>},
    KnownKind{"scale", define_activation<Activation::scale>},
    KnownKind{"maxpool", define_max_pool},
    KnownKind{"avgpool", define_avg_pool},
    KnownKind{"global_avgpool", define_global_avg_pool},
    KnownKind{"upsample", define_upsample},
    KnownKind{"dropout", define_dropout},
    KnownKind{"add", define_add},
    KnownKind{"concat", define_concat},
};

}  // namespace

Definition define_layer(LayerWords& words, const Shapes& inputs) {
  std::vector<std::string> names;
  for (const auto& [name, define] : known_kinds) {
    if (words.kind() == name) return define(words, inputs);
    names.emplace_back(name);
  }
  throw words.fault(fmt::format("is of the unknown kind '{}'", words.kind()),
                    fmt::format("{}The kinds are: {}.", did_you_mean(words.kind(), names), join(names, ", ")));
}

}  // namespace hpctrain::models
