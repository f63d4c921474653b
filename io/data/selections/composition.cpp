#include "io/data/selections/composition.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>

#include "io/data/axes.hpp"
#include "io/data/conventions/unpacking.hpp"
#include "io/data/selections/matches.hpp"
#include "io/data/storage/box_copy.hpp"

namespace hpctrain::data {
namespace {

/// Indices along one stored axis, and where their values go. The places count elements.
struct Stretch {
  IndexRun run;
  int64_t to = 0, to_step = 0;
};
using Stretches = std::vector<Stretch>;

Stretches stretches_of(const std::vector<IndexRun>& runs, int64_t to_step) {
  Stretches all;
  int64_t to = 0;
  for (const IndexRun& run : runs) {
    all.push_back({run, to, to_step});
    to += run.count * to_step;
  }
  return all;
}

/// A stretch is read as the box round it, unless its step skips whole chunks or much plain storage.
void split_sparse(Stretches& stretches, const StoredArray& array, size_t axis) {
  constexpr int64_t bytes_worth_a_call = 64 << 10;
  const int64_t slab =
      product({array.shape.begin() + static_cast<int64_t>(axis) + 1, array.shape.end()}) * array.type.bytes;
  const int64_t most = array.chunk.empty() ? ceil_div(bytes_worth_a_call, slab) : array.chunk[axis];
  for (const Stretch& one : std::exchange(stretches, {})) {
    const bool is_sparse = std::abs(one.run.step) > most;
    if (!is_sparse) stretches.push_back(one);
    for (int64_t place = 0; is_sparse && place < one.run.count; ++place)
      stretches.push_back({{one.run.first + place * one.run.step}, one.to + place * one.to_step, 0});
  }
}

/// Copies the values at the product of some stretches from a selection into a field.
class BoxCopier {
 public:
  BoxCopier(const Column& column, const Sources::Source& source, ElementType type, bool takes_cosine)
      : column_(column),
        source_(source),
        array_(column.shards()[source.stored].array),
        type_(type),
        takes_cosine_(takes_cosine) {}

  /// `axes` are the stored array's, and then those of a compound type's field. `repeats` are of axes that it lacks.
  void copy(std::vector<Stretches> axes, std::vector<CopyLoop> repeats, std::byte* values) {
    stored_axes_ = axes.size() - source_.axes.selected->field_shape.size();
    for (size_t axis = 0; axis < stored_axes_; ++axis) split_sparse(axes[axis], array_, axis);
    repeats_ = std::move(repeats);
    walk(axes, values);
  }

 private:
  void walk(std::span<const Stretches> axes, std::byte* values) {
    if (axes.empty()) return copy_chosen(values);
    for (const Stretch& stretch : axes.front()) {
      chosen_.push_back(stretch);
      walk(axes.subspan(1), values);
      chosen_.pop_back();
    }
  }

  void copy_chosen(std::byte* values) const {
    const std::vector<int64_t>& field_shape = source_.axes.selected->field_shape;
    Box box;
    for (size_t axis = 0; axis < stored_axes_; ++axis) {
      const auto [first, count, step] = chosen_[axis].run;
      box.corner.push_back(std::min(first, first + (count - 1) * step));
      box.sizes.push_back((count - 1) * std::abs(step) + 1);
    }
    const std::byte* from = read_numbers(box);
    box.corner.resize(chosen_.size());
    box.sizes.insert(box.sizes.end(), field_shape.begin(), field_shape.end());
    const auto width = static_cast<int64_t>(size_of(type_));
    std::vector<CopyLoop> loops;
    int64_t stride = width;
    for (size_t axis = chosen_.size(); axis-- > 0; stride *= box.sizes[axis]) {
      const auto& [run, to, to_step] = chosen_[axis];
      from += (run.first - box.corner[axis]) * stride;
      values += to * width;
      loops.push_back({run.count, run.step * stride, to_step * width});
    }
    for (const CopyLoop& repeat : repeats_) loops.push_back({repeat.count, 0, repeat.to_step * width});
    copy_strided(std::move(loops), width, from, values);
  }

  /// The result is valid until the thread's next call.
  const std::byte* read_numbers(Box box) const {
    thread_local std::vector<std::byte> numbers, records;
    const Selected& selected = *source_.axes.selected;
    const int64_t places = product(box.sizes), each = product(selected.field_shape), count = places * each;
    if (numbers.size() < count * size_of(type_)) numbers.resize(count * size_of(type_));
    if (array_.record_bytes == 0) {
      column_.read_box(source_.stored, box, numbers.data());
    } else {
      box.corner.push_back(0);
      box.sizes.push_back(array_.record_bytes);
      records.resize(std::max<size_t>(records.size(), places * array_.record_bytes));
      column_.read_box(source_.stored, box, records.data());
      const int64_t bytes = each * selected.type.bytes;
      copy_strided({{places, array_.record_bytes, bytes}}, bytes, &records[selected.field_offset], numbers.data());
      box = {{0}, {count}};
    }
    unpack_rows(source_.numbers, {0, 0, 1, std::move(box)}, type_, std::numeric_limits<double>::quiet_NaN(),
                numbers.data());
    auto* degrees = reinterpret_cast<double*>(numbers.data());
    for (int64_t at = 0; takes_cosine_ && at < count; ++at) {
      if (std::abs(degrees[at]) > 90.001)
        throw data_fault(array_, "cos() takes latitudes, but it holds a value beyond 90 degrees",
                         "Name the latitude in data.weight.");
      degrees[at] = std::cos(degrees[at] * std::numbers::pi / 180);
    }
    return numbers.data();
  }

  const Column& column_;
  const Sources::Source& source_;
  const StoredArray& array_;
  ElementType type_;
  bool takes_cosine_;
  size_t stored_axes_ = 0;
  std::vector<CopyLoop> repeats_;
  Stretches chosen_;
};

}  // namespace

/// Consecutive rows that lie along one axis of the sources.
struct Composition::Piece {
  enum class Along { time, n, match };

  const Chain* chain;
  int64_t series, step, count;
  Along along;
  Box grid;  ///< the part of the field's that is wanted
};

Composition::Composition(std::shared_ptr<const Sources> sources, FieldLayout layout)
    : sources_(std::move(sources)), layout_(std::move(layout)), has_marks_(layout_.has_gaps) {
  std::vector<StoredType> types;
  if (layout_.has_gaps) types.push_back(as_stored(ElementType::float32));
  if (layout_.multiplies) types.push_back(as_stored(ElementType::float64));
  for (size_t part = 0; part < sources_->parts.size(); ++part) {
    for (const Slot& slot : layout_.slots) {
      const StoredArray& array = sources_->at(part, slot.selection).numbers.array;
      if (std::ranges::count(types, array.value_type()) == 0) types.push_back(array.value_type());
      has_marks_ = has_marks_ || array.may_lack_values();
    }
  }
  type_ = common_type(types);
}

void Composition::read(const Rows& rows, std::byte* values) const {
  const WindowRun& run = sources_->series->runs()[rows.shard];
  const Chain& chain = sources_->series->chains()[run.chain];
  const size_t part = chain.link_at(run.first_anchor).part;
  const int64_t length_of_n = sources_->lengths_of_n[part];
  const std::vector<int64_t> sizes = spatial_sizes(layout_.sizes[part], static_cast<int>(layout_.grid.size()));
  const Box grid = rows.box ? Box{{rows.box->corner.begin() + 2, rows.box->corner.end()},
                                  {rows.box->sizes.begin() + 2, rows.box->sizes.end()}}
                            : Box{std::vector<int64_t>(sizes.size()), sizes};
  const int64_t each = layout_.channels * product(grid.sizes);
  using enum Piece::Along;
  const Piece::Along along = run.anchors > 1 ? time : length_of_n > 1 ? n : match;
  for (int64_t row = rows.first, end = row + rows.count; row < end;) {
    const int64_t series = run.first_series + row / run.anchors, anchor = row % run.anchors;
    const int64_t room = along == time ? run.anchors - anchor : along == n ? length_of_n - series % length_of_n : end;
    const Piece piece{&chain, series, run.first_anchor + anchor, std::min(end - row, room), along, grid};
    const int64_t count = piece.count * each;
    if (layout_.has_gaps) std::memset(values, 0xff, count * size_of(type_));  // These bits are a NaN of any width.
    read_slot(layout_.slots.front(), piece, values);
    std::vector<double> factors(layout_.multiplies && layout_.slots.size() > 1 ? count : 0);
    for (const Slot& slot : std::span(layout_.slots).subspan(1)) {
      read_slot(slot, piece, factors.empty() ? values : reinterpret_cast<std::byte*>(factors.data()));
      auto* product = reinterpret_cast<double*>(values);
      std::transform(factors.begin(), factors.end(), product, product, std::multiplies());
    }
    values += count * size_of(type_);
    row += piece.count;
  }
}

void Composition::read_slot(const Slot& slot, Piece piece, std::byte* values) const {
  const int64_t channel_bytes = product(piece.grid.sizes) * static_cast<int64_t>(size_of(type_));
  values += slot.first * channel_bytes;
  // A static selection comes from the file of the anchor.
  const bool is_timed = sources_->at(piece.chain->link_at(piece.step).part, slot.selection).axes.is_timed();
  int64_t step = piece.step + (is_timed ? slot.delay : 0);
  for (int64_t left = piece.count; left > 0; left -= piece.count, step += piece.count) {
    const Chain::Link& link = piece.chain->link_at(step);
    piece.step = link.first + step - link.start;
    piece.count = piece.along == Piece::Along::time ? std::min(left, link.start + link.count - step) : left;
    read_part(slot, link.part, piece, values);
    values += piece.count * layout_.channels * channel_bytes;
  }
}

void Composition::read_part(const Slot& slot, size_t part, const Piece& piece, std::byte* values) const {
  const Sources::Source& source = sources_->at(part, slot.selection);
  const Selected& selected = *source.axes.selected;
  const std::string& letters = source.axes.letters;
  const int64_t length_of_n = sources_->lengths_of_n[part];
  const int64_t positions = product(piece.grid.sizes), row_step = layout_.channels * positions;
  const auto rows_along = [&](Piece::Along along) { return piece.along == along ? piece.count : 1; };
  const auto grid_step = [&](size_t axis) {
    return product({piece.grid.sizes.begin() + static_cast<int64_t>(axis) + 1, piece.grid.sizes.end()});
  };

  std::vector<Stretches> axes;
  if (selected.is_stacked)
    axes.push_back({{{piece.series / length_of_n, rows_along(Piece::Along::match)}, 0, row_step}});
  int64_t inner_channels = source.axes.size('C');
  for (size_t axis = 0; axis < letters.size(); ++axis) {
    const Pick& pick = selected.axes[axis].pick;
    if (letters[axis] == 'N') {
      axes.push_back(stretches_of(pick.part(piece.series % length_of_n, rows_along(Piece::Along::n)), row_step));
    } else if (letters[axis] == 'T') {
      axes.push_back(stretches_of(pick.part(piece.step, rows_along(Piece::Along::time)), row_step));
    } else if (letters[axis] == 'C') {
      inner_channels /= pick.size();
      axes.push_back(stretches_of(slot.channel ? pick.part(*slot.channel / inner_channels % pick.size(), 1) : pick.runs,
                                  inner_channels * positions));
    } else if (const std::optional<int> place = find_axis(layout_.grid, letters[axis])) {
      axes.push_back(stretches_of(pick.part(piece.grid.corner[*place], piece.grid.sizes[*place]), grid_step(*place)));
    } else {
      axes.push_back(stretches_of(pick.runs, 0));
    }
  }

  std::vector<CopyLoop> repeats;
  const bool has_rows = piece.along == Piece::Along::match
                            ? selected.is_stacked
                            : source.axes.has(piece.along == Piece::Along::n ? 'N' : 'T');
  if (!has_rows) repeats.push_back({piece.count, 0, row_step});
  if (source.axes.size('C') == 1) repeats.push_back({slot.count, 0, positions});
  for (size_t axis = 0; axis < layout_.grid.size(); ++axis) {
    if (!source.axes.has(layout_.grid[axis])) repeats.push_back({piece.grid.sizes[axis], 0, grid_step(axis)});
  }
  BoxCopier(*sources_->column, source, type_, sources_->list.selections[slot.selection].selection.is_cosine)
      .copy(std::move(axes), std::move(repeats), values);
}

std::string Composition::place_of(size_t shard, int64_t row, std::optional<int64_t> channel) const {
  const WindowRun& run = sources_->series->runs()[shard];
  const Chain& chain = sources_->series->chains()[run.chain];
  const auto holds = [&](const Slot& slot) { return channel >= slot.first && channel < slot.first + slot.count; };
  const auto found = std::ranges::find_if(layout_.slots, holds);
  const Slot& slot = found == layout_.slots.end() ? layout_.slots.front() : *found;
  int64_t step = run.first_anchor + row % run.anchors;
  if (sources_->at(chain.link_at(step).part, slot.selection).axes.is_timed()) step += slot.delay;
  const Chain::Link& link = chain.link_at(step);
  const std::string place = place_in_part(*sources_, link.part, slot.selection, run.first_series + row / run.anchors,
                                          link.first + step - link.start);
  const bool is_certain = layout_.slots.size() == 1 || (found != layout_.slots.end() && !layout_.multiplies);
  return is_certain ? place : fmt::format("{}, or what goes with it in {}", place, layout_.name);
}

std::string place_in_part(const Sources& sources, size_t part, size_t selection, int64_t series, int64_t step) {
  const Sources::Source& source = sources.at(part, selection);
  const Selection& written = sources.list.selections[selection].selection;
  const int64_t length_of_n = sources.lengths_of_n[part];
  std::string name = written.text;
  if (written.wildcards > 0) {
    name.replace(name.find(written.dataset), written.dataset.size(),
                 matched_path(written, sources.parts[part].captures_of(series / length_of_n)));
  }
  std::string place = fmt::format("{}, dataset {}", source.numbers.array.file, name);
  if (const SelectedAxis* axis = source.axes.axis('N'))
    place += fmt::format(", row {}", axis->pick.at(series % length_of_n));
  if (const SelectedAxis* axis = source.axes.axis('T')) place += fmt::format(", step {}", axis->pick.at(step));
  return place;
}

}  // namespace hpctrain::data
