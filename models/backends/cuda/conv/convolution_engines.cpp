#include "models/backends/cuda/conv/convolution_engines.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <optional>

namespace hpctrain::models::cuda {
namespace {

constexpr std::array<int64_t, 3> tensor_ids{'x', 'w', 'y'};

/// cuDNN has separate attribute names for each of its three convolution operations.
struct OperationNames {
  cudnnBackendDescriptorType_t type;
  Descriptor::Name alpha, beta, convolution, input, weights, output;
};

OperationNames operation_names(ConvolutionResult result) {
  switch (result) {
    case ConvolutionResult::input_gradient:
      return {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY};
    case ConvolutionResult::weight_gradient:
      return {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY};
    case ConvolutionResult::output: break;
  }
  return {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
          CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
          CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
          CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
          CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
          CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
          CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y};
}

cudnnDataType_t data_type_of(Precision precision) {
  if (precision == Precision::fp16) return CUDNN_DATA_HALF;
  return precision == Precision::bf16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT;
}

/// cuDNN's engines are for two or three axes, so 1-D data gets a height of one.
int cudnn_axes(const ConvGeometry& geometry) { return std::max(geometry.input.rank, 2); }

/// cuDNN always lists the channels second. Only the strides say that they lie last.
Descriptor describe_tensor(const ConvolutionProblem& problem, int64_t id, int64_t count, int64_t channels,
                           const Extent& extent) {
  std::vector<int64_t> sizes = spatial_sizes(extent, cudnn_axes(problem.geometry));
  sizes.insert(sizes.begin(), {count, channels});
  std::vector<int64_t> strides(sizes.size(), 1);
  int64_t stride = channels;
  for (size_t axis = sizes.size() - 1; axis >= 2; --axis) {
    strides[axis] = stride;
    stride *= sizes[axis];
  }
  strides[0] = stride;

  Descriptor tensor(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  tensor.set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, data_type_of(problem.precision));
  tensor.set(CUDNN_ATTR_TENSOR_DIMENSIONS, sizes);
  tensor.set(CUDNN_ATTR_TENSOR_STRIDES, strides);
  tensor.set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id);
  tensor.set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, problem.alignment);
  tensor.finalize();
  return tensor;
}

Descriptor describe_window(const SlidingWindow& window, int axes) {
  Descriptor convolution(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  convolution.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT);
  convolution.set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION);
  convolution.set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, int64_t{axes});
  convolution.set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, spatial_sizes(window.padding_before, axes));
  convolution.set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, spatial_sizes(window.padding_after, axes));
  convolution.set(CUDNN_ATTR_CONVOLUTION_DILATIONS, spatial_sizes(window.dilation, axes));
  convolution.set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, spatial_sizes(window.stride, axes));
  convolution.finalize();
  return convolution;
}

/// A graph of one convolution, with the descriptors that it is made of. cuDNN infers the groups from the channels.
struct ConvolutionGraph {
  ConvolutionGraph(const ConvolutionProblem& problem, const ConvGeometry& geometry, cudnnHandle_t handle)
      : input(describe_tensor(problem, tensor_ids[0], problem.samples, geometry.input.channels, geometry.input.extent)),
        weights(describe_tensor(problem, tensor_ids[1], geometry.output.channels,
                                geometry.input.channels / geometry.groups, geometry.window.kernel)),
        output(
            describe_tensor(problem, tensor_ids[2], problem.samples, geometry.output.channels, geometry.output.extent)),
        window(describe_window(geometry.window, cudnn_axes(geometry))),
        operation(operation_names(problem.result).type) {
    const OperationNames names = operation_names(problem.result);
    operation.set(names.input, input);
    operation.set(names.weights, weights);
    operation.set(names.output, output);
    operation.set(names.convolution, window);
    operation.set(names.alpha, CUDNN_TYPE_FLOAT, 1.0F);
    operation.set(names.beta, CUDNN_TYPE_FLOAT, 0.0F);
    operation.finalize();
    graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation);
    graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle);
    graph.finalize();
  }

  Descriptor input, weights, output, window, operation;
  Descriptor graph{CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR};
};

bool rules_out(cudnnBackendNumericalNote_t note, const ConvolutionProblem& problem) {
  switch (note) {
    case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
    case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION: return true;
    case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC: return problem.deterministic;
    // Tensor cores round floats to tf32, and the transforms lose digits too.
    case CUDNN_NUMERICAL_NOTE_TENSOR_CORE:
    case CUDNN_NUMERICAL_NOTE_FFT:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD: return problem.precision == Precision::fp32;
    default: return false;
  }
}

std::string name_of(int64_t engine, const Descriptor& engine_config) {
  std::string name = std::to_string(engine);
  for (const Descriptor& knob : engine_config.read_descriptors(
           CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, CUDNN_KNOB_TYPE_COUNTS)) {
    int type = 0;
    knob.read(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, 1, &type);
    name += fmt::format(" {}={}", type, knob.read_number(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE));
  }
  return name;
}

/// Returns nothing if the engine's numerics are unsuitable, or if it rejects the problem, and then `refusal` says why.
std::optional<ConvolutionPlan> try_engine(Descriptor engine_config, const ConvolutionProblem& problem, const Gpu& gpu,
                                          cudnnHandle_t handle, std::string& refusal) {
  const Descriptor engine = engine_of(engine_config);
  const std::vector<cudnnBackendNumericalNote_t> notes = numerical_notes(engine);
  if (std::ranges::any_of(notes, [&](auto note) { return rules_out(note, problem); })) return std::nullopt;
  const int64_t index = engine.read_number(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
  if (is_faulty(index, problem, gpu, cudnnGetVersion())) return std::nullopt;

  std::optional<Descriptor> execution = try_execution_plan(engine_config, handle, refusal);
  if (!execution) return std::nullopt;
  const auto bytes = static_cast<size_t>(execution->read_number(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE));
  std::string name = name_of(index, engine_config);
  return ConvolutionPlan{std::move(engine_config),
                         std::move(*execution),
                         bytes,
                         index,
                         std::move(name),
                         std::ranges::count(notes, CUDNN_NUMERICAL_NOTE_TENSOR_CORE) > 0};
}

/// cuDNN goes on suggesting engines for the cards that it has dropped, and fails only when one is run.
void require_cudnn_for(const Gpu& gpu) {
  const size_t version = cudnnGetVersion();
  if (version < 91100 || gpu.major * 10 + gpu.minor >= 75) return;
  throw Error(ExitCode::unavailable,
              fmt::format("cuDNN {}.{} cannot run convolutions on {} (compute capability {}.{})", version / 10000,
                          version / 100 % 100, gpu.name, gpu.major, gpu.minor),
              "Use cuDNN 9.10 or an earlier 9 for CUDA 12, since cuDNN 9.11 starts at compute capability 7.5.");
}

}  // namespace

std::string ConvolutionProblem::key() const {
  const auto& [input, output, window, groups] = geometry;
  std::vector<int64_t> numbers{static_cast<int64_t>(result), static_cast<int64_t>(precision)};
  numbers.insert(numbers.end(), {deterministic, samples, alignment});
  numbers.insert(numbers.end(), {input.rank, input.channels, output.channels, groups});
  for (const Extent& extent : {input.extent, output.extent, window.kernel, window.stride, window.dilation,
                               window.padding_before, window.padding_after}) {
    numbers.insert(numbers.end(), {extent.d, extent.h, extent.w});
  }
  return fmt::to_string(fmt::join(numbers, " "));
}

Descriptor bind_addresses(const ConvolutionAddresses& addresses) {
  return variant_pack(tensor_ids, addresses.data(), addresses.back());
}

Error no_engine_for(const ConvolutionProblem& problem, const std::string& reason) {
  return {ExitCode::unavailable,
          fmt::format("cuDNN has no engine for the convolution of {} samples from {} to {}: {}", problem.samples,
                      to_string(problem.geometry.input), to_string(problem.geometry.output), reason),
          "Try train.deterministic = false, another train.precision, or a newer cuDNN."};
}

// These are the engines that PyTorch blocks. The numbers are those of its issues and pull requests.
bool is_faulty(int64_t engine, const ConvolutionProblem& problem, const Gpu& gpu, size_t cudnn_version) {
  const bool forward = problem.result == ConvolutionResult::output;
  // It gives wrong results in 3-D (163539, 171747).
  if (engine == 23 && problem.geometry.input.rank == 3) {
    return forward ? cudnn_version >= 90800 && cudnn_version < 91500
                   : problem.result == ConvolutionResult::input_gradient;
  }
  // Its results vary from run to run (188318).
  if (engine == 5) return forward && problem.deterministic && cudnn_version >= 92301 && cudnn_version < 92400;
  // These make illegal memory accesses (190112).
  return engine == (forward ? 58 : 63) && gpu.major == 12 && cudnn_version >= 92300;
}

ConvolutionEngines::ConvolutionEngines(const Queue& queue, Gpu gpu)
    : gpu_(std::move(gpu)),
      handle_(decltype(handle_)::make([](cudnnHandle_t* handle) { HPCTRAIN_CUDA_CHECK(cudnnCreate(handle)); })) {
  HPCTRAIN_CUDA_CHECK(cudnnSetStream(handle_.get(), queue.stream));
}

std::vector<ConvolutionPlan> ConvolutionEngines::candidates(const ConvolutionProblem& problem,
                                                            const Enough& enough) const {
  require_cudnn_for(gpu_);
  const ConvolutionGraph convolution(problem, problem.geometry, handle_.get());
  std::vector<ConvolutionPlan> plans;
  std::string refusal = "none has the precision and determinism asked for";
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    for (Descriptor& engine_config : suggested_engines(convolution.graph, mode)) {
      std::optional<ConvolutionPlan> plan = try_engine(std::move(engine_config), problem, gpu_, handle_.get(), refusal);
      if (!plan || std::ranges::count(plans, plan->name, &ConvolutionPlan::name) > 0) continue;
      plan->is_fallback = mode == CUDNN_HEUR_MODE_FALLBACK;
      plans.push_back(std::move(*plan));
      if (enough(plans)) return plans;
    }
  }
  if (!plans.empty()) return plans;
  throw no_engine_for(problem, refusal);
}

cudnnStatus_t ConvolutionEngines::try_execute(const ConvolutionPlan& plan, const Descriptor& binding) const {
  const cudnnStatus_t status = cudnnBackendExecute(handle_.get(), plan.execution.get(), binding.get());
  // This clears the error, which the next engine would take for its own.
  if (status != CUDNN_STATUS_SUCCESS) cudaGetLastError();
  return status;
}

}  // namespace hpctrain::models::cuda
