#include "io/checkpoint/checkpoint_file.hpp"

#include <fcntl.h>

#include <algorithm>
#include <system_error>

#include "io/checkpoint/integrity_header.hpp"
#include "io/checkpoint/layout.hpp"
#include "io/files/atomic_file.hpp"
#include "io/files/raw_file.hpp"
#include "io/hdf5/library.hpp"

namespace hpctrain::checkpoint {
namespace {

/// Writes a checkpoint's body from front to back while it takes the checksum, and the integrity header last.
class ChecksummingWriter {
 public:
  ChecksummingWriter(const std::filesystem::path& path, const Heartbeat& heartbeat)
      : file_(path, O_WRONLY), heartbeat_(heartbeat) {}

  void append(std::span<const std::byte> bytes) {
    for (size_t done = 0; done < bytes.size(); done += piece_bytes) {
      const auto piece = bytes.subspan(done, std::min(piece_bytes, bytes.size() - done));
      file_.write(position_, piece);
      checksum_.add(piece);
      position_ += piece.size();
      if (position_ - synced_ >= most_unsynced_bytes) {
        file_.sync();
        synced_ = position_;
      }
      heartbeat_();
    }
  }

  void append_metadata_up_to(uint64_t end, const Layout& layout) {
    const uint64_t written_end = std::min<uint64_t>(end, layout.start.size());
    if (position_ < written_end) append(std::span(layout.start).subspan(position_, written_end - position_));
    if (position_ < end) append(std::vector<std::byte>(end - position_));
  }

  void finish_with_header(int64_t step) {
    const std::string text = make_integrity_header(step, position_, checksum_.value());
    file_.write(0, std::as_bytes(std::span(text)));
    file_.close();
  }

 private:
  /// One sync of gigabytes at the end would be a long time without a heartbeat.
  static constexpr uint64_t most_unsynced_bytes = 128 << 20;

  files::RawFile file_;
  const Heartbeat& heartbeat_;
  Checksum checksum_;
  uint64_t position_ = integrity_header_bytes;
  uint64_t synced_ = 0;
};

void read_values(const files::RawFile& file, const Placed<NamedTensor>& placed, const Heartbeat& heartbeat) {
  placed.tensor->values.resize(placed.bytes / sizeof(float));
  const auto bytes = std::as_writable_bytes(std::span(placed.tensor->values));
  for (size_t done = 0; done < bytes.size(); done += piece_bytes) {
    file.read(placed.offset + done, bytes.subspan(done, std::min(piece_bytes, bytes.size() - done)));
    heartbeat();
  }
  if (checksum_of(bytes) != placed.checksum)
    throw Corruption("the checksum of its tensor " + placed.tensor->name + " is wrong");
}

}  // namespace

Error write_fault(const std::filesystem::path& path, const std::string& reason) {
  return {ExitCode::cannot_write, "cannot write " + path.string() + ": " + reason,
          "Check the free space, your quota and your rights there. The same command then resumes from the last "
          "checkpoint, if there is one."};
}

void write_checkpoint(const std::filesystem::path& path, const Checkpoint& checkpoint, const Heartbeat& heartbeat,
                      const files::TensorValues& values_of) try {
  const Layout layout = lay_out(checkpoint, heartbeat, values_of);
  files::AtomicFile atomic(path);
  ChecksummingWriter writer(atomic.temporary_path(), heartbeat);
  for (const auto& placed : layout.places) {
    writer.append_metadata_up_to(placed.offset, layout);
    writer.append(std::as_bytes(values_of(*placed.tensor)));
  }
  writer.append_metadata_up_to(layout.file_bytes, layout);
  writer.finish_with_header(checkpoint.position.step);
  atomic.commit();
} catch (const hdf5::Failure& fault) {
  throw write_fault(path, fault.what());
} catch (const std::system_error& fault) {
  throw write_fault(path, fault.code().message());
}

Checkpoint read_checkpoint(const std::filesystem::path& path, int64_t step, const Heartbeat& heartbeat) try {
  verify_integrity(path, step, heartbeat);
  Checkpoint checkpoint;
  const files::RawFile file(path, O_RDONLY);
  for (const auto& placed : read_layout(path, checkpoint)) read_values(file, placed, heartbeat);
  return checkpoint;
} catch (const hdf5::Failure& fault) {
  throw Corruption(std::string("HDF5 cannot read it: ") + fault.what());
} catch (const std::system_error& fault) {
  throw Corruption("it cannot be read: " + fault.code().message());
}

}  // namespace hpctrain::checkpoint
