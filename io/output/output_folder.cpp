#include "io/output/output_folder.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <vector>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/files/atomic_file.hpp"

namespace hpctrain::output {
namespace {

namespace fs = std::filesystem;

Error unwritable(const fs::path& dir, const std::string& reason) {
  return {ExitCode::cannot_write, fmt::format("cannot write the output folder {}: {}", dir.string(), reason),
          "Set output.dir to a folder that you can write, for example with --set output.dir=PATH."};
}

bool is_there(const fs::path& path) {
  std::error_code unreadable;
  return fs::exists(fs::symlink_status(path, unreadable));
}

fs::path nearest_existing(fs::path path) {
  while (!is_there(path) && path.has_relative_path()) path = path.parent_path();
  return path;
}

}  // namespace

void OutputFolder::check_writable() const {
  const fs::path nearest = nearest_existing(dir_);
  std::error_code unreadable;
  if (!fs::is_directory(nearest, unreadable)) throw unwritable(dir_, nearest.string() + " is not a folder");
  if (access(nearest.c_str(), W_OK | X_OK) != 0) throw unwritable(dir_, std::generic_category().message(errno));
}

bool OutputFolder::has_model() const { return is_there(model()); }

void OutputFolder::refuse_finished_run() const {
  if (!has_model()) return;
  throw Error(ExitCode::cannot_write,
              fmt::format("{} holds a finished run, but no checkpoint to go on from", dir_.string()),
              "Add --fresh to move its files aside and start again, or set output.dir to another folder.");
}

void OutputFolder::check_room(uint64_t bytes) const {
  std::error_code unknown;
  const fs::space_info space = fs::space(nearest_existing(dir_), unknown);
  // Some file systems report no size at all.
  if (unknown || space.capacity == 0 || space.available >= bytes) return;
  throw Error(ExitCode::cannot_write,
              fmt::format("the output folder {} has room for {}, but the run needs {}", dir_.string(),
                          format_bytes(space.available), format_bytes(bytes)),
              "Make room there, or set output.dir to another folder.");
}

void OutputFolder::tidy() const {
  for (const fs::path& file :
       {model(), best_model(), metrics(), confusion(), slices(), resolved_config(), placement(), report()}) {
    files::remove_unfinished(dir_, file.filename().string());
  }
  for (const fs::path& file : {train_index(), validation_index(), foreground_index()}) files::remove_unfinished(file);
  for (const fs::path& folder : {checkpoints(), attempts()}) files::remove_unfinished(folder, "");
}

std::optional<fs::path> OutputFolder::set_aside(std::vector<fs::path> files) const try {
  std::erase_if(files, [](const fs::path& file) { return !is_there(file); });
  if (files.empty()) return std::nullopt;
  fs::path aside;
  for (int number = 1; aside.empty() || is_there(aside); ++number) aside = dir_ / fmt::format("earlier-{}", number);
  fs::create_directory(aside);
  for (const fs::path& file : files) fs::rename(file, aside / file.filename());
  return aside;
} catch (const fs::filesystem_error& fault) {
  throw unwritable(dir_, fault.code().message());
}

// The checkpoints go first: a job killed in between must not resume a run that has lost its other files.
std::optional<fs::path> OutputFolder::set_run_aside(std::vector<fs::path> more) const {
  more.insert(more.end(), {checkpoints(), model(), best_model(), metrics(), confusion(), slices(), resolved_config(),
                           placement(), attempts(), report(), tensorboard()});
  return set_aside(std::move(more));
}

}  // namespace hpctrain::output
