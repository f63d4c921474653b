#include "io/output/output_folder.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <vector>

#include "core/error.hpp"
#include "core/log.hpp"

namespace hpctrain {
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

}  // namespace

void OutputFolder::check(bool fresh) const {
  fs::path nearest = dir_;
  while (!is_there(nearest) && nearest.has_relative_path()) nearest = nearest.parent_path();
  std::error_code unreadable;
  if (!fs::is_directory(nearest, unreadable)) throw unwritable(dir_, nearest.string() + " is not a folder");
  if (access(nearest.c_str(), W_OK | X_OK) != 0) throw unwritable(dir_, std::generic_category().message(errno));
  if (fresh || !is_there(model())) return;
  throw Error(ExitCode::cannot_write, fmt::format("{} holds a finished run", dir_.string()),
              "Add --fresh to move its files aside and start again, or set output.dir to another folder.");
}

void OutputFolder::prepare() const try {
  fs::create_directories(dir_);
  std::vector<fs::path> earlier{model(), metrics(), resolved_config()};
  std::erase_if(earlier, [](const fs::path& file) { return !is_there(file); });
  if (earlier.empty()) return;
  fs::path aside;
  for (int number = 1; aside.empty() || is_there(aside); ++number) aside = dir_ / fmt::format("earlier-{}", number);
  fs::create_directory(aside);
  for (const fs::path& file : earlier) fs::rename(file, aside / file.filename());
  log::info("moved an earlier run's files to " + aside.string());
} catch (const fs::filesystem_error& fault) {
  throw unwritable(dir_, fault.code().message());
}

}  // namespace hpctrain
