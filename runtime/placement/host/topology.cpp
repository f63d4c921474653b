#include "runtime/placement/host/topology.hpp"

#ifdef _OPENMP
#include <omp.h>
#endif

#include <algorithm>

#include "core/error.hpp"
#include "core/text.hpp"

namespace hpctrain::placement {
namespace {

using Bitmap = Handle<hwloc_bitmap_t, hwloc_bitmap_free>;

Bitmap bitmap_of(const CpuSet& cpus) {
  Bitmap bitmap(hwloc_bitmap_alloc());
  for (const int cpu : cpus) hwloc_bitmap_set(bitmap.get(), cpu);
  return bitmap;
}

std::string list_of(hwloc_const_bitmap_t bitmap) {
  CpuSet cpus;
  for (int cpu = hwloc_bitmap_first(bitmap); cpu >= 0; cpu = hwloc_bitmap_next(bitmap, cpu)) cpus.push_back(cpu);
  return format_ranges(cpus);
}

// Under OMP_PROC_BIND or OMP_PLACES, OpenMP has bound the main thread to its first place before main began, so the
// process's CPUs must be read from the places.
CpuSet openmp_cpus() {
  CpuSet cpus;
#ifdef _OPENMP
  if (omp_get_proc_bind() == omp_proc_bind_false) return cpus;
  for (int place = 0; place < omp_get_num_places(); ++place) {
    const size_t start = cpus.size();
    cpus.resize(start + omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, cpus.data() + start);
  }
#endif
  return cpus;
}

}  // namespace

Topology::Topology() {
  const auto require = [](int status) {
    if (status == 0) return;
    throw Error(ExitCode::unavailable, "hwloc cannot read this host's CPUs",
                "Check that /sys is mounted, and that no HWLOC_ variable is set wrongly.");
  };
  topology_ = decltype(topology_)::make([&](hwloc_topology_t* made) { require(hwloc_topology_init(made)); });
  // Devices and caches are slow to find, and the x86 component visits every CPU.
  hwloc_topology_set_all_types_filter(topology_.get(), HWLOC_TYPE_FILTER_KEEP_NONE);
  hwloc_topology_set_type_filter(topology_.get(), HWLOC_OBJ_CORE, HWLOC_TYPE_FILTER_KEEP_ALL);
  hwloc_topology_set_type_filter(topology_.get(), HWLOC_OBJ_GROUP, HWLOC_TYPE_FILTER_KEEP_STRUCTURE);
  hwloc_topology_set_components(topology_.get(), HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
  hwloc_topology_set_flags(topology_.get(), HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  require(hwloc_topology_load(topology_.get()));
}

void Topology::describe(Machine& machine) const {
  for (hwloc_obj_t node = nullptr; (node = hwloc_get_next_obj_by_type(topology_.get(), HWLOC_OBJ_NUMANODE, node));) {
    machine.numa_nodes.push_back(list_of(node->cpuset));
  }
  machine.cpu_count = hwloc_get_nbobjs_by_type(topology_.get(), HWLOC_OBJ_PU);
  const int cores = hwloc_get_nbobjs_by_type(topology_.get(), HWLOC_OBJ_CORE);
  machine.cpus_per_core = cores > 0 ? std::max(1, machine.cpu_count / cores) : 1;
}

void Topology::describe(RankFacts& facts) const {
  const CpuSet places = openmp_cpus();
  const Bitmap cpus = bitmap_of(places);
  facts.openmp_binds = !places.empty();
  if (places.empty() && hwloc_get_cpubind(topology_.get(), cpus.get(), HWLOC_CPUBIND_THREAD) != 0) {
    hwloc_bitmap_copy(cpus.get(), hwloc_topology_get_allowed_cpuset(topology_.get()));
  }
  hwloc_bitmap_and(cpus.get(), cpus.get(), hwloc_topology_get_complete_cpuset(topology_.get()));
  facts.cpus = list_of(cpus.get());
}

void Topology::bind_threads(const CpuSet& cpus) const {
  hwloc_set_cpubind(topology_.get(), bitmap_of(cpus).get(), HWLOC_CPUBIND_PROCESS);
}

void Topology::prefer_memory_near(const CpuSet& cpus) const {
  const Bitmap near = bitmap_of(cpus);
  if (cpus.empty() || hwloc_bitmap_isincluded(hwloc_topology_get_topology_cpuset(topology_.get()), near.get())) return;
  const Bitmap current = bitmap_of({});
  hwloc_membind_policy_t policy = HWLOC_MEMBIND_DEFAULT;
  if (hwloc_get_membind(topology_.get(), current.get(), &policy, HWLOC_MEMBIND_THREAD) != 0) return;
  if (policy != HWLOC_MEMBIND_DEFAULT && policy != HWLOC_MEMBIND_FIRSTTOUCH) return;
  // Without HWLOC_MEMBIND_STRICT, Linux takes this as a preference.
  hwloc_set_membind(topology_.get(), near.get(), HWLOC_MEMBIND_BIND, HWLOC_MEMBIND_THREAD);
}

}  // namespace hpctrain::placement
