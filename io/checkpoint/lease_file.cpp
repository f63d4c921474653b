#include "io/checkpoint/lease_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>
#include <system_error>
#include <thread>
#include <utility>

#include "core/log.hpp"
#include "core/text.hpp"
#include "io/checkpoint/lease_watch.hpp"
#include "io/files/raw_file.hpp"

namespace hpctrain::checkpoint {
namespace {

constexpr std::string_view lease_prefix = ".lease-";
constexpr size_t most_lease_bytes = 16384;

std::filesystem::path lease_path(const std::filesystem::path& folder, int64_t number) {
  return folder / fmt::format("{}{}", lease_prefix, number);
}

bool was_removed(const std::system_error& fault) {
  return fault.code().value() == ENOENT || fault.code().value() == ESTALE;
}

/// Opens the file anew each time, since only that makes NFS ask its server.
std::optional<std::string> read_lease(const std::filesystem::path& path) try {
  return files::RawFile(path, O_RDONLY).read_start(most_lease_bytes);
} catch (const std::system_error& fault) {
  if (was_removed(fault)) return std::nullopt;
  throw;
}

void write_lease(files::RawFile file, const std::string& text) {
  file.write(0, std::as_bytes(std::span(text)));
  file.close();
}

/// Gives false if another job created the file first.
bool create_lease(const std::filesystem::path& path, const std::string& text) {
  bool created = false;
  try {
    files::RawFile file(path, O_WRONLY | O_CREAT | O_EXCL);
    created = true;
    write_lease(std::move(file), text);
    return true;
  } catch (const std::system_error& fault) {
    if (created) ::unlink(path.c_str());
    // A dangling link is not another job's lease, and waiting for it to go would never end.
    if (fault.code() != std::errc::file_exists || std::filesystem::is_symlink(path)) throw;
    return false;
  }
}

Error folder_in_use(const std::filesystem::path& folder, const LeaseOwner& owner) {
  return {ExitCode::cannot_write,
          fmt::format("another job holds the output folder {}: {}", folder.string(), owner.describe()),
          "Wait for it or end it, or set output.dir to another folder."};
}

}  // namespace

struct LeaseFile::Rival {
  int64_t number = 0;
  std::string text;
  LeaseOwner owner;
  Liveness liveness{};
};

LeaseFile::~LeaseFile() {
  try {
    const std::filesystem::path path = lease_path(folder_, number_);
    if (number_ != 0 && LeaseOwner::parse(read_lease(path).value_or("")).token == self_.token) ::unlink(path.c_str());
  } catch (const std::exception&) {
    return;  // The lease will go stale by itself.
  }
  std::for_each(made_.rbegin(), made_.rend(), [](const std::filesystem::path& folder) { ::rmdir(folder.c_str()); });
}

void LeaseFile::make_folders() {
  std::filesystem::path folder;
  for (const std::filesystem::path& part : folder_) {
    folder /= part;
    if (!std::filesystem::is_directory(folder) && std::filesystem::create_directory(folder)) made_.push_back(folder);
  }
}

std::vector<LeaseFile::Rival> LeaseFile::read_rivals() const {
  std::vector<Rival> rivals;
  for (const std::filesystem::path& path : std::filesystem::directory_iterator(folder_)) {
    const std::string name = path.filename();
    if (!name.starts_with(lease_prefix)) continue;
    const int64_t number = parse_integer(name.substr(lease_prefix.size())).value_or(0);
    const std::optional<std::string> text = number <= 0 || number == number_ ? std::nullopt : read_lease(path);
    if (!text) continue;
    const LeaseOwner owner = LeaseOwner::parse(*text);
    rivals.push_back({number, *text, owner, liveness_of(owner, self_)});
  }
  return rivals;
}

// A claimant creates its file and then lists the others, and an owner refreshes its file and then looks for a
// successor. Since both write before they read, at least one of them sees the other.
bool LeaseFile::claim(const std::vector<Rival>& ended) {
  int64_t number = 1;
  for (const Rival& rival : ended) number = std::max(number, rival.number + 1);
  const std::filesystem::path path = lease_path(folder_, number);
  if (!create_lease(path, self_.print(beat_))) return false;
  number_ = number;
  const std::vector<Rival> rivals = read_rivals();
  const auto has_ended = [&](const Rival& rival) {
    return rival.liveness == Liveness::gone || std::ranges::any_of(ended, [&](const Rival& judged) {
             return judged.number == rival.number && judged.text == rival.text;
           });
  };
  if (!std::ranges::all_of(rivals, has_ended)) {
    ::unlink(path.c_str());
    number_ = 0;
    return false;
  }
  for (const Rival& rival : rivals) {
    ::unlink(lease_path(folder_, rival.number).c_str());
    log::info("took over the output folder from " + rival.owner.describe());
  }
  return true;
}

void LeaseFile::acquire(const Heartbeat& heartbeat) {
  std::map<int64_t, LeaseWatch> watches;
  bool announced = false;
  for (auto last_look = std::chrono::steady_clock::now();;
       std::this_thread::sleep_for(std::chrono::milliseconds(100))) {
    heartbeat();
    make_folders();  // An owner that leaves may have removed the folder since the last try.
    const std::vector<Rival> rivals = read_rivals();
    const auto now = std::chrono::steady_clock::now();
    const LeaseWatch::Seconds elapsed = now - std::exchange(last_look, now);
    std::erase_if(watches,
                  [&](const auto& watch) { return std::ranges::count(rivals, watch.first, &Rival::number) == 0; });
    bool is_free = true;
    for (const Rival& rival : rivals) {
      LeaseWatch& watch = watches[rival.number];
      const LeaseWatch::Verdict verdict = watch.look(rival.text, rival.liveness, elapsed);
      if (verdict == LeaseWatch::Verdict::refuse) throw folder_in_use(folder_, rival.owner);
      is_free = is_free && verdict == LeaseWatch::Verdict::take_over;
      if (watch.watched() < LeaseWatch::grace || std::exchange(announced, true)) continue;
      log::info(fmt::format("{} left a lease on {}; waiting up to {} for it to go stale", rival.owner.describe(),
                            folder_.string(), format_duration(LeaseWatch::stale_after.count())));
    }
    if (is_free && claim(rivals)) return;
  }
}

bool LeaseFile::refresh() try {
  files::RawFile file(lease_path(folder_, number_), O_RDWR);
  if (LeaseOwner::parse(file.read_start(most_lease_bytes)).token != self_.token) return false;
  write_lease(std::move(file), self_.print(++beat_));
  return !std::filesystem::exists(lease_path(folder_, number_ + 1));
} catch (const std::system_error& fault) {
  if (was_removed(fault)) return false;
  throw;
}

}  // namespace hpctrain::checkpoint
