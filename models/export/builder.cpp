#include "models/export/builder.hpp"

#include <fmt/core.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <bit>
#include <fstream>
#include <limits>

#include "core/text.hpp"
#include "models/export/onnx.hpp"

namespace hpctrain::models::to_onnx {
namespace {

constexpr int opset = 17, ir_version = 8;
constexpr size_t most_message_bytes = std::numeric_limits<int32_t>::max();

void declare(onnx::ValueInfoProto& value, const Name& name, const Axes& axes) {
  value.set_name(name);
  onnx::TypeProto::Tensor& type = *value.mutable_type()->mutable_tensor_type();
  type.set_elem_type(onnx::TensorProto::FLOAT);
  for (const Axis& axis : axes) {
    onnx::TensorShapeProto::Dimension& dimension = *type.mutable_shape()->add_dim();
    axis.per == Axis::Per::fixed ? dimension.set_dim_value(axis.size) : dimension.set_dim_param("N");
  }
}

void set_attribute(onnx::AttributeProto& to, const Attribute& from) {
  to.set_name(from.name);
  if (const auto* integer = std::get_if<int64_t>(&from.value)) {
    to.set_type(onnx::AttributeProto::INT);
    to.set_i(*integer);
  } else if (const auto* real = std::get_if<float>(&from.value)) {
    to.set_type(onnx::AttributeProto::FLOAT);
    to.set_f(*real);
  } else if (const auto* text = std::get_if<const char*>(&from.value)) {
    to.set_type(onnx::AttributeProto::STRING);
    to.set_s(*text);
  } else {
    to.set_type(onnx::AttributeProto::INTS);
    for (const int64_t one : std::get<Ints>(from.value)) to.add_ints(one);
  }
}

Name add_initializer(onnx::GraphProto& graph, const Name& name, onnx::TensorProto::DataType type, const Axes& axes,
                     std::span<const std::byte> bytes) {
  static_assert(std::endian::native == std::endian::little);
  onnx::TensorProto& tensor = *graph.add_initializer();
  tensor.set_name(name);
  tensor.set_data_type(type);
  for (const Axis& axis : axes) tensor.add_dims(axis.size);
  tensor.mutable_raw_data()->assign(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return name;
}

}  // namespace

Builder::Builder(const std::string& producer_version) : model_(std::make_unique<onnx::ModelProto>()) {
  model_->set_ir_version(ir_version);
  model_->add_opset_import()->set_version(opset);
  model_->set_producer_name("hpctrain");
  model_->set_producer_version(producer_version);
  model_->mutable_graph()->set_name("model");
}

Builder::~Builder() = default;

Name Builder::unique(const std::string& wanted) {
  Name name = wanted;
  while (!names_.insert(name).second) name += "_";
  return name;
}

Name Builder::numbered(const char* kind) { return unique(fmt::format("/{}/{}_{}", scope, kind, names_.size())); }

Name Builder::add_input(const std::string& name, const Axes& axes) {
  Name given = unique(name);
  declare(*model_->mutable_graph()->add_input(), given, axes);
  return given;
}

Name Builder::add_output(const std::string& name, const Axes& axes) {
  Name given = unique(name);
  declare(*model_->mutable_graph()->add_output(), given, axes);
  return given;
}

void Builder::set_output(const Name& output, const Name& value) {
  (*this)("Identity", {value});
  model_->mutable_graph()->mutable_node()->rbegin()->set_output(0, output);
}

Name Builder::operator()(const char* op_type, const std::vector<Name>& inputs,
                         const std::vector<Attribute>& attributes) {
  onnx::NodeProto& node = *model_->mutable_graph()->add_node();
  node.set_op_type(op_type);
  node.set_name(numbered(op_type));
  node.add_output(node.name());
  for (const Name& input : inputs) node.add_input(input);
  for (const Attribute& attribute : attributes) set_attribute(*node.add_attribute(), attribute);
  return node.name();
}

Name Builder::floats(std::span<const float> values, const Axes& axes, const std::string& name) {
  return add_initializer(*model_->mutable_graph(), name.empty() ? numbered("constant") : unique(name),
                         onnx::TensorProto::FLOAT, axes, std::as_bytes(values));
}

Name Builder::number(double value) { return floats(std::vector{static_cast<float>(value)}, {}); }

Name Builder::integers(const Ints& values, const Axes& axes) {
  return add_initializer(*model_->mutable_graph(), numbered("integers"), onnx::TensorProto::INT64, axes,
                         std::as_bytes(std::span(values)));
}

Name Builder::cast(const Name& x, Real to) {
  return (*this)("Cast", {x},
                 {{"to", int64_t{to == Real::float32 ? onnx::TensorProto::FLOAT : onnx::TensorProto::DOUBLE}}});
}

// At most one axis grows with the batch, so its length can be left open.
Name Builder::reshape(const Name& x, const Axes& axes) {
  Ints sizes;
  sizes.reserve(axes.size());
  for (const Axis& axis : axes) sizes.push_back(axis.per == Axis::Per::fixed ? axis.size : -1);
  return (*this)("Reshape", {x, integers(sizes)});
}

Name Builder::transpose(const Name& x, const std::vector<int>& order) {
  return std::ranges::is_sorted(order) ? x : (*this)("Transpose", {x}, {{"perm", Ints(order.begin(), order.end())}});
}

Name Builder::slice(const Name& x, int axis, int64_t first, int64_t count) {
  return (*this)("Slice", {x, integers({first}), integers({first + count}), integers({axis})});
}

Name Builder::expand(const Name& x, const Axes& axes) {
  Builder& add = *this;
  std::vector<Name> lengths;
  for (const Axis& axis : axes) {
    lengths.push_back(integers({axis.size}));
    if (axis.per == Axis::Per::fixed) continue;
    if (samples_.empty()) samples_ = add("Shape", {Name(model_->graph().input(0).name())}, {{"end", int64_t{1}}});
    lengths.back() = add("Mul", {samples_, lengths.back()});
  }
  return add("Expand", {x, add("Concat", lengths, {{"axis", int64_t{0}}})});
}

Name Builder::sum(const Name& x, const Ints& axes) {
  return axes.empty() ? x : (*this)("ReduceSum", {x, integers(axes)});
}

Name Builder::scale(const Name& x, double factor) { return factor == 1 ? x : (*this)("Mul", {x, number(factor)}); }

// ONNX has no log1p. With u = 1 + x as it is rounded, log(u) x / (u - 1) keeps the digits of a small x.
Name Builder::log1p(const Name& x) {
  Builder& add = *this;
  const Name one = number(1), u = add("Add", {x, one});
  const Name corrected = add("Mul", {add("Log", {u}), add("Div", {x, add("Sub", {u, one})})});
  return add("Where", {add("Equal", {u, one}), x, corrected});
}

std::string Builder::serialize() const {
  if (const size_t bytes = model_->ByteSizeLong(); bytes > most_message_bytes) {
    throw Error(ExitCode::unavailable,
                fmt::format("the model would take {}, and an ONNX file holds less than 2 GiB", format_bytes(bytes)),
                "Load its weights in PyTorch, whose exporter can put them in a file of external data.");
  }
  return model_->SerializeAsString();
}

bool is_onnx_model(const std::filesystem::path& file) {
  std::error_code unreadable;
  if (std::filesystem::file_size(file, unreadable) > most_message_bytes) return false;
  std::ifstream stream(file, std::ios::binary);
  onnx::ModelProto model;
  return model.ParseFromIstream(&stream) && model.ir_version() > 0 && model.graph().output_size() > 0;
}

}  // namespace hpctrain::models::to_onnx
