#pragma once

#include "models/ops/registry.hpp"
#include "tests/models/operators/values.hpp"

/// These are the random steps, written out plainly. Of hpctrain's own code they use only `random_bits`.
namespace hpctrain::models::test::reference {

bool is_kept(const Dropout& step, const SampleKey& key, int64_t element);

struct Moves {
  Extent flip{0, 0, 0};
  int64_t turns = 0;
  Extent shift{0, 0, 0};

  bool operator==(const Moves&) const = default;
};
Moves moves(const Augmentation& augmentation, int rank, const SampleKey& key);

/// Dense samples, one for each key, after torch.flip, torch.rot90 and then a shift that brings in `padding`.
Values augmented(const Augmentation& augmentation, const Shape& shape, const std::vector<SampleKey>& keys,
                 const Values& values, double padding);

}  // namespace hpctrain::models::test::reference
