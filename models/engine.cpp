#include "models/engine.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "models/backends/common/precision.hpp"
#include "models/backends/shared_table.hpp"
#include "models/plan/constants.hpp"
#include "models/plan/loss_terms.hpp"

namespace hpctrain::models {
namespace {

std::vector<InputChannel> input_channel_table(const InputFormat& input, const Task& task) {
  const InputTransform transform = task.transform_of(input);
  const auto pick = [](const std::vector<double>& values, size_t channel) {
    return values[values.size() > 1 ? channel : 0];
  };
  std::vector<InputChannel> table;
  for (size_t channel = 0; channel < input.channel_offsets.size(); ++channel) {
    table.push_back({input.channel_offsets[channel], pick(transform.mean, channel), 1 / pick(transform.std, channel)});
  }
  return table;
}

std::vector<float> running_momenta(const TensorLayout& tensors) {
  std::vector<float> momenta(tensors.running_size());
  for (size_t index = 0; index < tensors.specs().size(); ++index) {
    const TensorSpec& spec = tensors.specs()[index];
    if (!spec.is_running()) continue;
    std::fill_n(&momenta[tensors.offset(index) - tensors.trained_size()], spec.size(), *spec.momentum);
  }
  return momenta;
}

std::vector<TermFactor> full_factors(const Task& task) {
  const std::vector<Term> terms = terms_of(task);
  std::vector<TermFactor> factors(terms.size());
  for (size_t term = 0; term < terms.size(); ++term)
    factors[term] = {gradient_factor(task, terms[term], full_divisor(task, terms[term]), full_divisor(task, terms[0]))};
  return factors;
}

std::vector<uint8_t> decay_mask(const TensorLayout& tensors) {
  std::vector<uint8_t> mask(tensors.trained_size());
  for (size_t index = 0; index < tensors.specs().size(); ++index) {
    const TensorSpec& spec = tensors.specs()[index];
    if (spec.is_trained() && spec.decays) std::fill_n(&mask[tensors.offset(index)], spec.size(), 1);
  }
  return mask;
}

}  // namespace

Engine::Engine(const Task& task, CompiledPlan compiled, Device& device, Waiter& waiter)
    : compiled_(std::move(compiled)),
      precision_(task.precision),
      device_(device),
      waiter_(waiter),
      state_(device.allocate(plan().state.bytes)),
      arena_(device.allocate(plan().arena_bytes())),
      workspace_(device.allocate(std::max(compiled_.workspace_bytes, memory_alignment))),
      shared_sums_(compiled_.shared_sums_bytes > 0 ? device.allocate(compiled_.shared_sums_bytes) : Memory()),
      training_(bind(plan().training)),
      inference_(bind(plan().inference)),
      update_(bind(plan().update)) {
  device.fill_with_zeros(state_.get(), plan().state.bytes);
  write(plan().state.training_channels, input_channel_table(task.training_input, task).data());
  write(plan().state.inference_channels, input_channel_table(task.inference_input, task).data());
  write(plan().state.running_momenta, running_momenta(plan().tensors).data());
  write(plan().state.tensor_starts, plan().tensors.trained_starts().data());
  for (const Constant& constant : constants_of(task)) write(plan().state.region(constant.name), constant.words.data());
  write(plan().state.term_factors, full_factors(task).data());
  const LossScale first_scale;
  write(plan().state.loss_scale, &first_scale);
  if (plan().state.decays.bytes > 0) write(plan().state.decays, decay_mask(plan().tensors).data());
}

void Engine::load(std::span<const float> flat, size_t first) {
  const StateLayout& state = plan().state;
  const size_t start = state.saved.offset + first * sizeof(float);
  write({start, flat.size_bytes()}, flat.data());
  const auto write_rounded = [&](const Region& exact, const Region& copy) {
    const size_t from = std::max(start, exact.offset);
    const size_t end = std::min(start + flat.size_bytes(), exact.offset + exact.bytes);
    if (copy.bytes == 0 || from >= end) return;
    const std::span part = flat.subspan((from - start) / sizeof(float), (end - from) / sizeof(float));
    visit_precision(precision_, [&]<typename T>(std::type_identity<T>) {
      std::vector<T> rounded(part.size());
      std::ranges::transform(part, rounded.begin(), [](float value) { return T(value); });
      write({copy.offset + (from - exact.offset) / sizeof(float) * sizeof(T), rounded.size() * sizeof(T)},
            rounded.data());
    });
  };
  write_rounded(state.model, state.rounded_weights);
  write_rounded(state.average, state.rounded_average);
}

void Engine::train(const Pass& pass, const std::function<void(size_t)>& after_step) {
  run(compiled_.training, training_, pass, after_step);
}

void Engine::train_shared(const std::optional<Pass>& pass, const MicroBatchShare& share, const AllReduce& all_reduce,
                          const std::function<void(size_t)>& after_step) {
  if (pass) training_.point_to_batch(*pass);
  Addresses& addresses = training_.addresses;
  const SharedSums sums{share, shared_sums_.get()};
  for (size_t index = 0; index < plan().training.size(); ++index) {
    addresses.restrict_to(training_.operands[index]);
    const SharedTable table = shared_table_of(plan().training.step(index), share);
    if (table.bytes() > compiled_.shared_sums_bytes) throw std::logic_error("the plan was sized for fewer parts");
    if (table.count > 0) {
      device_.fill_with_zeros(sums.table, table.bytes());
      if (pass) compiled_.training[index]->start_shared(*pass, addresses, workspace_.get(), sums);
      if (table.element == Element::float64)
        all_reduce(std::span(reinterpret_cast<double*>(sums.table), table.count));
      else
        all_reduce(std::span(reinterpret_cast<float*>(sums.table), table.count));
      if (pass) compiled_.training[index]->finish_shared(*pass, addresses, workspace_.get(), sums);
    } else if (pass) {
      compiled_.training[index]->run(*pass, addresses, workspace_.get());
    }
    after_step(index);
  }
  addresses.restrict_to({});
}

void Engine::infer(const Pass& pass) { run(compiled_.inference, inference_, pass, {}); }

void Engine::update() { run(compiled_.update, update_, {}, {}); }

void Engine::tune(RankGroup& ranks) {
  for (const auto& step : compiled_.training) step->time_choices(training_.addresses, workspace_.get(), waiter_);
  for (const auto& step : compiled_.inference) step->time_choices(inference_.addresses, workspace_.get(), waiter_);
  device_.choose_fastest(ranks);
}

Engine::Bindings Engine::bind(const Program& program) const {
  Bindings bindings;
  for (const Allocation& buffer : program.buffers) {
    if (buffer.space == Allocation::Space::batch) {
      bindings.fields.emplace_back(bindings.addresses.add(nullptr), buffer.name);
    } else {
      bindings.addresses.add((buffer.space == Allocation::Space::arena ? arena_ : state_).get() + buffer.offset);
    }
  }
  for (size_t index = 0; index < program.size(); ++index) {
    std::vector<Buffer>& operands = bindings.operands.emplace_back();
    for (const Operand& operand : operands_of(program.step(index), {})) operands.push_back(operand.buffer);
  }
  return bindings;
}

void Engine::Bindings::point_to_batch(const Pass& pass) {
  // Steps only read the batch.
  auto* batch = const_cast<std::byte*>(pass.batch);
  for (const auto& [buffer, name] : fields) addresses.move(buffer, batch + pass.layout->offset(name, pass.samples));
}

void Engine::run(const Operators& steps, Bindings& bindings, const Pass& pass,
                 const std::function<void(size_t)>& after_step) {
  bindings.point_to_batch(pass);
  Addresses& addresses = bindings.addresses;
  for (size_t index = 0; index < steps.size(); ++index) {
    addresses.restrict_to(bindings.operands[index]);
    steps[index]->run(pass, addresses, workspace_.get());
    if (after_step) after_step(index);
  }
  addresses.restrict_to({});
}

void Engine::write(const Region& region, const void* values) {
  if (region.bytes == 0) return;
  const Memory staging = device_.allocate_host(region.bytes);
  std::memcpy(staging.get(), values, region.bytes);
  device_.upload(address(region), staging.get(), region.bytes);
  const auto event = device_.make_event();
  event->record();
  waiter_.wait_until("a copy to or from the device", [&] { return event->query(); });
}

}  // namespace hpctrain::models
