#include "models/frontends/pt2/pt2.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <xxhash.h>

#include <algorithm>
#include <cmath>

#include "core/batch.hpp"
#include "core/text.hpp"
#include "models/frontends/pt2/interpreter.hpp"

namespace hpctrain::models::pt2 {
namespace {

constexpr size_t most_listed_faults = 60;

/// It covers what the model computes and trains, and neither its weights nor where and when it was exported.
std::string digest_of(const ExportedProgram& program, const Archive& archive) {
  uint64_t hash = 0;
  const auto add = [&](const std::string& text) { hash = XXH3_64bits_withSeed(text.data(), text.size(), hash); };
  for (const StateInput& input : program.state) {
    add(fmt::format("{} {} {}", input.stored.name, input.stored.shape, input.is_trained));
    if (!is_weight(input, archive) && !input.stored.name.ends_with("num_batches_tracked"))
      add(archive.bytes(input.stored));
  }
  for (const AtenNode& node : program.nodes) {
    if (node.outputs.empty()) continue;
    add(node.op + (node.is_in_place ? "_" : ""));
    for (const auto& [name, argument] : node.arguments) {
      if (!name.starts_with("cudnn_enable"))
        add(fmt::format("{} {} {} {}", name, argument.tensors, argument.numbers, argument.text));
    }
  }
  for (const Port& output : program.outputs) add(output.name + " " + output.value);
  return fmt::format("{:016x}", hash);
}

/// Only norms and dropouts record the mode. A model may keep some of them in evaluation mode, but not all.
bool is_in_evaluation_mode(const ExportedProgram& program) {
  bool evaluates = false;
  for (const AtenNode& node : program.nodes) {
    const Argument* mode =
        node.op == "batch_norm" && node.find("running_mean") ? node.find("training") : node.find("train");
    if (node.op == "bernoulli" || (mode && mode->numbers == std::vector{1.0})) return false;
    evaluates = evaluates || mode;
  }
  return evaluates;
}

class Importer {
 public:
  explicit Importer(const std::filesystem::path& file)
      : file_(file.string()),
        archive_(file),
        program_(archive_),
        state_(program_, archive_, scope_),
        interpreter_(program_, state_, scope_) {}

  Graph run(const Shape& input, const NamedPorts& ports) && try {
    Graph& graph = scope_.graph;
    graph.origin.layer = 0;
    add_input(field::input, input, program_.inputs[0]);
    for (const auto& [name, shape] : ports.inputs)
      add_input(name, shape, port_named(name, program_.inputs, "argument"));
    refuse_unfed_inputs();
    std::vector<Port> outputs{{"output", program_.outputs[0].value}};
    for (const std::string& name : ports.heads) outputs.push_back(port_named(name, program_.outputs, "output"));

    std::vector<std::string> wanted(outputs.size());
    std::ranges::transform(outputs, wanted.begin(), &Port::value);
    refuse(interpreter_.run(wanted));
    for (const Port& output : outputs) add_output(output);
    state_.finish();
    graph.imported = {digest_of(program_, archive_), is_in_evaluation_mode(program_)};
    return std::move(graph);
  } catch (const TypeError& fault) {
    throw misfit(fault.what(), export_advice);
  }

 private:
  Error misfit(const std::string& problem, const std::string& advice) const {
    return {ExitCode::bad_config, file_ + " " + problem, advice};
  }

  const Port& port_named(const std::string& name, const std::vector<Port>& ports, const char* kind) const {
    std::vector<std::string> names;
    for (const Port& port : std::span(ports).subspan(1)) {
      if (lower_case(port.name) == lower_case(name)) return port;
      names.push_back(port.name);
    }
    throw misfit(fmt::format("has no further {} called {}, for [data.{}]", kind, name, name),
                 names.empty() ? "It has only its first: remove the section."
                               : "Name the section after one of: " + join(names, ", ") + ".");
  }

  /// Axes of length 1 may differ, since a file need not have an axis for its one channel.
  void add_input(const std::string& name, const Shape& shape, const Port& port) {
    Graph& graph = scope_.graph;
    const Axes given = batch_of(shape).axes, exported = interpreter_.info(port.value).axes.value_or(Axes{});
    const auto long_axes = [](Axes axes) {
      std::erase(axes, Axis{});
      return axes;
    };
    if (long_axes(given) != long_axes(exported)) {
      throw misfit(fmt::format("was exported for '{}' of {}, but the samples are {}", port.name, to_string(exported),
                               to_string(given)),
                   "Export it with an example of the samples' shape, channels first, or of data.patch. If the axes "
                   "were misread, set data.input_axes.");
    }
    const Value value = graph.add_input(name, batch_of(shape));
    graph.layers.push_back({name, "", value});
    interpreter_.bind(port.value, reshape({&scope_, given, value}, exported));
    fed_.push_back(port.value);
  }

  void refuse_unfed_inputs() const {
    for (const Port& port : program_.inputs) {
      if (std::ranges::count(fed_, port.value) > 0) continue;
      throw misfit(fmt::format("takes the argument '{}', which the data does not give", port.name),
                   fmt::format("Add a section [data.{}] with an input.", port.name));
    }
  }

  void add_output(const Port& port) {
    Tensor y = interpreter_.read(port.value);
    if (y.rank() == 1) y = unsqueeze(y, 1);
    if (y.rank() == 0 || y.rank() > 5 || y.axes[0] != sample_axis) {
      throw misfit(fmt::format("gives an output of {}", to_string(y.axes)),
                   "Make it give the samples first, then the channels, and up to three more axes. The loss is "
                   "hpctrain's to add.");
    }
    scope_.graph.outputs.push_back({port.name, activation_of(y)});
  }

  /// A line of Python that many modules share is listed once.
  void refuse(const std::vector<Interpreter::Fault>& faults) const {
    if (faults.empty()) return;
    std::vector<std::pair<const Interpreter::Fault*, int>> distinct;
    std::map<std::string, size_t> places;
    for (const Interpreter::Fault& fault : faults) {
      const auto [place, is_new] =
          places.try_emplace(fault.node->op + fault.problem + fault.node->python_line, distinct.size());
      if (is_new) distinct.emplace_back(&fault, 0);
      if (fault.node->module != distinct[place->second].first->node->module) ++distinct[place->second].second;
    }
    std::string list;
    for (const auto& [fault, repeats] : std::span(distinct).first(std::min(distinct.size(), most_listed_faults))) {
      const AtenNode& node = *fault->node;
      list += fmt::format("\n  {} {}, in {} ({}){}, at {}", node.op, fault->problem,
                          node.module.empty() ? "the model" : "module " + node.module, node.module_class,
                          repeats > 0 ? fmt::format(" and {} more", repeats) : "", node.python_line);
    }
    if (distinct.size() > most_listed_faults)
      list += fmt::format("\n  and {} more", distinct.size() - most_listed_faults);
    throw misfit("has ops that hpctrain cannot run:" + list,
                 "Write those lines with other ops, and export again. docs/pytorch.md lists the ops.");
  }

  std::string file_;
  Archive archive_;
  ExportedProgram program_;
  Scope scope_;
  StateDict state_;
  Interpreter interpreter_;
  std::vector<std::string> fed_;
};

}  // namespace

Graph import_graph(const std::filesystem::path& file, const Shape& input, const NamedPorts& ports) {
  return Importer(file).run(input, ports);
}

std::vector<NamedTensor> read_tensors(const std::filesystem::path& file) {
  const Archive archive(file);
  const ExportedProgram program(archive);
  std::vector<NamedTensor> tensors;
  for (const StateInput& input : program.state) {
    if (!is_weight(input, archive)) continue;
    const StoredTensor& stored = input.stored;
    tensors.push_back({stored.name, stored.shape, archive.floats(stored)});
    if (std::ranges::all_of(tensors.back().values, [](float value) { return std::isfinite(value); })) continue;
    throw archive.fault(fmt::format("holds a value in {} that is not a finite float32", stored.name),
                        "Export the model with other weights.");
  }
  return tensors;
}

std::vector<RawTensor> read_fixed_buffers(const std::filesystem::path& file) {
  const Archive archive(file);
  const ExportedProgram program(archive);
  return fixed_buffers_of(program, archive);
}

void require_training_mode(const Graph& graph, const std::filesystem::path& file) {
  if (!graph.imported || !graph.imported->is_in_evaluation_mode) return;
  throw Error(
      ExitCode::bad_config,
      file.string() + " was exported in evaluation mode, and so would train without dropout and with frozen norms",
      std::string("To keep some norms as they are, name them in model.freeze. ") + export_advice);
}

}  // namespace hpctrain::models::pt2
