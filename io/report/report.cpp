#include "io/report/report.hpp"

#include "core/error.hpp"
#include "io/files/atomic_file.hpp"
#include "io/output/attempts.hpp"
#include "io/output/output_folder.hpp"
#include "io/report/markup.hpp"

namespace hpctrain {

std::filesystem::path write_report(const std::filesystem::path& dir) {
  const OutputFolder folder(dir);
  if (!std::filesystem::exists(folder.resolved_config()))
    throw Error(ExitCode::bad_data, dir.string() + " holds no run or sweep", "Give a run's output.dir.");
  report::Markup page = report::html("<!DOCTYPE html><meta charset=utf-8><title>{}</title><ol>", dir.string());
  for (const Attempt& attempt : read_attempts(folder.attempts()))
    page.add("<li>from step {} to step {}. {}</li>", attempt.first_step, attempt.last_step, attempt.fault);
  write_file(folder.report(), {page.add("</ol>\n").source()});
  return folder.report();
}

}  // namespace hpctrain
