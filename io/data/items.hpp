#pragma once

#include "io/data/dataset.hpp"
#include "io/data/sampling/sampler.hpp"

// These make an item of a batch on the host, in Dataset::item_format. Any thread may call them.

namespace hpctrain::data {

/// Where an item's fields go.
struct ItemFields {
  std::byte* input = nullptr;
  std::byte* target = nullptr;  ///< and after it any extra fields
};

/// For a Dataset with patches. Throws as Dataset::read does.
void read_crop(const Dataset& dataset, const Crop& crop, uint64_t seed, int64_t epoch, ItemFields item);

/// For one without, whose whole sample has been read into `input` and `target`.
void distort_sample(const Dataset& dataset, const std::byte* input, const std::byte* target, uint64_t seed,
                    const SampleKey& key, ItemFields item);

}  // namespace hpctrain::data
