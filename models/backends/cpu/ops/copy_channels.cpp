#include "models/backends/cpu/device/parallel.hpp"
#include "models/backends/cpu/ops/operators.hpp"
#include "models/ops/concat.hpp"

namespace hpctrain::models::cpu {
namespace {

template <typename T>
class ChannelCopier final : public Operator {
 public:
  explicit ChannelCopier(const CopyChannels& step) : step_(step) {}

  void run(const Pass& pass, const Addresses& buffers, std::byte* /*workspace*/) override {
    const T* from = buffers.of<const T>(step_.from) + step_.from_first;
    T* to = buffers.of<T>(step_.to) + step_.to_first;
    for_each_block(pass.samples * step_.positions, items_in_task(step_.count), [&](int64_t begin, int64_t end) {
      for (int64_t position = begin; position < end; ++position)
        std::copy_n(from + position * step_.from_channels, step_.count, to + position * step_.to_channels);
    });
  }

 private:
  CopyChannels step_;
};

}  // namespace

OperatorPointer operator_for(const CopyChannels& step, const OperatorOptions& options) {
  return make_typed<ChannelCopier>(options.precision, step);
}

}  // namespace hpctrain::models::cpu
