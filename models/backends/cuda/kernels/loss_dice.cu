#include "models/backends/cuda/kernels/indexing.hpp"
#include "models/backends/cuda/kernels/loss.cuh"

// Dice needs sums over each sample before any gradient: one kernel leaves partial sums, the next turns them into
// DiceTerms, and the last reads the logits again.

namespace hpctrain::models::cuda {

/// A block sums one chunk of a sample's positions, for one window of as many classes as a team's registers hold.
struct DiceBlocks {
  DiceBlocks(const Queue& queue, int64_t samples, int64_t positions, int64_t classes)
      : team(team_for(classes)),
        threads(std::bit_ceil<uint64_t>(std::clamp<int64_t>(positions * team, warp_threads, block_threads))),
        windows(ceil_div(classes, team * member_classes)),
        chunks(std::clamp<int64_t>(queue.multiprocessors * summing_blocks / (samples * windows), 1,
                                   ceil_div(positions * team, threads))) {}

  int team;
  unsigned threads, windows, chunks;
};

/// `partials` is [sample][class][chunk], each the arguments of DiceTerm::of.
template <typename T>
__global__ void __launch_bounds__(block_threads)
    dice_sums_kernel(LossOperands operands, DiceBlocks blocks, Sums* partials) {
  const int team = blocks.team;
  const int64_t sample = blockIdx.x / blocks.windows / blocks.chunks;
  const int64_t chunk = blockIdx.x / blocks.windows % blocks.chunks;
  const int first_class = blockIdx.x % blocks.windows * team * member_classes + threadIdx.x % team;
  const int64_t teams = blockDim.x / team;
  const int64_t end = (sample + 1) * operands.positions;
  Sums sums[member_classes] = {};
  for (int64_t first = sample * operands.positions + chunk * teams; first < end; first += blocks.chunks * teams) {
    const TeamPosition<T> at(operands, team, first, end);
    const float slice = 1 / at.exponentials();
#pragma unroll
    for (int i = 0; i < member_classes; ++i) {
      const int c = first_class + i * team;
      if (c >= at.classes || !at.counts()) break;
      const double probability = at.exponential(c) * slice;
      add(sums[i], c == at.label ? Sums{probability, probability + 1} : Sums{0, probability});
    }
  }

  __shared__ Sums of_thread[member_classes][block_threads];
#pragma unroll
  for (int i = 0; i < member_classes; ++i) of_thread[i][threadIdx.x] = sums[i];
  for (int distance = blockDim.x / 2; distance >= team; distance /= 2) {
    __syncthreads();
    if (static_cast<int>(threadIdx.x) >= distance) continue;
    for (auto& of_class : of_thread) add(of_class[threadIdx.x], of_class[threadIdx.x + distance]);
  }
  if (static_cast<int>(threadIdx.x) >= team) return;
  for (int i = 0, c = first_class; i < member_classes && c < operands.channels; ++i, c += team) {
    partials[(sample * operands.channels + c) * blocks.chunks + chunk] = of_thread[i][threadIdx.x];
  }
}

/// A team within a warp takes each term.
__global__ void __launch_bounds__(block_threads)
    dice_terms_kernel(const Sums* partials, unsigned chunks, int team, int64_t count, DiceTerm* terms) {
  const int64_t teams = blockDim.x / team;
  for (int64_t first = blockIdx.x * teams; first < count; first += gridDim.x * teams) {
    const int64_t term = first + threadIdx.x / team;
    Sums sums{};
    for (unsigned chunk = threadIdx.x % team; term < count && chunk < chunks; chunk += team) {
      add(sums, partials[term * chunks + chunk]);
    }
    sums = team_sum(sums, team);
    if (term < count && threadIdx.x % team == 0) terms[term] = DiceTerm::of(sums.first, sums.second);
  }
}

template <typename T>
__global__ void __launch_bounds__(block_threads, 3)
    dice_kernel(LossOperands operands, int team, Divisor positions, const DiceTerm* terms) {
  LossSums sums{};
  for (int64_t term = grid_thread(); term < operands.samples * operands.channels; term += grid_threads()) {
    add_loss_sums(sums, {terms[term].loss, 1, 0, 0});
  }
  for_each_position<T>(operands, team, [&](const TeamPosition<T>& at) {
    at.add_score(sums);
    if (operands.doutput == nullptr) return;
    int64_t sample = at.index;
    positions.divide(sample);
    const auto slope = [&](int c) { return terms[sample * at.classes + c].slope(c == at.label); };
    const float slice = 1 / at.exponentials();
    const float expected = slice * at.sum([&](int c) { return at.exponential(c) * slope(c); });
    at.write_gradients([&](int c) { return at.exponential(c) * slice * (slope(c) - expected); });
  });
  report_loss(operands, sums);
}

size_t dice_scratch_bytes(const Queue& queue, const Shape& shape, int64_t samples) {
  const DiceBlocks blocks(queue, samples, shape.positions(), shape.channels);
  return samples * shape.channels * (blocks.chunks * sizeof(Sums) + sizeof(DiceTerm));
}

void take_dice(const Queue& queue, const LossOperands& operands, void* scratch) {
  const DiceBlocks blocks(queue, operands.samples, operands.positions, operands.channels);
  const int64_t count = operands.samples * operands.channels;
  auto* partials = static_cast<Sums*>(scratch);
  auto* terms = reinterpret_cast<DiceTerm*>(partials + count * blocks.chunks);
  const Grid summing{static_cast<unsigned>(operands.samples * blocks.chunks * blocks.windows), blocks.threads};
  const int term_team = std::bit_floor(std::min<unsigned>(blocks.chunks, warp_threads));
  const Grid grid = grid_of_teams(queue, operands);
  visit_precision(operands.precision, [&]<typename T>(std::type_identity<T>) {
    launch(dice_sums_kernel<T>, "dice_sums_kernel", queue, summing, operands, blocks, partials);
    launch(dice_terms_kernel, "dice_terms_kernel", queue, flat_grid(queue, count * term_team), partials, blocks.chunks,
           term_team, count, terms);
    launch(dice_kernel<T>, "dice_kernel", queue, grid, operands, blocks.team, Divisor(operands.positions), terms);
  });
  finish_loss(queue, operands, grid);
}

}  // namespace hpctrain::models::cuda
