// Runs a graph one operation at a time, as the backend API's reference defines each. It knows no pattern of operations:
// whether an engine has a kernel for the whole is for the real library to say.
#include <algorithm>
#include <cstring>
#include <random>
#include <utility>

#include "tests/gpusim/cudnn/record.hpp"
#include "tests/gpusim/device/wrong_kernel.hpp"
#include "tests/gpusim/math/strided.hpp"

namespace gpusim {
namespace {

constexpr const char* fused_call = "cuDNN's fused graph";

using Ports = std::vector<Record::Name>;

struct Signature {
  Ports inputs, outputs;
};

Signature signature_of(const Record& operation) {
  switch (operation.type) {
    case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR:
      return {{CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC},
              {CUDNN_ATTR_OPERATION_POINTWISE_YDESC}};
    case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR:
      return {{CUDNN_ATTR_OPERATION_MATMUL_ADESC, CUDNN_ATTR_OPERATION_MATMUL_BDESC},
              {CUDNN_ATTR_OPERATION_MATMUL_CDESC}};
    case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR:
      return {{CUDNN_ATTR_OPERATION_REDUCTION_XDESC}, {CUDNN_ATTR_OPERATION_REDUCTION_YDESC}};
    case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR:
      return {{CUDNN_ATTR_OPERATION_RESHAPE_XDESC}, {CUDNN_ATTR_OPERATION_RESHAPE_YDESC}};
#if CUDNN_VERSION >= 91300
    case CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR:
      return {{CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC,
               CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC},
              {CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC, CUDNN_ATTR_OPERATION_SDPA_FWD_STATSDESC}};
#endif
    default: violation("%s has an operation of type %d, which is not modelled", fused_call, operation.type);
  }
}

Pointwise mode_of(const Record& operation) {
  if (operation.scale(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, 1) != 1 ||
      operation.scale(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, 1) != 1) {
    violation("%s scales a pointwise operand, which is not modelled", fused_call);
  }
  switch (const auto mode =
              operation.child(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR).number(CUDNN_ATTR_POINTWISE_MODE)) {
    case CUDNN_POINTWISE_IDENTITY: return Pointwise::identity;
    case CUDNN_POINTWISE_EXP: return Pointwise::exp;
    case CUDNN_POINTWISE_ADD: return Pointwise::add;
    case CUDNN_POINTWISE_SUB: return Pointwise::sub;
    case CUDNN_POINTWISE_MUL: return Pointwise::mul;
    default: violation("%s has the pointwise mode %ld, which is not modelled", fused_call, mode);
  }
}

struct GraphTensor {
  explicit GraphTensor(const Record& tensor)
      : record(&tensor),
        is_virtual(tensor.flag(CUDNN_ATTR_TENSOR_IS_VIRTUAL)),
        is_by_value(tensor.flag(CUDNN_ATTR_TENSOR_IS_BY_VALUE)) {
    const std::int64_t stored = tensor.number(CUDNN_ATTR_TENSOR_DATA_TYPE);
    if (tensor.list(CUDNN_ATTR_TENSOR_DIMENSIONS).size() != 4 ||
        (stored != CUDNN_DATA_FLOAT && (stored != CUDNN_DATA_BFLOAT16 || is_by_value))) {
      violation("%s is modelled only for fp32 and bf16 tensors of four dimensions, and fp32 scalars", fused_call);
    }
    type = stored == CUDNN_DATA_FLOAT ? Number::f32 : Number::bf16;
    std::ranges::copy(tensor.list(CUDNN_ATTR_TENSOR_DIMENSIONS), sizes.begin());
    std::ranges::copy(tensor.list(CUDNN_ATTR_TENSOR_STRIDES), strides.begin());
  }

  Operand operand(const char* name) const {
    return {name, data, static_cast<std::size_t>(Strided::span(sizes, strides) * bytes_of(type))};
  }

  const Record* record;
  bool is_virtual, is_by_value;
  bool is_written = false;
  Number type{};
  Strided::Sizes sizes{}, strides{};
  void* data = nullptr;
  float value = 0;  ///< It is taken from the host at the call, and so is part of a captured graph.
};

class FusedGraph {
 public:
  explicit FusedGraph(std::shared_ptr<const Record> graph) : graph_(std::move(graph)) {
    for (const auto& record : graph_->children.at(CUDNN_ATTR_OPERATIONGRAPH_OPS)) {
      const Signature signature = signature_of(*record);
      operations_.push_back(
          {record.get(), add_tensors(*record, signature.inputs), add_tensors(*record, signature.outputs)});
      const Operation& operation = operations_.back();
      const auto is_tensor = [](const auto& entry) {
        return entry.second.front()->type == CUDNN_BACKEND_TENSOR_DESCRIPTOR;
      };
      if (std::ranges::count_if(record->children, is_tensor) !=
          std::ssize(operation.inputs) + std::ssize(operation.outputs))
        violation("%s has an optional tensor that is not modelled", fused_call);
      for (const std::int64_t uid : operation.outputs) {
        if (std::exchange(tensors_.at(uid).is_written, true)) violation("%s writes a tensor twice", fused_call);
      }
    }
  }

  /// Says whether the pack has every tensor that is not virtual.
  bool bind(const Record& pack) {
    for (auto& [uid, tensor] : tensors_) {
      if (tensor.is_virtual) continue;
      tensor.data = bound_address("a tensor", *tensor.record, pack);
      if (tensor.data == nullptr) return false;
      if (tensor.is_by_value) std::memcpy(&tensor.value, tensor.data, sizeof tensor.value);
    }
    return true;
  }

  std::vector<Operand> operands(bool written) const {
    std::vector<Operand> found;
    for (const auto& [uid, tensor] : tensors_) {
      if (!tensor.is_virtual && !tensor.is_by_value && tensor.is_written == written)
        found.push_back(tensor.operand(written ? "a result" : "an input"));
    }
    return found;
  }

  void run() const {
    std::map<std::int64_t, Strided> values;
    for (const auto& [uid, tensor] : tensors_) {
      if (tensor.is_written || tensor.is_virtual) continue;
      Strided& value = values.try_emplace(uid, tensor.sizes, tensor.strides).first->second;
      if (tensor.is_by_value) value.values = {tensor.value};
      if (!tensor.is_by_value) value.load_from(tensor.data, tensor.type);
    }
    // The operations may be listed in any order.
    for (std::vector<Operation> left = operations_; !left.empty();) {
      const auto ready = std::ranges::find_if(left, [&](const Operation& operation) {
        return std::ranges::all_of(operation.inputs, [&](std::int64_t uid) { return values.contains(uid); });
      });
      if (ready == left.end()) violation("%s reads a virtual tensor that nothing writes", fused_call);
      run(*ready, values);
      left.erase(ready);
    }
  }

 private:
  struct Operation {
    const Record* record;
    std::vector<std::int64_t> inputs, outputs;  ///< UIDs, in the order of the Signature
  };

  std::vector<std::int64_t> add_tensors(const Record& operation, const Ports& ports) {
    std::vector<std::int64_t> uids;
    for (const Record::Name port : ports) {
      if (!operation.children.contains(port)) continue;
      const Record& tensor = operation.child(port);
      const auto entry =
          tensors_.try_emplace(uids.emplace_back(tensor.number(CUDNN_ATTR_TENSOR_UNIQUE_ID)), tensor).first;
      if (entry->second.record->numbers != tensor.numbers) violation("%s has two tensors with one UID", fused_call);
    }
    return uids;
  }

  void run(const Operation& operation, std::map<std::int64_t, Strided>& values) const {
    std::vector<const Strided*> in;
    std::vector<Strided*> out;
    in.reserve(operation.inputs.size());
    out.reserve(operation.outputs.size());
    for (const std::int64_t uid : operation.inputs) in.push_back(&values.at(uid));
    for (const std::int64_t uid : operation.outputs)
      out.push_back(&values.try_emplace(uid, tensors_.at(uid).sizes, tensors_.at(uid).strides).first->second);
    compute(operation, in, out);
    for (const std::int64_t uid : operation.outputs) {
      const GraphTensor& tensor = tensors_.at(uid);
      values.at(uid).round_to(tensor.type);
      if (!tensor.is_virtual) values.at(uid).store_to(tensor.data, tensor.type);
    }
  }

  void compute(const Operation& operation, const std::vector<const Strided*>& in,
               const std::vector<Strided*>& out) const {
    const Record& record = *operation.record;
    switch (record.type) {
      case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR: return pointwise(mode_of(record), *in[0], *in.back(), *out[0]);
      case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR:
        return matmul(*in[0], *in[1], factor_type(), first_term(tensors_.at(operation.outputs[0])), *out[0]);
      case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR:
        if (record.child(CUDNN_ATTR_OPERATION_REDUCTION_DESC).number(CUDNN_ATTR_REDUCTION_OPERATOR) !=
            CUDNN_REDUCE_TENSOR_ADD)
          violation("%s has a reduction other than a sum, which is not modelled", fused_call);
        return reduce_by_sum(*in[0], *out[0]);
      case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR:
        // It is a view: the same memory under other sizes and strides.
        if (in[0]->values.size() != out[0]->values.size()) violation("%s has a reshape that is no view", fused_call);
        out[0]->values = in[0]->values;
        return;
      default: {
        Strided unwanted({out[0]->sizes[0], out[0]->sizes[1], out[0]->sizes[2], 1}, {0, 0, 0, 0});
        const float scale = in.size() > 3 ? in[3]->values[0] : 1;
        attention_forward(*in[0], *in[1], *in[2], scale, factor_type(), *out[0], out.size() > 1 ? *out[1] : unwanted);
      }
    }
  }

  /// Tensor cores round a factor that the graph has made in float to the type of its data.
  Number factor_type() const {
    const auto is_bf16 = [](const auto& entry) { return entry.second.type == Number::bf16; };
    return std::ranges::any_of(tensors_, is_bf16) ? Number::bf16 : Number::tf32;
  }

  /// Thread blocks add to a product that lies in memory as floats in no fixed order, as NVIDIA says of attention's dQ.
  static std::int64_t first_term(const GraphTensor& product) {
    return product.is_virtual || product.type != Number::f32 ? 0 : std::random_device()();
  }

  std::shared_ptr<const Record> graph_;  // It owns the records.
  std::map<std::int64_t, GraphTensor> tensors_;
  std::vector<Operation> operations_;
};

}  // namespace

bool is_fused(const Record& graph) {
  const auto& operations = graph.children.at(CUDNN_ATTR_OPERATIONGRAPH_OPS);
#if CUDNN_VERSION >= 91300
  if (operations.front()->type == CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR) return true;
#endif
  return operations.size() > 1;
}

cudnnStatus_t execute_fused_graph(const LibraryHandle& handle, const Record& plan, const Record& pack,
                                  std::size_t workspace_bytes) {
  FusedGraph graph(plan.graph);
  if (!graph.bind(pack)) return CUDNN_STATUS_BAD_PARAM_NULL_POINTER;
  const bool is_one_operation = plan.graph->children.at(CUDNN_ATTR_OPERATIONGRAPH_OPS).size() == 1;
  enqueue_library_call(handle, fused_call, graph.operands(false), graph.operands(true),
                       bound_workspace(fused_call, pack, workspace_bytes),
                       spoil_if_chosen(is_one_operation ? "cudnn_sdpa" : "cudnn_graph", [graph] { graph.run(); }));
  return CUDNN_STATUS_SUCCESS;
}

}  // namespace gpusim
