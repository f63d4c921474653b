#include "runtime/placement/host/environment.hpp"

#include <unistd.h>

#include <algorithm>

#include "core/text.hpp"
#include "runtime/placement/gpu_lists.hpp"

namespace hpctrain::placement {
namespace {

std::string value_of(const Variables& variables, const std::string& name) {
  const auto found = variables.find(name);
  return found == variables.end() ? std::string() : found->second;
}

// Slurm may put a type before the number, as in "a100:2".
int count_in(const std::string& text) {
  return static_cast<int>(parse_integer(text.substr(text.rfind(':') + 1)).value_or(0));
}

// "gpu[07-09,12],fat1" starts with gpu07.
std::string first_of_host_list(const std::string& list) {
  std::string name;
  bool in_brackets = false;
  bool past_first_number = false;
  for (const char letter : list) {
    if (letter == '[' || letter == ']') {
      in_brackets = letter == '[';
      past_first_number = false;
    } else if (in_brackets && (letter == '-' || letter == ',')) {
      past_first_number = true;
    } else if (letter == ',') {
      break;
    } else if (!past_first_number) {
      name += letter;
    }
  }
  return name;
}

bool on_batch_host(const Variables& variables, const std::string& host, const std::string& first_host) {
  const std::string first = first_of_host_list(value_of(variables, "SLURM_JOB_NODELIST"));
  if (first.empty()) return host == first_host;
  const std::string node = value_of(variables, "SLURMD_NODENAME");
  return first == (node.empty() ? host.substr(0, host.find('.')) : node);
}

void offer_grant(Environment& environment, const std::string& name, const std::string& value) {
  if (!environment.grant_variable.empty() || !is_grant(value)) return;
  environment.grant_variable = name;
  environment.grant = value;
  environment.job_has_gpus = true;
}

void read_slurm(const Variables& variables, bool batch_host, Environment& environment) {
  offer_grant(environment, "SLURM_STEP_GPUS", value_of(variables, "SLURM_STEP_GPUS"));
  // Every node inherits SLURM_JOB_GPUS from the batch script, so it describes only the batch host.
  const std::string of_batch_host = value_of(variables, "SLURM_JOB_GPUS");
  if (batch_host) offer_grant(environment, "SLURM_JOB_GPUS", of_batch_host);
  environment.job_has_gpus |= !of_batch_host.empty();
  for (const char* name : {"SLURM_GPUS_ON_NODE", "SLURM_GPUS", "SLURM_GPUS_PER_NODE", "SLURM_GPUS_PER_TASK"}) {
    environment.job_has_gpus |= count_in(value_of(variables, name)) > 0;
  }
  environment.gpus_per_task = count_in(value_of(variables, "SLURM_GPUS_PER_TASK"));
  environment.cpus_per_task = count_in(value_of(variables, "SLURM_CPUS_PER_TASK"));
}

// Each site names its own complex, and may have others for a GPU's memory or model.
bool is_gpu_complex(const std::string& name) {
  if (!name.starts_with("SGE_HGR_") || name.starts_with("SGE_HGR_TASK_")) return false;
  const std::string lower = lower_case(name);
  const auto mentions = [&](const char* word) { return lower.find(word) != std::string::npos; };
  return (mentions("gpu") || mentions("cuda") || mentions("nvidia")) &&
         !(mentions("mem") || mentions("ram") || mentions("type") || mentions("model") || mentions("arch"));
}

void read_grid_engine(const Variables& variables, Environment& environment) {
  for (const auto& [name, value] : variables) {
    if (!is_gpu_complex(name)) continue;
    offer_grant(environment, name, value);
    environment.job_has_gpus |= parse_finite(value).value_or(0) > 0;
  }
  offer_grant(environment, "SGE_GPU", value_of(variables, "SGE_GPU"));
}

}  // namespace

Variables process_variables() {
  Variables variables;
  for (char** entry = environ; *entry; ++entry) {
    const std::string_view text = *entry;
    const size_t equals = text.find('=');
    if (equals != std::string_view::npos) variables.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return variables;
}

Environment read_environment(const Variables& variables, const std::string& host, const std::string& first_host) {
  Environment environment;
  if (variables.contains("SLURM_JOB_ID") || variables.contains("SLURM_JOBID")) {
    environment.scheduler = Scheduler::slurm;
    read_slurm(variables, on_batch_host(variables, host, first_host), environment);
  } else {
    read_grid_engine(variables, environment);
    // SGE_ROOT alone is set in login shells too.
    const bool in_job = variables.contains("JOB_ID") && variables.contains("SGE_ROOT");
    if (in_job || variables.contains("PE_HOSTFILE") || environment.job_has_gpus) {
      environment.scheduler = Scheduler::grid_engine;
    }
  }
  // mpirun's remote ranks are inside a Slurm step too, so its variables are checked first.
  if (variables.contains("OMPI_COMM_WORLD_SIZE") || variables.contains("MPI_LOCALRANKID")) {
    environment.launcher = Launcher::mpirun;
  } else if (variables.contains("SLURM_STEP_ID")) {
    environment.launcher = Launcher::srun;
  }
  if (const auto list = variables.find("CUDA_VISIBLE_DEVICES"); list != variables.end()) {
    environment.cuda_visible_devices = list->second;
    environment.job_has_gpus |= environment.scheduler != Scheduler::none && !hides_all_gpus(list->second);
  }
  environment.p2p_disabled = value_of(variables, "NCCL_P2P_DISABLE") == "1";
  return environment;
}

}  // namespace hpctrain::placement
