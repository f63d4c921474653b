#pragma once

#include <array>
#include <list>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/cluster/mpi.hpp"

namespace hpctrain::cluster {

enum class Topic { status_request, answer, progress, fault, stop };

struct ControlMessage {
  int sender = 0;
  Topic topic{};
  double seconds = 0;
  std::array<char, 112> text{};
};

/// Sends short point-to-point messages, which get through while a collective is stuck. No call blocks.
class ControlChannel {
 public:
  /// It takes over point-to-point traffic on `communicator`.
  explicit ControlChannel(MPI_Comm communicator);
  ControlChannel(const ControlChannel&) = delete;
  ControlChannel& operator=(const ControlChannel&) = delete;
  ~ControlChannel();

  void send(int receiver, Topic topic, double seconds = 0, std::string_view text = {});
  std::optional<ControlMessage> receive();

 private:
  struct Outgoing {
    ControlMessage message;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  MPI_Comm communicator_;
  int rank_ = 0;
  std::list<Outgoing> outgoing_;
};

}  // namespace hpctrain::cluster
