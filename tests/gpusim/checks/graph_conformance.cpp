// Documented behaviour only: all of gpu_conformance must pass on one real GPU too.
#include <gtest/gtest.h>

#include <map>
#include <thread>

#include "tests/gpusim/checks/graph_support.hpp"
#include "tests/gpusim/checks/kernels.hpp"

namespace checks {
namespace {

class Graphs : public testing::Test {
 protected:
  // A kernel's first launch loads it.
  Graphs() { set(1, stream); }
  ~Graphs() override { cudaGetLastError(); }

  void set(float value, const Stream& on) { ok(fill(array.get(), 1, value, on.get())); }
  float value() const { return array.read(stream.get()).front(); }

  static cudaStreamCaptureStatus status_of(const Stream& of) {
    cudaStreamCaptureStatus status{};
    ok(cudaStreamIsCapturing(of.get(), &status));
    return status;
  }

  /// Ends a capture that has gone wrong, after which the stream must work again.
  cudaError_t end_badly() {
    cudaGraph_t graph = nullptr;
    const cudaError_t error = cudaStreamEndCapture(stream.get(), &graph);
    EXPECT_EQ(graph, nullptr);
    EXPECT_EQ(status_of(stream), cudaStreamCaptureStatusNone);
    cudaGetLastError();
    set(9, stream);
    EXPECT_EQ(value(), 9);
    return error;
  }

  const DeviceArray<float> array{1};
  const Stream stream = make_stream();
  const Stream other = make_stream();
};

TEST_F(Graphs, RunOnlyWhenLaunchedAndWithTheArgumentsOfTheCapture) {
  float argument = 2;
  const Executable graph = capture(stream, [&] { set(argument, stream); });
  EXPECT_EQ(value(), 1);
  for (argument = 3; argument < 5; ++argument) {
    set(argument, stream);
    ok(cudaGraphLaunch(graph.get(), stream.get()));
    EXPECT_EQ(value(), 2);
  }
}

TEST_F(Graphs, ReadMemoryAsItIsAtTheLaunch) {
  const Pinned pinned = make_pinned(sizeof(float));
  const Executable graph = capture(stream, [&] {
    ok(cudaMemcpyAsync(array.get(), pinned.get(), sizeof(float), cudaMemcpyHostToDevice, stream.get()));
  });
  for (const float given : {4.0F, 5.0F}) {
    *static_cast<float*>(pinned.get()) = given;
    ok(cudaGraphLaunch(graph.get(), stream.get()));
    EXPECT_EQ(value(), given);
  }
}

TEST_F(Graphs, MayBeEmptyAndMayBeDestroyedInFlight) {
  ok(cudaGraphLaunch(capture(stream, [] {}).get(), stream.get()));
  ok(cudaGraphLaunch(capture(stream, [&] { set(6, stream); }).get(), stream.get()));
  EXPECT_EQ(value(), 6);
}

TEST_F(Graphs, TakeInAStreamThatForksAndJoins) {
  const DeviceArray<float> copy(1);
  const Executable graph = capture(stream, [&] {
    set(2, stream);
    order(stream, other);
    EXPECT_EQ(status_of(other), cudaStreamCaptureStatusActive);
    ok(cudaMemcpyAsync(copy.get(), array.get(), sizeof(float), cudaMemcpyDeviceToDevice, other.get()));
    order(other, stream);
    set(3, stream);
  });
  EXPECT_EQ(status_of(other), cudaStreamCaptureStatusNone);
  ok(cudaGraphLaunch(graph.get(), stream.get()));
  EXPECT_EQ(copy.read(stream.get()).front(), 2);
  EXPECT_EQ(value(), 3);
}

TEST_F(Graphs, RefuseAStreamThatIsNotJoined) {
  begin_capture(stream);
  order(stream, other);
  order(other, stream);
  set(2, other);
  EXPECT_EQ(end_badly(), cudaErrorStreamCaptureUnjoined);
  EXPECT_EQ(status_of(other), cudaStreamCaptureStatusNone);
}

TEST_F(Graphs, AreInvalidatedByCallsThatTheyCannotHold) {
  const Event earlier = record_event(other);
  void* memory = nullptr;
  const std::map<std::string, std::function<cudaError_t()>> calls{
      {"allocate", [&] { return cudaMalloc(&memory, 4); }},
      {"query the stream", [&] { return cudaStreamQuery(stream.get()); }},
      {"wait for the stream", [&] { return cudaStreamSynchronize(stream.get()); }},
      {"wait for the device", [&] { return cudaDeviceSynchronize(); }},
      {"query a captured event", [&] { return cudaEventQuery(record_event(stream).get()); }},
      {"depend on uncaptured work", [&] { return cudaStreamWaitEvent(stream.get(), earlier.get(), 0); }}};
  for (const auto& [name, call] : calls) {
    SCOPED_TRACE(name);
    begin_capture(stream);
    EXPECT_NE(call(), cudaSuccess);
    EXPECT_EQ(status_of(stream), cudaStreamCaptureStatusInvalidated);
    EXPECT_EQ(fill(array.get(), 1, 2, stream.get()), cudaErrorStreamCaptureInvalidated);
    EXPECT_EQ(end_badly(), cudaErrorStreamCaptureInvalidated);
  }
}

TEST_F(Graphs, LetOtherThreadsAllocateUnlessTheCaptureIsGlobal) {
  void* memory = nullptr;
  const auto allocate_elsewhere = [&] {
    cudaError_t error = cudaSuccess;
    std::thread([&] { error = cudaMalloc(&memory, 4); }).join();
    return error;
  };
  capture(stream, [&] { EXPECT_EQ(allocate_elsewhere(), cudaSuccess); });
  ok(cudaFree(memory));
  ok(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeGlobal));
  EXPECT_EQ(allocate_elsewhere(), cudaErrorStreamCaptureUnsupported);
  EXPECT_EQ(end_badly(), cudaErrorStreamCaptureInvalidated);
}

TEST_F(Graphs, CannotComeFromTheLegacyStream) {
  EXPECT_NE(cudaStreamBeginCapture(cudaStreamLegacy, cudaStreamCaptureModeThreadLocal), cudaSuccess);
}

TEST_F(Graphs, LeaveTheirEventsFitToBeRecordedAgain) {
  Event event;
  capture(stream, [&] { event = record_event(stream); });
  EXPECT_NE(cudaEventQuery(event.get()), cudaSuccess);
  ok(cudaEventRecord(event.get(), stream.get()));
  EXPECT_EQ(cudaEventSynchronize(event.get()), cudaSuccess);
}

TEST_F(Graphs, RecordAnExternalEventAtEachLaunch) {
  const Event event = record_event(stream);
  const Executable graph = capture(stream, [&] {
    set(2, stream);
    ok(cudaEventRecordWithFlags(event.get(), stream.get(), cudaEventRecordExternal));
  });
  for (int launch = 0; launch < 2; ++launch) {
    set(0, stream);
    ok(cudaGraphLaunch(graph.get(), stream.get()));
    while (cudaEventQuery(event.get()) == cudaErrorNotReady) {
    }
    EXPECT_EQ(array.read(other.get()).front(), 2);
  }
}

TEST_F(Graphs, HoldAnAllReduceAndMixWithUncapturedOnes) {
  const Communicator comm(make_nccl_id(), 0, 1);
  ok(comm.settle());
  const DeviceArray<float> result(1);
  const auto sum = [&] {
    order(stream, other);
    ok(comm.settle(ncclAllReduce(array.get(), result.get(), 1, ncclFloat32, ncclSum, comm.get(), other.get())));
    order(other, stream);
  };
  sum();
  const Executable graph = capture(stream, sum);
  for (int round = 2; round < 6; ++round) {
    set(round, stream);
    round % 2 == 0 ? ok(cudaGraphLaunch(graph.get(), stream.get())) : sum();
    EXPECT_EQ(result.read(stream.get()).front(), round);
  }
}

}  // namespace
}  // namespace checks
