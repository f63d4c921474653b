#include "io/predictions/prediction_writes.hpp"

#include <utility>

namespace hpctrain::predictions {

void Writes::add(uint64_t offset, std::span<const std::byte> more) {
  if (runs.empty() || runs.back().offset + runs.back().size != offset) runs.push_back({offset, 0});
  runs.back().size += more.size();
  bytes.insert(bytes.end(), more.begin(), more.end());
}

void Writes::clear() {
  runs.clear();
  bytes.clear();
}

PredictionEncoder::PredictionEncoder(PredictionValues values, const PredictionLayout& layout,
                                     std::vector<uint64_t> offsets)
    : values_(std::move(values)), offsets_(std::move(offsets)) {
  for (const PredictionSource& source : layout.sources)
    extents_.resize(std::min(extents_.size() + source.rows, offsets_.size()), source.extent);
}

int64_t PredictionEncoder::encode(int64_t sample, const Roi& roi, std::span<const float> output, Writes& writes) {
  const size_t width = bytes_of(values_.type());
  const int64_t channels = values_.stored_channels();
  planes_.resize(channels * roi.size.volume() * width);
  const int64_t not_finite = values_.convert(output, planes_.data());

  const int64_t dataset = offsets_.size() == 1 ? 0 : sample;
  const Roi whole = whole_roi(extents_[dataset]);
  const uint64_t plane_bytes = whole.size.volume() * width;
  const uint64_t start = offsets_[dataset] + (sample - dataset) * channels * plane_bytes;
  if (roi == whole) {
    writes.add(start, planes_);
    return not_finite;
  }
  const std::byte* line = planes_.data();
  for (int64_t channel = 0; channel < channels; ++channel) {
    for_each_line(roi, [&](int64_t d, int64_t h) {
      writes.add(start + channel * plane_bytes + whole.index_of(d, h, roi.corner.w) * width,
                 {line, roi.size.w * width});
      line += roi.size.w * width;
    });
  }
  return not_finite;
}

}  // namespace hpctrain::predictions
