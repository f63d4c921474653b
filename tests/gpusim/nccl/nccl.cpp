#include <nccl.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <random>
#include <utility>

#include "tests/gpusim/device/memory.hpp"
#include "tests/gpusim/device/trace.hpp"
#include "tests/gpusim/device/violation.hpp"
#include "tests/gpusim/nccl/communicator.hpp"

using gpusim::Communicator;
using gpusim::Fault;
using gpusim::fault_in;
using gpusim::violation;

namespace {

auto& communicators = *new std::map<ncclComm_t, std::shared_ptr<Communicator>>;
thread_local int group_depth = 0;
thread_local std::vector<ncclComm_t> grouped_communicators;

ncclResult_t refuse_call(ncclResult_t error, const char* why) {
  gpusim::last_nccl_error() = why;
  return error;
}

template <typename Body>
ncclResult_t with_communicator(const char* call, ncclComm_t comm, const Body& body) {
  const auto lock = gpusim::lock_device();
  if (comm == nullptr) return refuse_call(ncclInvalidArgument, "comm argument is NULL");
  if (!communicators.contains(comm)) violation("%s is given a communicator that was destroyed or never made", call);
  const auto kept_alive = communicators[comm];
  return body(*kept_alive);
}

template <typename Body>
ncclResult_t with_idle_communicator(const char* call, ncclComm_t comm, const Body& body) {
  return with_communicator(call, comm, [&](Communicator& communicator) {
    const ncclResult_t error = communicator.check_idle(call);
    return error != ncclSuccess ? error : body(communicator);
  });
}

void check_buffers(const gpusim::Context& context, const gpusim::AllReduce& call) {
  const std::size_t bytes = call.bytes();
  gpusim::require_reachable(context, call.send, bytes, "ncclAllReduce");
  gpusim::require_reachable(context, call.receive, bytes, "ncclAllReduce");
  if (call.send != call.receive && gpusim::overlap(call.send, bytes, call.receive, bytes)) {
    violation("ncclAllReduce is given buffers that overlap without being the same");
  }
}

ncclResult_t injected_failure() { return refuse_call(ncclUnhandledCudaError, "Cuda failure 999 'unknown error'"); }

void inject_later(Fault fault, Communicator& communicator) {
  if (fault == Fault::stall) communicator.stall();
  if (fault == Fault::late) communicator.doom(ncclSystemError, "socketProgress: Connection closed by remote peer");
}

/// NCCL takes a handle for every card that NVML lists, whether or not the job uses it.
void check_whole_host(Communicator& communicator) {
  for (const gpusim::Gpu& gpu : gpusim::machine().gpus) {
    if (gpu.lost && !gpu.hidden)
      communicator.doom(ncclSystemError, "nvmlDeviceGetHandleByIndex(" + gpu.label + ") failed: GPU is lost");
  }
}

/// From 2.26 a peer behind a device cgroup is reported to break the first collective. Before, NCCL just went slower.
void check_peers_reachable(Communicator& communicator) {
  const char* no_p2p = std::getenv("NCCL_P2P_DISABLE");
  if (no_p2p != nullptr && std::string_view(no_p2p) == "1") return;
  if (gpusim::machine().nccl_version.value_or(NCCL_VERSION_CODE) < NCCL_VERSION(2, 26, 0)) return;
  if (communicator.exchange().has_hidden_peer())
    communicator.doom(ncclUnhandledCudaError, "Cuda failure 101 'invalid device ordinal'");
}

ncclResult_t end_communicator(const char* call, ncclComm_t comm) {
  return with_communicator(call, comm, [&](Communicator& communicator) {
    communicator.check_no_graphs(call);
    communicator.close();
    communicators.erase(comm);
    gpusim::trace("communicators", call);
    return ncclSuccess;
  });
}

}  // namespace

ncclResult_t ncclGetVersion(int* version) {
  *version = gpusim::machine().nccl_version.value_or(NCCL_VERSION_CODE);
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  switch (result) {
    case ncclSuccess: return "no error";
    case ncclUnhandledCudaError: return "unhandled cuda error (run with NCCL_DEBUG=INFO for details)";
    case ncclSystemError: return "unhandled system error (run with NCCL_DEBUG=INFO for details)";
    case ncclInvalidArgument: return "invalid argument (run with NCCL_DEBUG=WARN for details)";
    case ncclInvalidUsage: return "invalid usage (run with NCCL_DEBUG=WARN for details)";
    case ncclInProgress: return "NCCL operation in progress";
    default: return "unknown result code";
  }
}

const char* ncclGetLastError(ncclComm_t /*comm*/) { return gpusim::last_nccl_error().c_str(); }

ncclResult_t ncclGetUniqueId(ncclUniqueId* uniqueId) {
  if (fault_in(__func__) != Fault::none) return refuse_call(ncclSystemError, "Bootstrap : no socket interface found");
  std::random_device random;
  *uniqueId = {};
  std::snprintf(uniqueId->internal, sizeof uniqueId->internal, "nccl-%08x%08x", random(), random());
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank, ncclConfig_t* config) {
  const Fault fault = fault_in(__func__);
  if (fault == Fault::fail) return injected_failure();
  const auto lock = gpusim::lock_device();
  const ncclConfig_t defaults = NCCL_CONFIG_INITIALIZER;
  if (config != nullptr && config->magic != defaults.magic) {
    return refuse_call(ncclInvalidArgument, "ncclConfig_t argument not initialized via NCCL_CONFIG_INITIALIZER");
  }
  if (rank < 0 || rank >= nranks) return refuse_call(ncclInvalidArgument, "Invalid rank requested");
  const std::string id(commId.internal, strnlen(commId.internal, sizeof commId.internal));
  if (!id.starts_with("nccl-")) violation("%s is given an id that did not come from ncclGetUniqueId", __func__);
  gpusim::Context* context = nullptr;
  if (gpusim::current_context(__func__, context) != cudaSuccess) {
    return refuse_call(ncclUnhandledCudaError, "Cuda failure: no context can be made on the current device");
  }
  const auto made = std::make_shared<Communicator>(id, rank, nranks, *context, !config || config->blocking != 0);
  *comm = reinterpret_cast<ncclComm_t>(made.get());
  communicators[*comm] = made;
  check_whole_host(*made);
  inject_later(fault, *made);
  return made->join();
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* asyncError) {
  return with_communicator(__func__, comm, [&](Communicator& communicator) {
    *asyncError = communicator.poll();
    return ncclSuccess;
  });
}

ncclResult_t ncclAllReduce(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
  const Fault fault = fault_in(__func__);
  if (fault == Fault::fail) return injected_failure();
  return with_idle_communicator(__func__, comm, [&](Communicator& communicator) {
    if (op != ncclSum) violation("ncclAllReduce is modelled only for ncclSum");
    if (count == 0) return ncclSuccess;
    gpusim::Context& context = communicator.context();
    gpusim::Stream& found = gpusim::find_stream(context, stream, "ncclAllReduce");
    if (found.context != &context) violation("ncclAllReduce on GPU %d is given another GPU's stream", context.gpu);
    const gpusim::AllReduce call{sendbuff, recvbuff, count, datatype, fault == Fault::wrong};
    check_buffers(context, call);
    check_peers_reachable(communicator);
    inject_later(fault, communicator);
    communicator.add(call, found);
    if (group_depth == 0) return communicator.launch();
    if (std::count(grouped_communicators.begin(), grouped_communicators.end(), comm) == 0) {
      grouped_communicators.push_back(comm);
    }
    return ncclSuccess;
  });
}

ncclResult_t ncclGroupStart() {
  ++group_depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  if (group_depth == 0) return refuse_call(ncclInvalidUsage, "ncclGroupEnd: not in a group call.");
  if (--group_depth > 0) return ncclSuccess;
  ncclResult_t result = ncclSuccess;
  for (ncclComm_t comm : std::exchange(grouped_communicators, {})) {
    const ncclResult_t launched = with_idle_communicator(__func__, comm, std::mem_fn(&Communicator::launch));
    if (launched != ncclSuccess) result = launched;
  }
  return result;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  if (fault_in(__func__) != Fault::none) return injected_failure();
  return with_idle_communicator(__func__, comm, std::mem_fn(&Communicator::finalize));
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  if (comm == nullptr) return ncclSuccess;
  if (fault_in(__func__) != Fault::none) return injected_failure();
  with_communicator(__func__, comm, [](Communicator& communicator) {
    communicator.check_idle("ncclCommDestroy");
    communicator.wait_until_quiet();
    return ncclSuccess;
  });
  return end_communicator(__func__, comm);
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  if (comm == nullptr) return ncclSuccess;
  return fault_in(__func__) != Fault::none ? injected_failure() : end_communicator(__func__, comm);
}
