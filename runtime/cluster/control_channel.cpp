#include "runtime/cluster/control_channel.hpp"

namespace hpctrain::cluster {

ControlChannel::ControlChannel(MPI_Comm communicator) : communicator_(communicator) {
  HPCTRAIN_MPI(MPI_Comm_rank(communicator, &rank_));
}

// MPI sends messages this small eagerly, so the destructor need not wait for their receivers.
ControlChannel::~ControlChannel() {
  for (Outgoing& sent : outgoing_) MPI_Request_free(&sent.request);
}

void ControlChannel::send(int receiver, Topic topic, double seconds, std::string_view text) {
  Outgoing& sent = outgoing_.emplace_back(Outgoing{{rank_, topic, seconds}});
  text.copy(sent.message.text.data(), sent.message.text.size() - 1);
  HPCTRAIN_MPI(MPI_Isend(&sent.message, sizeof(ControlMessage), MPI_BYTE, receiver, 0, communicator_, &sent.request));
}

std::optional<ControlMessage> ControlChannel::receive() {
  outgoing_.remove_if([](Outgoing& sent) { return has_finished(sent.request); });
  int arrived = 0;
  MPI_Status status;
  HPCTRAIN_MPI(MPI_Iprobe(MPI_ANY_SOURCE, 0, communicator_, &arrived, &status));
  if (!arrived) return std::nullopt;
  ControlMessage message;
  HPCTRAIN_MPI(
      MPI_Recv(&message, sizeof(ControlMessage), MPI_BYTE, status.MPI_SOURCE, 0, communicator_, MPI_STATUS_IGNORE));
  return message;
}

}  // namespace hpctrain::cluster
