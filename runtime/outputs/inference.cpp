#include "runtime/outputs/inference.hpp"

#include <optional>

#include "io/data/volumes/volumes.hpp"
#include "runtime/outputs/blender.hpp"
#include "runtime/outputs/output_stream.hpp"

namespace hpctrain::outputs {
namespace {

class WholeInference final : public Inference {
 public:
  WholeInference(const data::Dataset& dataset, const ReadyModel& model) : dataset_(dataset), model_(model) {}

  int64_t units() const override { return dataset_.size(); }
  IndexRanges take_share(const IndexRanges& left, RankGroup& ranks, Waiter& waiter) override {
    IndexRanges share = share_of(left, ranks.rank(), ranks.size(), std::identity());
    stream_ = std::make_unique<OutputStream>(dataset_, nullptr, share, model_, waiter);
    return share;
  }
  int64_t passes() const override { return stream_->passes(); }
  void run_pass(OutputSink& sink) override {
    const OutputBlock& block = stream_->next();
    sink.take(block);
    sink.finish(block.first_sample + block.fields.count);
  }
  int64_t readings() override { return passes(); }
  void read_fields(OutputSink& sink) override { sink.take(stream_->next_without_model()); }

 private:
  const data::Dataset& dataset_;
  ReadyModel model_;
  std::unique_ptr<OutputStream> stream_;
};

class TiledInference final : public Inference, private RegionSink {
 public:
  TiledInference(const data::Dataset& dataset, const ReadyModel& model)
      : dataset_(dataset),
        model_(model),
        output_(model.task.graph.output_shape()),
        plan_(dataset.volumes()->runs(), output_, dataset.overlap()),
        blender_(output_, dataset.reading_threads(), model.device) {}

  int64_t units() const override { return plan_.slabs(); }
  IndexRanges take_share(const IndexRanges& left, RankGroup& ranks, Waiter& waiter) override {
    IndexRanges share =
        share_of(left, ranks.rank(), ranks.size(), [this](int64_t slab) { return plan_.tiles_before(slab); });
    tiles_ = std::make_unique<data::TileSampler>(plan_, share);
    stream_ = std::make_unique<OutputStream>(dataset_, tiles_.get(), from_on({{0, tiles_->size()}}, 0), model_, waiter);
    rank_ = ranks.rank();
    ranks_ = ranks.size();
    return share;
  }
  int64_t passes() const override { return stream_->passes(); }
  void run_pass(OutputSink& sink) override {
    sink_ = &sink;
    const OutputBlock& tiles = stream_->next();
    for (int64_t place = 0; place < tiles.fields.count; ++place) {
      const auto [sweep, index] = tiles_->find(tiles.first_sample + place);
      blender_.add(sweep, index, tiles.outputs.front() + place * output_.elements(), *this);
    }
  }
  int64_t readings() override {
    if (pieces_.empty()) pieces_ = dataset_.volumes()->target_pieces();
    return ceil_div(std::ssize(pieces_) - rank_, ranks_);
  }
  void read_fields(OutputSink& sink) override {
    const auto& [sample, roi] = pieces_[rank_ + pieces_read_++ % readings() * ranks_];
    sink.take(with_fields(sample, roi));
  }

 private:
  void take(int64_t sample, const Roi& roi, std::span<const float> values) override {
    OutputBlock block = with_fields(sample, roi);
    block.outputs = {values.data()};
    sink_->take(block);
  }
  void finish(int64_t slabs) override { sink_->finish(slabs); }

  OutputBlock with_fields(int64_t sample, const Roi& roi) {
    const data::Volumes& volumes = *dataset_.volumes();
    const bool has_targets = volumes.target_kind() != TargetKind::none;
    ExtraFields fields = dataset_.extra_fields();
    for (ExtraField& field : fields) field.shape.extent = roi.size;
    layout_ = supervised_batch(0, has_targets ? 4 * volumes.target_words() * roi.size.volume() : 0, fields);
    bytes_.resize(layout_.bytes(1));
    if (has_targets) volumes.read_target(sample, roi, &bytes_[layout_.offset(field::target, 1)]);
    for (size_t field = 0; field < fields.size(); ++field)
      volumes.read_extra(field, sample, roi, &bytes_[layout_.offset(fields[field].name(), 1)]);
    return {sample, roi, {}, {bytes_.data(), &layout_, 1, 1}};
  }

  const data::Dataset& dataset_;
  ReadyModel model_;
  Shape output_;
  data::TilePlan plan_;
  Blender blender_;
  OutputSink* sink_ = nullptr;  ///< of the present pass
  BatchLayout layout_;
  std::vector<std::byte> bytes_;
  int64_t rank_ = 0, ranks_ = 1, pieces_read_ = 0;
  std::vector<data::SamplePiece> pieces_;
  std::unique_ptr<data::TileSampler> tiles_;
  std::unique_ptr<OutputStream> stream_;  ///< last, as its loader reads the rest
};

}  // namespace

std::unique_ptr<Inference> make_inference(const data::Dataset& dataset, const ReadyModel& model) {
  if (dataset.volumes()) return std::make_unique<TiledInference>(dataset, model);
  return std::make_unique<WholeInference>(dataset, model);
}

}  // namespace hpctrain::outputs
