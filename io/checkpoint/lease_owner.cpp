#include "io/checkpoint/lease_owner.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <limits>
#include <map>
#include <random>

#include "core/text.hpp"

namespace hpctrain::checkpoint {
namespace {

std::string job_variable(const char* name) {
  const char* const value = std::getenv(name);
  std::string text(trim(value == nullptr ? "" : value));
  std::ranges::replace(text, '\n', ' ');
  return text;
}

std::string first_line_of(const std::string& path) {
  std::ifstream file(path);
  std::string line;
  std::getline(file, line);
  return line;
}

std::string link_target(const char* path) {
  std::error_code ignored;
  return std::filesystem::read_symlink(path, ignored);
}

struct ProcessStatus {
  std::string state;
  std::string started;
};

/// Fields 3 and 22 of /proc/PID/stat. The name before them may hold spaces and brackets.
ProcessStatus status_of(int64_t pid) {
  const std::string line = first_line_of(fmt::format("/proc/{}/stat", pid));
  const std::vector<std::string> fields = split(trim(std::string_view(line).substr(line.rfind(')') + 1)), ' ');
  return fields.size() < 20 ? ProcessStatus{} : ProcessStatus{fields[0], fields[19]};
}

std::string own_pid_scope(const std::string& host) {
  const std::string boot = first_line_of("/proc/sys/kernel/random/boot_id");
  const std::string pids = link_target("/proc/self/ns/pid");
  // A container may see the /proc of another namespace.
  if (boot.empty() || pids.empty() || link_target("/proc/self") != std::to_string(::getpid())) return {};
  return std::string(trim(fmt::format("{} {} {} {}", host, boot, pids, link_target("/proc/self/ns/time"))));
}

void add_batch_job(LeaseOwner& owner) {
  if (const std::string slurm_id = job_variable("SLURM_JOB_ID"); !slurm_id.empty()) {
    owner.cluster = job_variable("SLURM_CLUSTER_NAME");
    owner.job = "Slurm job " + slurm_id;
    owner.attempt = parse_integer(job_variable("SLURM_RESTART_COUNT")).value_or(0);
  } else if (const std::string id = job_variable("JOB_ID"); !id.empty() && !job_variable("SGE_ROOT").empty()) {
    const std::string task = job_variable("SGE_TASK_ID");
    owner.cluster = fmt::format("{}/{}", job_variable("SGE_ROOT"), job_variable("SGE_CELL"));
    owner.job = fmt::format("Grid Engine job {}{}", id, parse_integer(task) ? "." + task : "");
    // Grid Engine says whether the job was restarted, but not how often.
    owner.attempt = parse_integer(job_variable("RESTARTED")).value_or(0) > 0 ? 1 : 0;
  }
}

}  // namespace

LeaseOwner LeaseOwner::this_process() {
  std::random_device entropy;
  std::array<char, 256> host{};
  ::gethostname(host.data(), host.size() - 1);
  LeaseOwner owner{.token = fmt::format("{:08x}{:08x}", entropy(), entropy()), .host = host.data(), .pid = ::getpid()};
  owner.started = status_of(owner.pid).started;
  if (!owner.started.empty()) owner.pid_scope = own_pid_scope(owner.host);
  add_batch_job(owner);
  return owner;
}

LeaseOwner LeaseOwner::parse(const std::string& text) {
  std::map<std::string, std::string> fields;
  for (const std::string& line : split(text, '\n')) {
    const size_t equals = line.find('=');
    if (equals != std::string::npos) fields[line.substr(0, equals)] = line.substr(equals + 1);
  }
  const int64_t pid = parse_integer(fields["pid"]).value_or(0);
  if (!fields.contains("beat") || pid <= 0 || pid > std::numeric_limits<pid_t>::max()) return {};
  return {fields["token"],   fields["host"],    fields["pid_scope"], pid,
          fields["started"], fields["cluster"], fields["job"],       parse_integer(fields["attempt"]).value_or(0)};
}

std::string LeaseOwner::print(uint64_t beat) const {
  return fmt::format(
      "token={}\nhost={}\npid_scope={}\npid={}\nstarted={}\ncluster={}\njob={}\nattempt={}\nbeat={:020}\n", token, host,
      pid_scope, pid, started, cluster, job, attempt, beat);
}

std::string LeaseOwner::describe() const {
  if (pid == 0) return "an unknown process";
  return fmt::format("process {} on {}{}", pid, host, job.empty() ? "" : " (" + job + ")");
}

Liveness liveness_of(const LeaseOwner& owner, const LeaseOwner& observer) {
  const bool same_job = !owner.job.empty() && owner.job == observer.job && owner.cluster == observer.cluster;
  if (same_job && owner.attempt < observer.attempt) return Liveness::gone;
  if (owner.pid_scope.empty() || owner.pid_scope != observer.pid_scope) return Liveness::unknown;
  if (::kill(static_cast<pid_t>(owner.pid), 0) != 0 && errno == ESRCH) return Liveness::gone;
  const ProcessStatus status = status_of(owner.pid);
  if (status.started.empty()) return Liveness::unknown;  // /proc may hide other users' processes
  const bool ended = status.state == "Z" || status.state == "X";
  return ended || status.started != owner.started ? Liveness::gone : Liveness::alive;
}

}  // namespace hpctrain::checkpoint
