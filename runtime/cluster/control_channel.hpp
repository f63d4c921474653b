#pragma once

#include <array>
#include <list>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/cluster/mpi.hpp"

namespace hpctrain {

enum class Topic { roll_call, answer, progress, fault, stop };

struct Letter {
  int sender = 0;
  Topic topic{};
  double seconds = 0;
  std::array<char, 112> text{};
};

/// Short messages between single ranks, which get through while a collective is stuck. No call blocks.
class Mailbox {
 public:
  /// It takes over point-to-point traffic on `communicator`.
  explicit Mailbox(MPI_Comm communicator);
  Mailbox(const Mailbox&) = delete;
  Mailbox& operator=(const Mailbox&) = delete;
  ~Mailbox();

  void send(int receiver, Topic topic, double seconds = 0, std::string_view text = {});
  std::optional<Letter> receive();

 private:
  struct Outgoing {
    Letter letter;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  MPI_Comm communicator_;
  int rank_ = 0;
  std::list<Outgoing> outgoing_;
};

}  // namespace hpctrain
