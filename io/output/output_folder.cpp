#include "io/output/output_folder.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <vector>

#include "core/error.hpp"
#include "core/log.hpp"
#include "core/text.hpp"

namespace hpctrain {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view earlier_model_prefix = "model-step-";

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

void OutputFolder::set_run_aside() const try {
  // The checkpoints go first: a job killed in between must not resume a run that has lost its other files.
  std::vector<fs::path> earlier{checkpoints(), model(), best_model(), metrics(), resolved_config(), placement()};
  std::erase_if(earlier, [](const fs::path& file) { return !is_there(file); });
  for (const fs::directory_entry& entry : fs::directory_iterator(dir_)) {
    if (entry.path().filename().string().starts_with(earlier_model_prefix)) earlier.push_back(entry.path());
  }
  if (earlier.empty()) return;
  fs::path aside;
  for (int number = 1; aside.empty() || is_there(aside); ++number) aside = dir_ / fmt::format("earlier-{}", number);
  fs::create_directory(aside);
  for (const fs::path& file : earlier) fs::rename(file, aside / file.filename());
  log::info("moved an earlier run's files to " + aside.string());
} catch (const fs::filesystem_error& fault) {
  throw unwritable(dir_, fault.code().message());
}

void OutputFolder::set_model_aside(int64_t step) const try {
  if (!has_model()) return;
  const fs::path aside = dir_ / fmt::format("{}{:08}.safetensors", earlier_model_prefix, step);
  fs::rename(model(), aside);
  log::info("the run had ended and now goes on; its model so far is " + aside.string());
} catch (const fs::filesystem_error& fault) {
  throw unwritable(dir_, fault.code().message());
}

}  // namespace hpctrain
