#include "runtime/validation/slice_recorder.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "io/data/index/stored_array.hpp"
#include "io/data/normalise.hpp"
#include "io/data/selections/origins.hpp"
#include "io/data/shared_work.hpp"
#include "io/data/volumes/volumes.hpp"

namespace hpctrain::validation {
namespace {

using Plane = SliceRecorder::Plane;

constexpr int64_t most_pixels_a_side = 128;
constexpr int64_t most_positions_a_side = 1024;

/// A sample's first channels as floats, by regions.
class SampleReader {
 public:
  SampleReader(const data::Dataset& dataset, int64_t sample, int64_t target_words)
      : volumes_(dataset.volumes()),
        sample_(sample),
        words_(target_words),
        has_labels_(dataset.target_kind() == TargetKind::labels),
        held_(whole_roi(volumes_ ? volumes_->extent_of(sample) : dataset.input_format().shape.extent)) {
    if (volumes_) return;
    std::vector<std::byte> stored(dataset.input_format().sample_bytes());
    input_.resize(dataset.input_format().shape.elements());
    target_.resize(dataset.target_bytes() / sizeof(int32_t));
    dataset.read({&sample, 1}, stored.data(), reinterpret_cast<std::byte*>(target_.data()));
    data::normalise(dataset.input_format(), dataset.transform(), stored.data(), input_.data());
  }

  const Roi& held() const { return held_; }
  std::vector<Roi> pieces() const { return volumes_ ? volumes_->target_pieces(sample_) : std::vector{held_}; }
  /// Makes `target_at`, and `with_input` also `input_at`, valid in that region.
  void hold(const Roi& roi, bool with_input) {
    if (!volumes_) return;
    held_ = roi;
    target_.resize(roi.size.volume() * words_);
    volumes_->read_target(sample_, roi, reinterpret_cast<std::byte*>(target_.data()));
    input_.resize(with_input ? roi.size.volume() * volumes_->input_channels() : 0);
    if (with_input) volumes_->read_input(sample_, roi, input_.data());
  }
  float input_at(int64_t d, int64_t h, int64_t w) const { return input_[held_.index_of(d, h, w)]; }
  float target_at(int64_t d, int64_t h, int64_t w) const {
    const int32_t word = target_[held_.index_of(d, h, w) * words_];
    if (!has_labels_) return std::bit_cast<float>(word);
    return word == ignored_label ? std::numeric_limits<float>::quiet_NaN() : static_cast<float>(word);
  }

 private:
  const data::Volumes* volumes_;
  int64_t sample_, words_;
  bool has_labels_;
  Roi held_;
  std::vector<float> input_;
  std::vector<int32_t> target_;
};

/// Of a very large sample it looks at evenly spread pieces only.
int64_t plane_with_most_foreground(SampleReader& reader, int64_t depth) {
  constexpr size_t most_pieces = 64;
  std::vector<int64_t> counts(depth);
  const std::vector<Roi> pieces = reader.pieces();
  const size_t count = std::min(pieces.size(), most_pieces);
  for (size_t taken = 0; taken < count; ++taken) {
    const Roi& piece = pieces[taken * pieces.size() / count];
    reader.hold(piece, false);
    for_each_line(piece, [&](int64_t d, int64_t h) {
      for (int64_t w = piece.corner.w; w < piece.end(2); ++w) counts[d] += reader.target_at(d, h, w) > 0.5F ? 1 : 0;
    });
  }
  const auto most = std::ranges::max_element(counts);
  return *most > 0 ? most - counts.begin() : depth / 2;
}

/// Calls `visit(place, h, w)` for the plane's pixels that lie in `roi`.
template <typename Visit>
void for_each_pixel(const Plane& plane, const Roi& roi, Visit visit) {
  const Roi part = intersection(plane.window, roi);
  const Extent& corner = plane.window.corner;
  for_each_line(part, [&](int64_t /*d*/, int64_t h) {
    for (int64_t w = part.corner.w; w < part.end(2) && (h - corner.h) % plane.step == 0; ++w) {
      if ((w - corner.w) % plane.step == 0)
        visit((h - corner.h) / plane.step * plane.slice.width + (w - corner.w) / plane.step, h, w);
    }
  });
}

/// Bad data gives an empty slice, and is left for the validation to refuse.
Plane read_plane(const data::Dataset& dataset, int64_t sample, int64_t target_words, bool has_foreground) try {
  SampleReader reader(dataset, sample, target_words);
  const Extent extent = reader.held().size;
  Plane plane{sample};
  plane.window.corner.d = has_foreground && extent.d > 1 ? plane_with_most_foreground(reader, extent.d) : extent.d / 2;
  for (const int axis : {1, 2}) {
    plane.window.size[axis] = std::min(extent[axis], most_positions_a_side);
    plane.window.corner[axis] = (extent[axis] - plane.window.size[axis]) / 2;
  }
  plane.step = ceil_div(std::max(plane.window.size.h, plane.window.size.w), most_pixels_a_side);
  output::Slice& slice = plane.slice;
  slice.row = dataset.selection().row_of(sample);
  int64_t rows_left = slice.row;
  auto shard = dataset.input_shards().begin();
  while (slice.row >= shard->rows()) slice.row -= shard++->rows();
  slice.file = shard->array.file;
  if (dataset.sources()) {
    data::for_each_origin(*dataset.sources(), [&](const data::SampleOrigin& origin) {
      if (rows_left-- == 0) slice.row = origin.row;
    });
  }
  slice.depth = dataset.input_format().shape.rank == 3 ? plane.window.corner.d : -1;
  slice.width = ceil_div(plane.window.size.w, plane.step);
  reader.hold(plane.window, true);
  for_each_pixel(plane, plane.window, [&](int64_t /*place*/, int64_t h, int64_t w) {
    slice.input.push_back(reader.input_at(plane.window.corner.d, h, w));
    slice.truth.push_back(reader.target_at(plane.window.corner.d, h, w));
  });
  slice.prediction.resize(slice.input.size());
  return plane;
} catch (const Error& fault) {
  if (fault.code() != ExitCode::bad_data) throw;
  return {};
}

}  // namespace

SliceRecorder::SliceRecorder(const data::Dataset& dataset, const std::vector<int64_t>& samples, const Shape& output,
                             const LossOptions& loss, RankGroup& ranks)
    : channels_(output.channels), loss_(loss.kind), of_classes_(loss.target_kind() == TargetKind::labels) {
  planes_ = data::share_work(ranks, std::ssize(samples), [&](int64_t task) {
    return read_plane(dataset, samples[task], of_classes_ ? 1 : channels_, loss.takes_logits());
  });
  std::erase_if(planes_, [](const Plane& plane) { return plane.slice.input.empty(); });
}

void SliceRecorder::add(int64_t sample, const Roi& roi, std::span<const float> values) {
  for (size_t number = 0; number < planes_.size(); ++number) {
    const Plane& plane = planes_[number];
    if (plane.sample != sample) continue;
    for_each_pixel(plane, roi, [&](size_t place, int64_t h, int64_t w) {
      const auto output = values.subspan(roi.index_of(plane.window.corner.d, h, w) * channels_, channels_);
      const float value = loss_ == LossKind::bce ? 1 / (1 + std::exp(-output[0])) : output[0];
      added_.push_back({number, place, of_classes_ ? std::ranges::max_element(output) - output.begin() : value});
    });
  }
}

output::Slices SliceRecorder::gather(RankGroup& ranks) {
  output::Slices all{.of_classes = of_classes_};
  if (planes_.empty()) return all;
  for (const Plane& plane : planes_) all.slices.push_back(plane.slice);
  MessageWriter mine;
  mine(std::exchange(added_, {}));
  for (const std::string& bytes : ranks.all_gather(mine.bytes())) {
    std::vector<Pixel> pixels;
    MessageReader{bytes}(pixels);
    for (const Pixel& pixel : pixels) all.slices.at(pixel.plane).prediction.at(pixel.place) = pixel.value;
  }
  return all;
}

}  // namespace hpctrain::validation
