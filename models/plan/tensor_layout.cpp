#include "models/plan/tensor_layout.hpp"

#include <algorithm>

#include "core/services.hpp"
#include "core/shape.hpp"
#include "core/small_floats.hpp"

namespace hpctrain::models {
namespace {

// In elements, so that the bf16 copy of a tensor is aligned too.
constexpr int64_t tensor_alignment = memory_alignment / sizeof(BFloat16);

}  // namespace

TensorLayout::TensorLayout(std::vector<TensorSpec> specs) : specs_(std::move(specs)), offsets_(specs_.size()) {
  const auto place = [this](const auto& belongs) {
    const int64_t start = size_;
    for (size_t index = 0; index < specs_.size(); ++index) {
      if (!belongs(specs_[index])) continue;
      offsets_[index] = size_;
      size_ += specs_[index].size();
      if (!specs_[index].adjoins_next) size_ = round_up(size_, tensor_alignment);
    }
    return size_ - start;
  };
  trained_size_ = place([](const TensorSpec& spec) { return spec.is_trained(); });
  running_size_ = place([](const TensorSpec& spec) { return spec.is_running(); });
  place([](const TensorSpec& spec) { return spec.frozen; });
}

std::vector<int64_t> TensorLayout::trained_starts() const {
  std::vector<int64_t> starts;
  for (size_t index = 0; index < specs_.size(); ++index) {
    if (specs_[index].is_trained()) starts.push_back(offsets_[index]);
  }
  starts.push_back(trained_size_);
  return starts;
}

TensorLayout TensorLayout::trained_part() const {
  std::vector<TensorSpec> trained = specs_;
  std::erase_if(trained, [](const TensorSpec& spec) { return !spec.is_trained(); });
  return TensorLayout(std::move(trained));
}

int64_t TensorLayout::parameter_count() const {
  int64_t count = 0;
  for (const TensorSpec& spec : specs_) count += spec.is_parameter() ? spec.size() : 0;
  return count;
}

}  // namespace hpctrain::models
