#include "models/backends/cuda/attention/operation_graph.hpp"

namespace hpctrain::models::cuda {

OperationGraph::Sizes OperationGraph::dense_strides(const Sizes& sizes) {
  return {sizes[1] * sizes[2] * sizes[3], sizes[2] * sizes[3], sizes[3], 1};
}

OperationGraph::Tensor OperationGraph::in_memory(int64_t id, cudnnDataType_t type, const Sizes& sizes,
                                                 const Sizes& strides) {
  return add_tensor(ids_.emplace_back(id), type, sizes, strides, false);
}

OperationGraph::Tensor OperationGraph::by_value(int64_t id) {
  return add_tensor(ids_.emplace_back(id), CUDNN_DATA_FLOAT, {1, 1, 1, 1}, {1, 1, 1, 1}, true);
}

OperationGraph::Tensor OperationGraph::pointwise(cudnnPointwiseMode_t mode, const Tensor& x,
                                                 const std::optional<Tensor>& b, const std::optional<Tensor>& into) {
  const Tensor y = result(x.sizes, into);
  Descriptor& settings = parts_.emplace_back(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
  settings.set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode);
  settings.set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT);
  settings.finalize();
  Ports ports{{CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, settings.get()},
              {CUDNN_ATTR_OPERATION_POINTWISE_XDESC, x.descriptor},
              {CUDNN_ATTR_OPERATION_POINTWISE_YDESC, y.descriptor}};
  if (b) ports.emplace_back(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, b->descriptor);
  add_operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR, ports);
  return y;
}

OperationGraph::Tensor OperationGraph::matmul(const Tensor& a, const Tensor& b, const std::optional<Tensor>& into) {
  const Tensor c = result({a.sizes[0], a.sizes[1], a.sizes[2], b.sizes[3]}, into);
  Descriptor& settings = parts_.emplace_back(CUDNN_BACKEND_MATMUL_DESCRIPTOR);
  settings.set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT);
  settings.finalize();
  add_operation(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR, {{CUDNN_ATTR_OPERATION_MATMUL_DESC, settings.get()},
                                                            {CUDNN_ATTR_OPERATION_MATMUL_ADESC, a.descriptor},
                                                            {CUDNN_ATTR_OPERATION_MATMUL_BDESC, b.descriptor},
                                                            {CUDNN_ATTR_OPERATION_MATMUL_CDESC, c.descriptor}});
  return c;
}

OperationGraph::Tensor OperationGraph::row_sums(const Tensor& x) {
  const Tensor y = result({x.sizes[0], x.sizes[1], x.sizes[2], 1}, {});
  Descriptor& settings = parts_.emplace_back(CUDNN_BACKEND_REDUCTION_DESCRIPTOR);
  settings.set(CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, CUDNN_REDUCE_TENSOR_ADD);
  settings.set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT);
  settings.finalize();
  add_operation(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR, {{CUDNN_ATTR_OPERATION_REDUCTION_DESC, settings.get()},
                                                               {CUDNN_ATTR_OPERATION_REDUCTION_XDESC, x.descriptor},
                                                               {CUDNN_ATTR_OPERATION_REDUCTION_YDESC, y.descriptor}});
  return y;
}

// cuDNN's reshape is a view, so exchanging the sizes and the strides transposes.
OperationGraph::Tensor OperationGraph::transposed(const Tensor& x, cudnnDataType_t type) {
  const auto exchanged = [](const Sizes& of) { return Sizes{of[0], of[1], of[3], of[2]}; };
  const Tensor y = intermediate(type, exchanged(x.sizes), exchanged(x.strides));
  add_operation(CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR, {{CUDNN_ATTR_OPERATION_RESHAPE_XDESC, x.descriptor},
                                                             {CUDNN_ATTR_OPERATION_RESHAPE_YDESC, y.descriptor}});
  return y;
}

void OperationGraph::add_operation(cudnnBackendDescriptorType_t type, const Ports& ports) {
  Descriptor& operation = operations_.emplace_back(type);
  for (const auto& [name, descriptor] : ports) operation.set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, descriptor);
  operation.finalize();
}

Descriptor OperationGraph::finalize(cudnnHandle_t handle) const {
  std::vector<cudnnBackendDescriptor_t> operations;
  operations.reserve(operations_.size());
  for (const Descriptor& operation : operations_) operations.push_back(operation.get());
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.set_array(CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, operations.size(), operations.data());
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle);
  graph.finalize();
  return graph;
}

OperationGraph::Tensor OperationGraph::add_tensor(int64_t id, cudnnDataType_t type, const Sizes& sizes,
                                                  const Sizes& strides, bool is_by_value) {
  Descriptor& tensor = parts_.emplace_back(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  tensor.set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type);
  tensor.set(CUDNN_ATTR_TENSOR_DIMENSIONS, sizes);
  tensor.set(CUDNN_ATTR_TENSOR_STRIDES, strides);
  tensor.set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id);
  tensor.set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, int64_t{16});
  tensor.set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, id > most_ids);
  tensor.set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, is_by_value);
  tensor.finalize();
  return {tensor.get(), sizes, strides};
}

OperationGraph::Tensor OperationGraph::intermediate(cudnnDataType_t type, const Sizes& sizes, const Sizes& strides) {
  return add_tensor(++last_virtual_id_, type, sizes, strides, false);
}

OperationGraph::Tensor OperationGraph::result(const Sizes& sizes, const std::optional<Tensor>& into) {
  return into ? *into : intermediate(CUDNN_DATA_FLOAT, sizes, dense_strides(sizes));
}

}  // namespace hpctrain::models::cuda
