#include "io/report/report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <set>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/files/atomic_file.hpp"
#include "io/report/pages.hpp"
#include "io/sweep/sweep_folder.hpp"

namespace hpctrain::report {
namespace {

namespace fs = std::filesystem;

bool has_entry(const fs::path& dir, std::string_view prefix) {
  std::error_code unreadable;
  return std::ranges::any_of(fs::directory_iterator(dir, unreadable), [&](const fs::directory_entry& entry) {
    return entry.path().filename().string().starts_with(prefix);
  });
}

/// Until it begins to train, a job has only its lease there.
bool holds_output(const fs::path& dir) {
  const output::OutputFolder folder(dir);
  std::error_code unreadable;
  for (const fs::path& file : {folder.resolved_config(), folder.metrics(), folder.placement()}) {
    if (fs::exists(file, unreadable)) return true;
  }
  return sweep::SweepFolder(dir).holds_sweep() || has_entry(folder.checkpoints(), "step-") || has_entry(dir, ".lease-");
}

/// Finds an output folder that the user may have meant: the parent of `given`, or its first such child.
std::optional<fs::path> output_near(const fs::path& given) {
  if (given.has_parent_path() && holds_output(given.parent_path())) return given.parent_path();
  std::error_code unreadable;
  std::set<fs::path> inside;
  for (const fs::directory_entry& entry : fs::directory_iterator(given, unreadable)) {
    if (entry.is_directory(unreadable)) inside.insert(entry.path());
  }
  const auto found = std::ranges::find_if(inside, holds_output);
  return found == inside.end() ? std::nullopt : std::optional(*found);
}

[[noreturn]] void refuse_folder(const fs::path& given) {
  std::error_code fault;
  const fs::directory_iterator probe(given, fault);
  const bool is_file = fault == std::errc::not_a_directory;
  const std::string problem = is_file ? fmt::format("{} is a file, not the folder of a run", given.string())
                              : fault ? fmt::format("cannot read the folder {}: {}", given.string(), fault.message())
                                      : fmt::format("{} holds no run or sweep", given.string());
  std::string advice = "Give the folder that output.dir names, which holds metrics.jsonl or sweep.json.";
  if (const auto meant = output_near(given)) {
    advice += fmt::format(" One such is {}.", meant->string());
  } else if (is_file && lower_case(given.extension().string()) == ".ini") {
    advice += fmt::format(" By default it is {}.", (given.parent_path() / "runs" / given.stem()).string());
  }
  throw Error(ExitCode::bad_data, problem, advice);
}

/// A report is known by the end of its title.
void refuse_foreign_page(const fs::path& path) {
  std::error_code absent;
  if (!fs::is_regular_file(path, absent) || fs::file_size(path, absent) == 0) return;
  std::string head(8192, '\0');
  std::ifstream(path).read(head.data(), std::ssize(head));
  const size_t title_end = head.find("</title>");
  if (title_end != std::string::npos && head.rfind(" - hpctrain ", title_end) != std::string::npos) return;
  throw Error(ExitCode::cannot_write, path.string() + " is not a report of hpctrain's, and would be replaced",
              "Move or rename that file.");
}

/// A trial's name starts with its sweep's. The rest of the path stays out of a page that may be passed on.
std::string name_of(const fs::path& dir) {
  std::error_code unreadable;
  const fs::path whole = fs::canonical(dir, unreadable);
  const bool is_trial = whole.filename().string().starts_with("trial-");
  return is_trial ? whole.parent_path().filename() / whole.filename() : whole.filename();
}

}  // namespace

fs::path write_report(const fs::path& dir) {
  if (!holds_output(dir)) refuse_folder(dir);
  const output::OutputFolder folder(dir);
  refuse_foreign_page(folder.report());
  const std::optional<sweep::SweepState> sweep = sweep::SweepFolder(dir).read();
  const Markup page = sweep ? sweep_page(folder, name_of(dir), *sweep) : run_page(folder, name_of(dir));
  files::write_file(folder.report(), {page.source()});
  return folder.report();
}

}  // namespace hpctrain::report
