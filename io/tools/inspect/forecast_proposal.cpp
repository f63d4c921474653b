#include <algorithm>
#include <map>

#include "core/text.hpp"
#include "io/config/syntax/spelling.hpp"
#include "io/data/axes.hpp"
#include "io/data/conventions/dimension_roles.hpp"
#include "io/tools/inspect/proposal.hpp"

namespace hpctrain::tools {
namespace {

struct Field {
  const SetDataset* dataset;
  std::string axes;  ///< empty where the file tells
};

/// Those that change with time are forecast, and the static ones are only inputs.
struct Fields {
  std::vector<Field> timed, fixed;
  std::vector<std::string> left_out;
  std::string weight;
};

bool is_usable(const SetDataset& dataset) {
  return !dataset.arrays.empty() && !dataset.is_coordinate && dataset.pattern.empty() && dataset.statistics &&
         dataset.statistics->all.can_be_filled();
}

Fields fields_of_the_well(const FileSet& set) {
  Fields fields;
  for (const SetDataset& dataset : set.datasets) {
    const std::string& axes = dataset.facts.well_axes;
    if (!is_usable(dataset) || axes.empty() || dataset.path.find("_fields/") != 2) continue;
    (data::find_axis(axes, 'T') ? fields.timed : fields.fixed).push_back({&dataset});
  }
  return fields;
}

/// PDEBench's arrays are N x T x space, and its times may include one after the last step.
Fields fields_of_pdebench(const FileSet& set) {
  Fields fields;
  const SetDataset* times = set.find("t-coordinate");
  const bool has_vectors = times == nullptr && set.find("velocity") != nullptr && set.find("particles") != nullptr;
  if (has_vectors) times = set.find("t");
  if (times == nullptr || times->facts.shape.empty()) return fields;
  for (const SetDataset& dataset : set.datasets) {
    const std::vector<int64_t>& shape = dataset.facts.shape;
    const size_t others = has_vectors ? 3 : 2;
    if (!is_usable(dataset) || shape.size() <= others || shape.size() > others + 3) continue;
    const std::string channels = has_vectors ? "C" : "";
    if (const int64_t spare = times->facts.shape.back() - shape[1];
        dataset.path != "force" && (spare == 0 || spare == 1)) {
      fields.timed.push_back({&dataset, "NT" + data::spatial_letters(shape.size() - others) + channels});
    } else if (dataset.path == "force") {
      fields.fixed.push_back({&dataset, "N" + data::spatial_letters(shape.size() - others + 1) + channels});
    }
  }
  return fields;
}

using Grid = std::vector<std::string>;

/// Returns the names of the spatial dimensions, or nothing unless the variable's axes go by their names.
std::optional<Grid> grid_of(const data::StoredArray& array) {
  const std::optional<std::string> axes = data::axes_by_dimensions(array.dimensions, true, array.moment.is_time);
  if (!axes) return std::nullopt;
  Grid grid;
  for (size_t axis = 0; axis < axes->size(); ++axis) {
    if (data::find_axis("DHW", (*axes)[axis])) grid.push_back(array.dimensions[axis].name);
  }
  std::ranges::sort(grid);
  return grid;
}

std::string weight_of(const Grid& grid, const FileSet& set) {
  for (const Member& member : set.contents.members) {
    if (!member.dataset || std::ranges::count(grid, member.path) == 0 || data::direction_of(member.path) != 'y')
      continue;
    const auto is_degrees = [](const std::string& attribute) { return attribute.starts_with("units = degree"); };
    if (std::ranges::any_of(member.dataset->attributes, is_degrees)) return "cos(" + member.path + ")";
  }
  return "";
}

/// Takes the variables on the grid that most values lie on.
Fields fields_of_netcdf(const FileSet& set) {
  const auto is_timed = [&](const data::StoredArray& array) {
    return std::ranges::any_of(array.dimensions, &data::Dimension::is_time) ||
           (array.moment.is_time && set.files.size() > 1);
  };
  std::map<Grid, int64_t> values;
  for (const SetDataset& dataset : set.datasets) {
    if (!is_usable(dataset) || !is_timed(dataset.arrays.front())) continue;
    if (const auto grid = grid_of(dataset.arrays.front())) values[*grid] += data::product(dataset.facts.shape);
  }
  Fields fields;
  if (values.empty()) return fields;
  const Grid grid = std::ranges::max_element(values, {}, [](const auto& one) { return one.second; })->first;
  for (const SetDataset& dataset : set.datasets) {
    if (dataset.arrays.empty() || dataset.is_coordinate) continue;
    const data::StoredArray& array = dataset.arrays.front();
    if (is_usable(dataset) && grid_of(array) == grid && is_timed(array)) {
      fields.timed.push_back({&dataset});
    } else if (is_usable(dataset) && !grid.empty() && grid_of(array) == grid) {
      fields.fixed.push_back({&dataset});
    } else if (!array.shape.empty()) {
      fields.left_out.push_back(dataset.path);
    }
  }
  fields.weight = weight_of(grid, set);
  return fields;
}

Proposal proposal_of(const Fields& fields, const std::vector<FileSet>& sets, const FileSet& set) {
  Proposal proposal{.weight = fields.weight, .is_forecast = true, .is_per_position = true};
  proposal.comments.emplace_back("A forecast of the next time step.");
  if (!fields.left_out.empty()) {
    proposal.comments.push_back("Left out, as on another grid or not finite: " +
                                config::excerpt(join(fields.left_out, ", ")));
  }
  for (const std::vector<Field>* group : {&fields.timed, &fields.fixed}) {
    for (const Field& field : *group) {
      add_selection(*field.dataset, field.dataset->path, proposal.inputs, proposal);
      if (!field.axes.empty()) proposal.input_axes.push_back(field.axes);
    }
    if (group != &fields.timed) continue;
    proposal.targets = proposal.inputs;
    proposal.target_axes = proposal.input_axes;
  }
  find_files(sets, set, proposal.inputs, proposal);
  return proposal;
}

/// PDEBench's Darcy flow has no time: the solution follows from the coefficient.
std::optional<Proposal> propose_darcy_flow(const std::vector<FileSet>& sets, const FileSet& set) {
  const SetDataset *coefficient = set.find("nu"), *solution = set.find("tensor");
  if (coefficient == nullptr || solution == nullptr || coefficient->facts.shape.size() != 3 ||
      solution->facts.shape.size() != 4)
    return std::nullopt;
  Proposal proposal{.input_axes = {"NHW"}, .target_axes = {"NCHW"}, .is_per_position = true};
  add_selection(*coefficient, "nu", proposal.inputs, proposal);
  add_selection(*solution, "tensor", proposal.targets, proposal);
  find_files(sets, set, {"nu", "tensor"}, proposal);
  return proposal;
}

/// Whether the file seems to have been made with an input and a target in mind.
bool has_own_target(const Choice& choice) {
  if (choice.target == nullptr) return choice.misfit != nullptr || input_likeness(choice.input->path) > 0;
  return target_likeness(choice.target->path) > 0 || input_likeness(choice.input->path) > 0 ||
         choice.target->facts.dimensions.empty();
}

}  // namespace

std::optional<Proposal> propose_forecast(const std::vector<FileSet>& sets, const std::optional<Choice>& choice) {
  for (const FileSet* set : training_sets(sets)) {
    Fields fields = fields_of_the_well(*set);
    if (fields.timed.empty()) fields = fields_of_pdebench(*set);
    if (fields.timed.empty() && !(choice && has_own_target(*choice))) fields = fields_of_netcdf(*set);
    if (!fields.timed.empty()) return proposal_of(fields, sets, *set);
    if (std::optional<Proposal> darcy = propose_darcy_flow(sets, *set)) return darcy;
  }
  return std::nullopt;
}

}  // namespace hpctrain::tools
