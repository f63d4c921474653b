#include "models/frontends/pt2/exported_program.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/text.hpp"

// The schema is torch/_export/serde/schema.py. No JSON value is ever copied, since that would recurse as deep as it is.

namespace hpctrain::models::pt2 {
namespace {

using nlohmann::json;

constexpr int schema_major = 8;
constexpr char batch_mark = '@';
constexpr size_t longest_formula = 1 << 16;
constexpr int deepest_nesting = 16;
constexpr size_t most_recorded_axes = 16;

/// The one member of a union.
std::pair<std::string, const json&> member(const json& choice) {
  const auto& members = choice.get_ref<const json::object_t&>();
  if (members.size() != 1) throw std::invalid_argument("a union has not exactly one member");
  return {members.begin()->first, members.begin()->second};
}

const json::array_t& list(const json& value) { return value.get_ref<const json::array_t&>(); }

int64_t whole_size(const json& value) {
  const double size = value.get<double>();
  if (size < 0 || size > 0x1p48) throw std::invalid_argument("a size is negative or huge");
  return static_cast<int64_t>(size);
}

/// The value that a size had for the example, unless it depends on the data.
std::optional<int64_t> hint_of(const json& size) {
  if (size.contains("as_int")) return whole_size(size.at("as_int"));
  const json& hint = size.at("as_expr").at("hint");
  return hint.is_null() ? std::nullopt : std::optional(whole_size(hint.at("as_int")));
}

double number_of(const json& value) {
  if (value.is_boolean()) return value.get<bool>() ? 1 : 0;
  if (!value.is_string()) return value.get<double>();
  return value == "Infinity" ? HUGE_VAL : value == "-Infinity" ? -HUGE_VAL : std::nan("");
}

/// The innermost frame of a traceback that is not PyTorch's own, as in "net.py:12: x = self.fc(x)".
std::string python_line_of(const std::string& trace) {
  const std::vector<std::string> lines = split(trace, '\n');
  std::string found;
  for (size_t index = 0; index < lines.size(); ++index) {
    const std::vector<std::string> parts = split(lines[index], '"');
    if (parts.size() != 3 || parts[0] != "File" || (!found.empty() && parts[1].find("/torch/") != std::string::npos))
      continue;
    const size_t digits = std::min(parts[2].find_first_of("0123456789"), parts[2].size());
    found = parts[1].substr(parts[1].find_last_of("/\\") + 1) + ":" +
            parts[2].substr(digits, parts[2].find(',', digits) - digits);
    if (index + 1 < lines.size() && !lines[index + 1].starts_with("File \"")) found += ": " + lines[index + 1];
  }
  return found;
}

/// Names the leaves of a pytree by their keys or fields, and the others as in "output2".
void name_leaves(const json& tree, const json& tuples, const std::string& name, std::vector<std::string>& names,
                 int depth) {
  if (depth > deepest_nesting) throw std::invalid_argument("its outputs nest too deeply");
  if (tree.at("type").is_null()) return names.push_back(name.empty() ? fmt::format("output{}", names.size()) : name);
  const std::string type = tree.at("type"),
                    context = tree.at("context").is_string() ? tree.at("context").get<std::string>() : "";
  const json parsed = json::parse(context, nullptr, false);
  const json& keys =
      type == "collections.namedtuple" && tuples.contains(context) ? tuples.at(context).at("field_names") : parsed;
  const json::array_t& children = list(tree.at("children_spec"));
  for (size_t index = 0; index < children.size(); ++index) {
    const bool has_key = keys.is_array() && index < keys.size() && keys[index].is_string();
    name_leaves(children[index], tuples, has_key ? keys[index].get<std::string>() : "", names, depth + 1);
  }
}

class ProgramReader {
 public:
  ProgramReader(const Archive& archive, ExportedProgram& program) : archive_(archive), program_(program) {}

  void read() {
    const json model = json::parse(archive_.text("models/model.json"));
    const json& version = model.at("schema_version");
    if (version.at("major") != schema_major) {
      throw archive_.fault(fmt::format("has the export schema {}.{}, and this hpctrain reads only {}.x",
                                       whole_size(version.at("major")), whole_size(version.at("minor")), schema_major),
                           "Update hpctrain, or export with PyTorch 2.9 to 2.13.");
    }
    const json& module = model.at("graph_module");
    read_inputs(module.at("signature"));
    find_batch(module.at("graph"));
    read_graph(module.at("graph"), "", 0);
    read_outputs(module);
  }

 private:
  void read_inputs(const json& signature) {
    const json weights = json::parse(archive_.text("data/weights/model_weights_config.json"));
    const json constants = json::parse(archive_.text("data/constants/model_constants_config.json"));
    for (const json& input : list(signature.at("input_specs"))) {
      const auto [kind, spec] = member(input);
      if (kind == "user_input" && spec.at("arg").contains("as_tensor")) {
        const std::string name = spec.at("arg").at("as_tensor").at("name");
        program_.inputs.push_back({name, name});
      }
      if (kind != "parameter" && kind != "buffer" && kind != "tensor_constant") continue;
      StateInput& state = program_.state.emplace_back(StateInput{spec.at("arg").at("name"), {spec.at(kind + "_name")}});
      state.is_parameter = kind == "parameter";
      state.is_saved = state.is_parameter || (kind == "buffer" && spec.at("persistent").get<bool>());
      const json& payload = (state.is_saved ? weights : constants).at("config").at(state.stored.name);
      read_payload(payload, state.is_saved ? "data/weights/" : "data/constants/", state);
    }
    if (program_.inputs.empty()) throw archive_.fault("has no tensor among its arguments", export_advice);
  }

  void read_payload(const json& payload, const std::string& folder, StateInput& state) {
    StoredTensor& stored = state.stored;
    if (payload.at("use_pickle").get<bool>())
      throw archive_.fault(fmt::format("holds {} as a pickle, which hpctrain never opens", stored.name),
                           "Make it a plain tensor, and export again.");
    const json& meta = payload.at("tensor_meta");
    stored.entry = folder + payload.at("path_name").get<std::string>();
    stored.type = static_cast<ScalarType>(whole_size(meta.at("dtype")) % 256);
    for (const json& size : list(meta.at("sizes"))) stored.shape.push_back(whole_size(size.at("as_int")));
    for (const json& stride : list(meta.at("strides"))) stored.strides.push_back(whole_size(stride.at("as_int")));
    if (stored.shape.size() != stored.strides.size() || stored.shape.size() > max_axes)
      throw std::invalid_argument(stored.name + " has too many axes, or not a stride for each");
    stored.offset = whole_size(meta.at("storage_offset").at("as_int"));
    state.is_trained = state.is_parameter && meta.at("requires_grad").get<bool>();
    archive_.check_total(stored_elements_ += archive_.check(stored));
  }

  /// Each argument may have a symbol of its own for the batch.
  void find_batch(const json& graph) {
    for (const Port& input : program_.inputs) {
      const json::array_t& sizes = list(graph.at("tensor_values").at(input.value).at("sizes"));
      const bool is_dynamic = !sizes.empty() && sizes[0].contains("as_expr");
      const std::string symbol = is_dynamic ? sizes[0].at("as_expr").at("expr_str").get<std::string>() : "";
      if (!symbol.starts_with("Symbol(")) break;
      if (batch_symbols_.empty()) batch_ = hint_of(sizes[0]).value_or(0);
      batch_symbols_.push_back(symbol);
    }
    if (batch_ > 0 && batch_symbols_.size() == program_.inputs.size()) return;
    throw Error(ExitCode::bad_config, archive_.fault("was exported for one fixed size of batch", "").what(),
                export_advice);
  }

  /// The formula of a symbolic number, with the batch's symbols written as `batch_mark`.
  std::string formula_of(const json& number) const {
    std::string formula = number.contains("as_expr") ? number.at("as_expr").at("expr_str").get<std::string>() : "";
    if (formula.size() > longest_formula) throw std::invalid_argument("a size has a huge formula");
    for (const std::string& symbol : batch_symbols_) {
      for (size_t at = formula.find(symbol); at != std::string::npos; at = formula.find(symbol))
        formula.replace(at, symbol.size(), 1, batch_mark);
    }
    return formula;
  }

  /// Other symbols than the batch's keep the values that they had for the example.
  std::optional<Axis> axis_of(const json& size) const {
    const std::optional<int64_t> hint = hint_of(size);
    const std::string formula = formula_of(size);
    const size_t place = formula.find(batch_mark);
    if (!hint) return std::nullopt;
    if (place == std::string::npos) return Axis{*hint};
    const std::string before = formula.substr(0, place);
    const bool is_factor = place == 0 || (formula.starts_with("Mul(") &&
                                          std::ranges::count(before, '(') == std::ranges::count(before, ')') + 1);
    if (!is_factor || formula.rfind(batch_mark) != place || *hint % batch_ != 0 || *hint == 0) return std::nullopt;
    return Axis{*hint / batch_, Axis::Per::sample};
  }

  ValueInfo info_of(const json& meta) const {
    ValueInfo info{static_cast<ScalarType>(whole_size(meta.at("dtype")) % 256)};
    const json::array_t &sizes = list(meta.at("sizes")), &strides = list(meta.at("strides"));
    Axes axes(sizes.size());
    double dense = 1, bound = 1;
    for (size_t index = sizes.size(); index-- > 0;) {
      const std::optional<Axis> axis = axis_of(sizes[index]);
      if (!axis) return info;
      const double size = hint_of(sizes[index]).value();
      info.is_contiguous = info.is_contiguous && (size == 1 || hint_of(strides.at(index)) == dense);
      dense *= size;
      bound *= std::max<int64_t>(axis->size, 1);
      axes[index] = *axis;
    }
    if (axes.size() <= most_recorded_axes && bound <= 0x1p36) info.axes = axes;
    return info;
  }

  /// The values of a subgraph get `scope` before their names.
  void read_graph(const json& graph, const std::string& scope, int depth) {
    if (depth > deepest_nesting) throw std::invalid_argument("its subgraphs nest too deeply");
    for (const auto& [name, meta] : graph.at("tensor_values").get_ref<const json::object_t&>())
      program_.values[scope + name] = info_of(meta);
    for (const json& entry : list(graph.at("nodes"))) {
      AtenNode node = read_node(entry, graph, scope);
      if (node.op == "higher_order.wrap_with_autocast" || node.op == "higher_order.wrap_with_set_grad_enabled") {
        put_in_line(node, entry.at("inputs"), depth);
      } else {
        program_.nodes.push_back(std::move(node));
      }
    }
  }

  AtenNode read_node(const json& entry, const json& graph, const std::string& scope) const {
    AtenNode node;
    const std::string target = entry.at("target");
    const std::vector<std::string> words = split(target, '.');
    node.op = !target.starts_with("torch.ops.") ? target
              : words.at(2) == "aten"           ? words.at(3)
                                                : words.at(2) + "." + words.at(3);
    node.is_in_place = node.op.ends_with('_') && !node.op.ends_with("__");
    if (node.is_in_place) node.op.pop_back();
    for (const json& input : list(entry.at("inputs"))) {
      const auto [kind, value] = member(input.at("arg"));
      if (kind != "as_none" && kind != "as_device")
        node.arguments.emplace_back(input.at("name"), argument_of(kind, value, graph, scope));
    }
    for (const json& output : list(entry.at("outputs"))) {
      const auto [kind, value] = member(output);
      for (const std::string& name : argument_of(kind, value, graph, scope).tensors) node.outputs.push_back(name);
    }
    const json& metadata = entry.at("metadata");
    const std::string stack = metadata.value("nn_module_stack", "");
    const std::vector<std::string> module = split(stack.substr(stack.rfind(';') + 1), ',');
    if (module.size() == 3) {
      node.module = module[1];
      node.module_class = module[2].substr(module[2].rfind('.') + 1);
    }
    node.python_line = python_line_of(metadata.value("stack_trace", ""));
    return node;
  }

  Argument argument_of(const std::string& kind, const json& value, const json& graph, const std::string& scope) const {
    Argument argument;
    const auto add = [&](const json& item) {
      if (kind.starts_with("as_tensor")) {
        argument.tensors.push_back(scope + item.at("name").get<std::string>());
      } else if (kind.starts_with("as_optional_tensor")) {
        argument.tensors.push_back(
            item.contains("as_tensor") ? scope + item.at("as_tensor").at("name").get<std::string>() : "");
      } else if (kind.starts_with("as_sym_") && item.contains("as_name")) {
        const char* table = kind.starts_with("as_sym_int")     ? "sym_int_values"
                            : kind.starts_with("as_sym_float") ? "sym_float_values"
                                                               : "sym_bool_values";
        const std::optional<double> number = fixed_number(graph.at(table).at(item.at("as_name").get<std::string>()));
        argument.is_symbolic = argument.is_symbolic || !number;
        argument.numbers.push_back(number.value_or(0));
      } else if (kind.starts_with("as_sym_")) {
        argument.numbers.push_back(number_of(member(item).second));
      } else if (kind == "as_string") {
        argument.text = item;
      } else if (item.is_primitive() && !item.is_null()) {
        argument.numbers.push_back(number_of(item));
      }
    };
    if (value.is_array()) std::ranges::for_each(list(value), add);
    if (!value.is_array()) add(value);
    return argument;
  }

  std::optional<double> fixed_number(const json& symbolic) const {
    if (!symbolic.contains("as_expr")) return number_of(member(symbolic).second);
    const json& hint = symbolic.at("as_expr").at("hint");
    if (hint.is_null() || formula_of(symbolic).find(batch_mark) != std::string::npos) return std::nullopt;
    return number_of(member(hint).second);
  }

  /// The precision is the run's to choose, so of these wrappers only `torch.no_grad` has an effect.
  void put_in_line(const AtenNode& wrapper, const json& inputs, int depth) {
    const auto holder =
        std::ranges::find_if(list(inputs), [](const json& input) { return input.at("arg").contains("as_graph"); });
    if (holder == list(inputs).end()) throw std::invalid_argument("a wrapper has no graph");
    const json& graph = holder->at("arg").at("as_graph").at("graph");
    const std::string scope = fmt::format("{}/", program_.nodes.size());
    const auto link = [&](const char* op, const std::string& from, const std::string& to) {
      program_.nodes.push_back(
          {op, false, {{"self", {{from}}}}, {to}, wrapper.module, wrapper.module_class, wrapper.python_line});
    };
    const auto tensors_of = [&](const json& arguments) {
      std::vector<std::string> names;
      for (const json& each : list(arguments)) {
        if (each.contains("as_tensor")) names.push_back(scope + each.at("as_tensor").at("name").get<std::string>());
      }
      return names;
    };
    const std::vector<std::string> parameters = tensors_of(graph.at("inputs")),
                                   results = tensors_of(graph.at("outputs"));
    const bool stops_gradient =
        wrapper.op.ends_with("grad_enabled") && wrapper.arguments.at(0).second.numbers.at(0) == 0;
    size_t next = 0;
    for (const auto& [name, argument] : wrapper.arguments) {
      for (const std::string& tensor : argument.tensors) {
        const auto outer = program_.outer_names.find(tensor);
        program_.outer_names[parameters.at(next)] = outer == program_.outer_names.end() ? tensor : outer->second;
        link(stops_gradient ? "detach" : "alias", tensor, parameters[next++]);
      }
    }
    read_graph(graph, scope, depth + 1);
    for (size_t index = 0; index < wrapper.outputs.size(); ++index)
      link(stops_gradient ? "detach" : "alias", results.at(index), wrapper.outputs[index]);
  }

  void read_outputs(const json& module) {
    const json tree =
        json::parse(module.at("module_call_graph").at(0).at("signature").at("out_spec").get<std::string>());
    const json none = json::object();
    std::vector<std::string> names;
    name_leaves(tree.at(1),
                module.contains("treespec_namedtuple_fields") ? module.at("treespec_namedtuple_fields") : none, "",
                names, 0);
    size_t leaf = 0;
    for (const json& output : list(module.at("signature").at("output_specs"))) {
      const auto [kind, spec] = member(output);
      if (kind != "user_output")
        throw archive_.fault("has been through run_decompositions, which rewrites its norms and draws", export_advice);
      const std::string& name = names.at(leaf++);
      if (spec.at("arg").contains("as_tensor"))
        program_.outputs.push_back({name, spec.at("arg").at("as_tensor").at("name")});
    }
    if (program_.outputs.empty()) throw archive_.fault("gives no tensor", export_advice);
  }

  const Archive& archive_;
  ExportedProgram& program_;
  std::vector<std::string> batch_symbols_;
  double stored_elements_ = 0;
  int64_t batch_ = 0;  ///< of the example
};

}  // namespace

const Argument* AtenNode::find(std::string_view name) const {
  for (const auto& [given, argument] : arguments) {
    if (given == name) return &argument;
  }
  return nullptr;
}

ExportedProgram::ExportedProgram(const Archive& archive) {
  try {
    ProgramReader(archive, *this).read();
  } catch (const json::exception& fault) {
    throw archive.damaged(std::string(fault.what()).substr(0, 200));
  } catch (const std::logic_error& fault) {
    throw archive.damaged(fault.what());
  }
}

}  // namespace hpctrain::models::pt2
