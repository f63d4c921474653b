#include "models/ops/norm_add_relu.hpp"

#include "models/backends/as_operator.hpp"
#include "models/backends/common/shared_norm.hpp"
#include "models/backends/cpu/device/parallel.hpp"
#include "models/backends/cpu/ops/operators.hpp"

// Only a GPU's plan has these steps, which the CPU runs to check it. So they are put together from NormAct's.

namespace hpctrain::models::cpu {
namespace {

/// Calls `use(byte of the mask, first element, T{})`.
template <typename Use>
void for_each_mask_byte(const Shape& shape, const Pass& pass, Precision precision, const Use& use) {
  visit_cpu_precision(precision, [&]<typename T>(std::type_identity<T>) {
    for_each_block(pass.samples * shape.elements() / mask_width, items_in_task(mask_width),
                   [&](int64_t begin, int64_t end) {
                     for (int64_t byte = begin; byte < end; ++byte) use(byte, byte * mask_width, T{});
                   });
  });
}

class NormAddReluBackwardOperator final : public Operator {
 public:
  NormAddReluBackwardOperator(const NormAddReluBackward& step, const OperatorOptions& options)
      : step_(step), precision_(options.precision) {
    for (const NormActBackward& norm : step.norms) {
      norms_.push_back(make_operator(norm, options));
      bytes_each_ = std::max(bytes_each_, aligned_size(norms_.back()->workspace_bytes()));
    }
  }

  size_t workspace_bytes() const override { return norms_.size() * bytes_each_; }

  void run(const Pass& pass, const Addresses& at, std::byte* workspace) override {
    write_dsum(pass, at);
    for (const OperatorPointer& norm : norms_) norm->run(pass, at, workspace);
  }

  void start_shared(const Pass& pass, const Addresses& at, std::byte* workspace, const SharedSums& sums) override {
    write_dsum(pass, at);
    for (size_t norm = 0; norm < norms_.size(); ++norm)
      norms_[norm]->start_shared(pass, at, workspace + norm * bytes_each_, sums_of_norm(sums, shape().channels, norm));
  }

  void finish_shared(const Pass& pass, const Addresses& at, std::byte* workspace, const SharedSums& sums) override {
    for (size_t norm = 0; norm < norms_.size(); ++norm)
      norms_[norm]->finish_shared(pass, at, workspace + norm * bytes_each_, sums_of_norm(sums, shape().channels, norm));
  }

 private:
  const Shape& shape() const { return step_.norms.front().spec.shape; }

  void write_dsum(const Pass& pass, const Addresses& at) const {
    const auto* mask = at.of<const uint8_t>(step_.mask);
    const void *dy = at.of<void>(step_.dy), *more_dy = at.of<void>(step_.more_dy);
    void* dsum = at.of<void>(step_.dsum());
    for_each_mask_byte(shape(), pass, precision_, [&]<typename T>(int64_t byte, int64_t first, T) {
      const auto term = [](const void* array, int64_t i) {
        return array != nullptr ? static_cast<float>(static_cast<const T*>(array)[i]) : 0.0F;
      };
      for (int64_t i = first; i < first + mask_width; ++i)
        static_cast<T*>(dsum)[i] =
            static_cast<T>((mask[byte] >> (i - first) & 1) != 0 ? term(dy, i) + term(more_dy, i) : 0.0F);
    });
  }

  NormAddReluBackward step_;
  Precision precision_;
  std::vector<OperatorPointer> norms_;
  size_t bytes_each_ = 0;
};

}  // namespace

// The second norm's result waits in y, which the first then reads and overwrites element by element.
OperatorPointer operator_for(const NormAddReluForward& step, const OperatorOptions& options) {
  std::vector<std::shared_ptr<Operator>> parts;
  if (step.norms.size() > 1)
    parts.push_back(
        make_operator(NormActForward{.spec = step.norms[1], .y = step.y, .reuses_statistics = true}, options));
  NormAct first = step.norms[0];
  first.activation = Activation::relu;
  first.residual = step.residual ? step.residual : step.y;
  parts.push_back(make_operator(NormActForward{.spec = first, .y = step.y, .reuses_statistics = true}, options));
  return as_operator(0, [=](const Pass& pass, const Addresses& at, std::byte* workspace) {
    for (const auto& part : parts) part->run(pass, at, workspace);
    auto* mask = at.of<uint8_t>(step.mask);
    if (mask == nullptr) return;
    const void* y = at.of<void>(step.y);
    for_each_mask_byte(first.shape, pass, options.precision, [&]<typename T>(int64_t byte, int64_t start, T) {
      mask[byte] = 0;
      for (int bit = 0; bit < mask_width; ++bit)
        mask[byte] |= static_cast<float>(static_cast<const T*>(y)[start + bit]) <= 0 ? 0 : 1 << bit;
    });
  });
}

OperatorPointer operator_for(const NormAddReluBackward& step, const OperatorOptions& options) {
  return std::make_unique<NormAddReluBackwardOperator>(step, options);
}

}  // namespace hpctrain::models::cpu
