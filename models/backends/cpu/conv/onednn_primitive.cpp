#include "models/backends/cpu/conv/onednn_primitive.hpp"

#include <string_view>
#include <utility>

#include "models/backends/conv_slices.hpp"

namespace hpctrain::models::cpu {
namespace {

using Dims = dnnl::memory::dims;
using Layout = dnnl::memory::desc;

/// Returns how many spatial axes to declare. More of oneDNN's kernels serve two than one or three.
int axes_of(const ConvGeometry& conv) {
  return conv.input.extent.d > 1 || conv.output.extent.d > 1 || conv.window.kernel.d > 1 ||
                 conv.window.padding_before.d > 0
             ? 3
             : 2;
}

/// Returns `leading`, and then the sizes of those axes.
Dims with_axes(Dims leading, const Extent& extent, const ConvGeometry& conv) {
  for (int axis = 3 - axes_of(conv); axis < 3; ++axis) leading.push_back(extent[axis]);
  return leading;
}

/// The layout is dense and in the order of `dims`, except that the axis `channels` comes last.
Layout channels_last(const Dims& dims, size_t channels, DataType type) {
  Dims strides(dims.size(), 1);
  int64_t stride = dims[channels];
  for (size_t axis = dims.size(); axis-- > 0;) {
    if (axis != channels) strides[axis] = std::exchange(stride, stride * dims[axis]);
  }
  return {dims, type, strides};
}

Dims weight_dims(const LinearGeometry& linear) { return {linear.outputs, linear.inputs}; }

Dims weight_dims(const ConvGeometry& conv) {
  Dims dims{conv.output.channels / conv.groups, conv.input.channels / conv.groups};
  if (conv.groups > 1) dims.insert(dims.begin(), conv.groups);
  return with_axes(dims, conv.window.kernel, conv);
}

dnnl::primitive_attr with_user_scratch() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

// oneDNN 3 dropped the descriptors of operations, and takes their arguments in place.
template <typename Kind, typename... Arguments>
typename Kind::primitive_desc describe_forward(const dnnl::engine& engine, const Arguments&... arguments) {
#if DNNL_VERSION_MAJOR >= 3
  return {engine, dnnl::prop_kind::forward_training, arguments..., with_user_scratch()};
#else
  return {typename Kind::desc(dnnl::prop_kind::forward_training, arguments...), with_user_scratch(), engine};
#endif
}

/// Takes the best implementation whose name does not contain `blocked`.
template <typename Kind, typename Hint, typename... Arguments>
dnnl::primitive_desc describe_backward(const dnnl::engine& engine, const Hint& forward, std::string_view blocked,
                                       const Arguments&... arguments) {
  const dnnl::primitive_attr attributes = with_user_scratch();
#if DNNL_VERSION_MAJOR >= 3
  typename Kind::primitive_desc description(engine, arguments..., forward, attributes);
#else
  const typename Kind::desc operation(arguments...);
  typename Kind::primitive_desc description(operation, attributes, engine, forward);
#endif
  while (!blocked.empty() && std::string_view(description.impl_info_str()).find(blocked) != std::string_view::npos) {
    if (!description.next_impl()) throw dnnl::error(dnnl_unimplemented, "it has no correct implementation");
  }
  return description;
}

/// `with_arguments(weights_type, use)` calls `use` with the arguments that the three kinds have in common.
template <typename ForwardKind, typename DataKind, typename WeightsKind, typename WithArguments>
dnnl::primitive_desc describe_direction(Direction direction, DataType type, std::string_view blocked,
                                        const dnnl::engine& engine, const WithArguments& with_arguments) {
  auto forward =
      with_arguments(type, [&](const auto&... all) { return describe_forward<ForwardKind>(engine, all...); });
  if (direction == Direction::forward) return forward;
  if (direction == Direction::backward_data) {
    return with_arguments(
        type, [&](const auto&... all) { return describe_backward<DataKind>(engine, forward, blocked, all...); });
  }
  return with_arguments(DataType::f32, [&](const auto&... all) {
    return describe_backward<WeightsKind>(engine, forward, blocked, all...);
  });
}

/// Returns part of the name of the oneDNN kernels that get this convolution wrong, or an empty string.
std::string_view faulty_implementations(const ConvGeometry& conv, Direction direction, DataType type) {
  if (direction != Direction::backward_weights) return "";
  const SlidingWindow& window = conv.window;
  // In 3-D, the AVX-512 bf16 kernels can give wrong gradients, or crash, where depth or height is padded and short.
  const auto is_risky = [&](int axis) {
    return window.padding_before[axis] + window.padding_after[axis] > 0 &&
           (window.stride[axis] > 1 || reach(window, axis) > conv.input.extent[axis]);
  };
  if (type == DataType::bf16 && axes_of(conv) == 3 && (is_risky(0) || is_risky(1))) return "jit_bf16";
  // The AVX-512 fp32 kernel can crash where the window is deeper than the input.
  if (reach(window, 0) > conv.input.extent.d) return "jit:avx512";
  // The 1x1 kernels overrun their scratch memory on strided input channels that do not fill a vector
  // (uxlfoundation/oneDNN#6035).
  return window.stride != Extent{} && conv.input.channels / conv.groups % 16 != 0 ? "1x1" : "";
}

dnnl::primitive_desc describe(const ConvGeometry& conv, Direction direction, int64_t samples, DataType type,
                              const dnnl::engine& engine) {
  const auto activations = [&](const Shape& shape) {
    return channels_last(with_axes({samples, shape.channels}, shape.extent, conv), 1, type);
  };
  const auto axes = [&](const Extent& extent) { return with_axes({}, extent, conv); };
  const SlidingWindow& window = conv.window;
  const Extent gaps{window.dilation.d - 1, window.dilation.h - 1, window.dilation.w - 1};
  return describe_direction<dnnl::convolution_forward, dnnl::convolution_backward_data,
                            dnnl::convolution_backward_weights>(
      direction, type, faulty_implementations(conv, direction, type), engine,
      [&](DataType weights_type, const auto& use) {
        return use(dnnl::algorithm::convolution_direct, activations(conv.input),
                   Layout(weight_dims(conv), weights_type, dnnl::memory::format_tag::any), activations(conv.output),
                   axes(window.stride), axes(gaps), axes(window.padding_before), axes(window.padding_after));
      });
}

dnnl::primitive_desc describe(const LinearGeometry& linear, Direction direction, int64_t samples, DataType type,
                              const dnnl::engine& engine) {
  // oneDNN's GEMM packs plain weights as it goes. Reordering them first pays only in bf16, and for many samples.
  constexpr int64_t most_plain_samples = 512;
  const bool plain = type == DataType::f32 || samples <= most_plain_samples;
  const auto tag = plain ? dnnl::memory::format_tag::oi : dnnl::memory::format_tag::any;
  return describe_direction<dnnl::inner_product_forward, dnnl::inner_product_backward_data,
                            dnnl::inner_product_backward_weights>(
      direction, type, /*blocked=*/{}, engine, [&](DataType weights_type, const auto& use) {
        return use(channels_last({samples, linear.inputs}, 1, type), Layout(weight_dims(linear), weights_type, tag),
                   channels_last({samples, linear.outputs}, 1, type));
      });
}

std::vector<int> roles_in(Direction direction) {
  if (direction == Direction::forward) return {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST};
  if (direction == Direction::backward_data) return {DNNL_ARG_DIFF_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_DST};
  return {DNNL_ARG_SRC, DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_DST};
}

}  // namespace

Primitive::Primitive(const dnnl::primitive_desc_base& description, std::vector<int> roles, dnnl::stream stream)
    : stream_(std::move(stream)),
      primitive_(description.get()),
      is_reference_(std::string_view(description.impl_info_str()).starts_with("ref")),
      scratch_bytes_(description.scratchpad_desc().get_size()) {
  if (scratch_bytes_ > 0) roles.push_back(DNNL_ARG_SCRATCHPAD);
  for (const int role : roles) {
    memories_.emplace_back(description.query_md(dnnl::query::exec_arg_md, role), stream_.get_engine(), nullptr);
    arguments_.push_back({role, memories_.back().get()});
  }
}

std::optional<Primitive> Primitive::of_convolution(const Convolution& convolution, int64_t samples, DataType type,
                                                   const dnnl::stream& stream) {
  const auto describe_geometry = [&](const auto& geometry) {
    return describe(geometry, convolution.direction, samples, type, stream.get_engine());
  };
  try {
    return Primitive(std::visit(describe_geometry, convolution.geometry), roles_in(convolution.direction), stream);
  } catch (const dnnl::error& fault) {
    if (fault.status == dnnl_unimplemented) return std::nullopt;
    throw;
  }
}

Primitive Primitive::of_reorder(const Layout& from, const Layout& to, bool adds, const dnnl::stream& stream) {
  dnnl::primitive_attr attributes = with_user_scratch();
  if (adds) {
    dnnl::post_ops sum;
    sum.append_sum();
    attributes.set_post_ops(sum);
  }
  const dnnl::engine engine = stream.get_engine();
  return {dnnl::reorder::primitive_desc(engine, from, engine, to, attributes), {DNNL_ARG_FROM, DNNL_ARG_TO}, stream};
}

void Primitive::run(std::initializer_list<const void*> addresses, std::byte* scratch) {
  auto memory = memories_.begin();
  for (const void* address : addresses) (memory++)->set_data_handle(const_cast<void*>(address));
  if (scratch_bytes_ > 0) memory->set_data_handle(scratch);
  dnnl::error::wrap_c_api(
      dnnl_primitive_execute(primitive_.get(), stream_.get(), static_cast<int>(arguments_.size()), arguments_.data()),
      "oneDNN could not run a primitive");
  stream_.wait();
}

dnnl::memory::desc plan_weights_layout(const Convolution& convolution, DataType type) {
  const auto* conv = std::get_if<ConvGeometry>(&convolution.geometry);
  const Dims dims = std::visit([](const auto& geometry) { return weight_dims(geometry); }, convolution.geometry);
  return channels_last(dims, conv && conv->groups > 1 ? 2 : 1, type);
}

}  // namespace hpctrain::models::cpu
