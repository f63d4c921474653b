#include "runtime/outputs/inference.hpp"

#include <optional>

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
    const Shape shape = model_.task.graph.output_shape();
    const auto [items, values] = stream_->next();
    for (int64_t item = items.first; item < items.end; ++item)
      sink.take(item, whole_roi(shape.extent),
                values.subspan((item - items.first) * shape.elements(), shape.elements()));
    sink.finish(items.end);
  }

 private:
  const data::Dataset& dataset_;
  ReadyModel model_;
  std::unique_ptr<OutputStream> stream_;
};

class TiledInference final : public Inference {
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
    return share;
  }
  int64_t passes() const override { return stream_->passes(); }
  void run_pass(OutputSink& sink) override {
    const auto [items, values] = stream_->next();
    for (int64_t item = items.first; item < items.end; ++item) {
      const auto [sweep, index] = tiles_->find(item);
      blender_.add(sweep, index, &values[(item - items.first) * output_.elements()], sink);
    }
  }

 private:
  const data::Dataset& dataset_;
  ReadyModel model_;
  Shape output_;
  data::TilePlan plan_;
  Blender blender_;
  std::unique_ptr<data::TileSampler> tiles_;
  std::unique_ptr<OutputStream> stream_;  ///< last, as its loader reads the rest
};

}  // namespace

std::unique_ptr<Inference> make_inference(const data::Dataset& dataset, const ReadyModel& model) {
  if (dataset.volumes()) return std::make_unique<TiledInference>(dataset, model);
  return std::make_unique<WholeInference>(dataset, model);
}

}  // namespace hpctrain::outputs
