#pragma once

#include <memory>
#include <utility>

#include "models/backends/device.hpp"

namespace hpctrain::models {

/// An operator whose `run` is `function`.
template <typename Function>
std::unique_ptr<Operator> as_operator(size_t workspace_bytes, Function function) {
  class Wrapper final : public Operator {
   public:
    Wrapper(size_t bytes, Function body) : bytes_(bytes), body_(std::move(body)) {}
    size_t workspace_bytes() const override { return bytes_; }
    void run(const Pass& pass, const Addresses& buffers, std::byte* workspace) override {
      body_(pass, buffers, workspace);
    }

   private:
    size_t bytes_;
    Function body_;
  };
  return std::make_unique<Wrapper>(workspace_bytes, std::move(function));
}

}  // namespace hpctrain::models
