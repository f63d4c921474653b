#include "runtime/cluster/control_channel.hpp"

namespace hpctrain {

Mailbox::Mailbox(MPI_Comm communicator) : communicator_(communicator) {
  HPCTRAIN_MPI(MPI_Comm_rank(communicator, &rank_));
}

// Letters are small enough that MPI has copied them, so nothing need wait for their receivers.
Mailbox::~Mailbox() {
  for (Outgoing& sent : outgoing_) MPI_Request_free(&sent.request);
}

void Mailbox::send(int receiver, Topic topic, double seconds, std::string_view text) {
  Outgoing& sent = outgoing_.emplace_back(Outgoing{{rank_, topic, seconds}});
  text.copy(sent.letter.text.data(), sent.letter.text.size() - 1);
  HPCTRAIN_MPI(MPI_Isend(&sent.letter, sizeof(Letter), MPI_BYTE, receiver, 0, communicator_, &sent.request));
}

std::optional<Letter> Mailbox::receive() {
  outgoing_.remove_if([](Outgoing& sent) { return has_finished(sent.request); });
  int arrived = 0;
  MPI_Status status;
  HPCTRAIN_MPI(MPI_Iprobe(MPI_ANY_SOURCE, 0, communicator_, &arrived, &status));
  if (!arrived) return std::nullopt;
  Letter letter;
  HPCTRAIN_MPI(MPI_Recv(&letter, sizeof(Letter), MPI_BYTE, status.MPI_SOURCE, 0, communicator_, MPI_STATUS_IGNORE));
  return letter;
}

}  // namespace hpctrain
