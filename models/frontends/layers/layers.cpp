#include "models/frontends/layers/layers.hpp"

#include <fmt/core.h>

#include <unordered_map>

#include "core/batch.hpp"
#include "core/text.hpp"
#include "models/ops/registry.hpp"

namespace hpctrain::models {
namespace {

struct LayerKind {
  const char* name;
  Value (*define)(LayerSpec&);
};

std::vector<LayerKind> registered_kinds() {
  std::vector<LayerKind> kinds;
  const auto add_formula = [&]<typename Formula>(Formula) {
    if constexpr (requires { &Formula::define; }) kinds.push_back({Formula::name, &Formula::define});
  };
  std::apply(
      [&]<typename... Kind>(Kind...) {
        (kinds.push_back({Kind::name, &Kind::define}), ...);
      },
      ops::LayerKinds{});
  std::apply([&](auto... formula) { (add_formula(formula), ...); }, ops::Formulas{});
  return kinds;
}

Error at_line(const LayerLine& line, const TypeError& fault) {
  return {fault.code(), fmt::format("{}: layer '{}' {}", line.origin, line.name, fault.what()), fault.advice()};
}

class LayerReader {
 public:
  LayerReader(const Shape& input, const NamedPorts& ports) : ports_(ports) {
    name_layer({field::input, "", graph_.add_input(field::input, batch_of(input))});
    for (const auto& [name, shape] : ports.inputs) name_layer({name, "", graph_.add_input(name, batch_of(shape))});
  }

  void add(const LayerLine& line) try {
    graph_.origin.layer = static_cast<int>(graph_.layers.size());
    LayerSpec layer(line.name, line.definition, graph_);
    if (places_.contains(line.name))
      throw TypeError("has the name of the data or of an earlier layer", "Give it another name.");
    for (const std::string& source : split(layer.option("from").value_or(""), ',')) read(find_source(source), layer);
    if (layer.inputs.empty()) read(graph_.layers.size() == first_line() ? 0 : graph_.layers.size() - 1, layer);
    const Value output = find_kind(layer.kind()).define(layer);
    layer.refuse_unread();
    name_layer({line.name, line.definition, output});
  } catch (const TypeError& fault) {
    throw at_line(line, fault);
  }

  // A layer that nothing reads is nearly always a forgotten `from=`, and would never be trained.
  Graph finish(const std::vector<LayerLine>& lines) && {
    graph_.outputs = {{"output", graph_.layers.back().output}};
    for (const std::string& name : ports_.heads) add_head(name);
    for (size_t index = 1; index + 1 < is_read_.size(); ++index) {
      if (is_read_[index]) continue;
      if (index < first_line()) {
        throw Error(ExitCode::bad_config,
                    fmt::format("no layer reads the input of [data.{}]", graph_.layers[index].name),
                    "Name it in a layer's from=, or remove the section.");
      }
      throw at_line(lines[index - first_line()],
                    {"is read by no later layer", "Name it in a later layer's from=, or remove it."});
    }
    return std::move(graph_);
  }

 private:
  size_t first_line() const { return 1 + ports_.inputs.size(); }

  void add_head(const std::string& name) {
    const auto found = places_.find(name);
    if (found == places_.end() || found->second + 1 == graph_.layers.size()) {
      throw Error(ExitCode::bad_config,
                  fmt::format("the target of [data.{0}] needs a layer called {0}, other than the last", name),
                  "Name a layer so under [layers]. The last layer is the one that gives data.target.");
    }
    is_read_[found->second] = true;
    graph_.outputs.push_back({name, graph_.layers[found->second].output});
  }

  void name_layer(Layer layer) {
    places_[layer.name] = graph_.layers.size();
    graph_.layers.push_back(std::move(layer));
    is_read_.push_back(false);
  }

  void read(size_t source, LayerSpec& reader) {
    is_read_[source] = true;
    reader.inputs.push_back(graph_.layers[source].output);
  }

  size_t find_source(const std::string& name) const {
    if (const auto found = places_.find(name); found != places_.end()) return found->second;
    std::vector<std::string> names;
    names.reserve(graph_.layers.size());
    for (const Layer& earlier : graph_.layers) names.push_back(earlier.name);
    throw TypeError(fmt::format("reads '{}', which is not an earlier layer", name),
                    did_you_mean(name, names) + "A layer reads `input`, or layers that stand above it.");
  }

  const LayerKind& find_kind(const std::string& name) const {
    std::vector<std::string> names;
    for (const LayerKind& kind : kinds_) {
      if (name == kind.name) return kind;
      names.emplace_back(kind.name);
    }
    throw TypeError(fmt::format("is of the unknown kind '{}'", name),
                    fmt::format("{}The kinds are: {}.", did_you_mean(name, names), join(names, ", ")));
  }

  const std::vector<LayerKind> kinds_ = registered_kinds();
  const NamedPorts& ports_;
  Graph graph_;
  std::unordered_map<std::string, size_t> places_;
  std::vector<bool> is_read_;
};

}  // namespace

Graph build_graph(const std::vector<LayerLine>& lines, const Shape& input, const NamedPorts& ports) {
  LayerReader reader(input, ports);
  for (const LayerLine& line : lines) reader.add(line);
  return std::move(reader).finish(lines);
}

}  // namespace hpctrain::models
