#include "runtime/collectives/mpi_collective.hpp"

#include <algorithm>
#include <vector>

namespace hpctrain {
namespace {

class MpiCollective final : public Collective {
 public:
  explicit MpiCollective(MpiGroup& ranks) : communicator_(ranks.duplicate()), waiter_(ranks.monitor()) {}

  void start_sum(std::span<float> values) override { start(values, MPI_FLOAT); }
  void start_sum(std::span<double> values) override { start(values, MPI_DOUBLE); }

  void poll() override {
    std::erase_if(requests_, [](MPI_Request& request) { return has_finished(request); });
  }

  void join() override {
    waiter_.wait_until("the other ranks' gradients", [this] {
      poll();
      return requests_.empty();
    });
  }

 private:
  template <typename T>
  void start(std::span<T> values, MPI_Datatype type) {
    // MPI counts in ints, and takes a scratch copy of each piece.
    constexpr size_t largest_piece = size_t{1} << 24;
    for (size_t first = 0; first < values.size(); first += largest_piece) {
      const auto count = static_cast<int>(std::min(largest_piece, values.size() - first));
      HPCTRAIN_MPI(MPI_Iallreduce(MPI_IN_PLACE, &values[first], count, type, MPI_SUM, communicator_.get(),
                                  &requests_.emplace_back(MPI_REQUEST_NULL)));
    }
  }

  Communicator communicator_;
  Waiter& waiter_;
  std::vector<MPI_Request> requests_;
};

class LoneCollective final : public Collective {
 public:
  void start_sum(std::span<float> /*values*/) override {}
  void start_sum(std::span<double> /*values*/) override {}
  void poll() override {}
  void join() override {}
};

}  // namespace

std::unique_ptr<Collective> make_mpi_collective(MpiGroup& ranks) { return std::make_unique<MpiCollective>(ranks); }
std::unique_ptr<Collective> make_lone_collective() { return std::make_unique<LoneCollective>(); }

}  // namespace hpctrain
