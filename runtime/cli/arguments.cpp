#include "runtime/cli/arguments.hpp"

#include <CLI/CLI.hpp>

#include "io/config/config.hpp"

namespace hpctrain {
namespace {

constexpr auto exit_codes = R"(Exit codes:
  0   finished                  70  diverged, a rank lost or stuck, or an internal fault
  64  wrong command line        74  cannot write output
  65  bad data or weights       78  bad configuration
  69  the cluster cannot run this job)";

std::string version() {
  return std::string("hpctrain " HPCTRAIN_VERSION "\nback ends:") + (HPCTRAIN_HAS_CUDA ? " cuda" : "") +
         (HPCTRAIN_HAS_CPU ? " cpu" : "");
}

void add_job_options(CLI::App& command, JobOptions& options) {
  command.add_option("CONFIG", options.config, "The INI file that describes the run")->type_name("");
  command.add_flag("--fresh", options.fresh, "Move an earlier run's files aside and start again");
  command.add_option("--set", options.overrides, "Override a key; an empty value restores its default. Repeatable")
      ->type_name("SECTION.KEY=VALUE")
      ->allow_extra_args(false);
}

CLI::App* add_pack(CLI::App& app, PackOptions& options) {
  CLI::App* command = app.add_subcommand("pack", "Turn IDX files, gzipped or not, into HDF5 shards");
  command->add_option("--inputs", options.inputs, "The samples")->type_name("FILE")->required();
  command->add_option("--targets", options.targets, "Their labels or values")->type_name("FILE")->required();
  command->add_option("--output", options.prefix, "Writes PREFIX-000.h5 and so on")->type_name("PREFIX")->required();
  command->add_option("--shards", options.shards, "How many files to write")
      ->check(CLI::Range(1, 1000000))
      ->capture_default_str();
  command->add_flag("--overwrite", options.overwrite, "Replace earlier shards of that prefix");
  return command;
}

Error usage_error(const std::string& problem) {
  return {ExitCode::usage, problem, "Run `hpctrain CONFIG` to train, or `hpctrain --help` for the rest."};
}

}  // namespace

Command parse_arguments(int argc, const char* const* argv) {
  CLI::App app(
      "Trains convolutional models from HDF5 files, one MPI rank to a GPU:\n  mpirun -np 8 hpctrain config.ini\n",
      "hpctrain");
  JobOptions job;
  PackOptions pack;
  const CLI::App* pack_command = add_pack(app, pack);
  CLI::App* check =
      app.add_subcommand("check", "Go through the whole start-up and report on it, without training or writing");
  add_job_options(*check, job);
  add_job_options(app, job);
  const CLI::Option* markdown =
      app.add_flag("--help-markdown")->description("Print the configuration's keys as Markdown");
  app.set_version_flag("--version", version());
  app.footer(describe_keys() + "\n" + exit_codes);

  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    return TextToPrint{app.help()};
  } catch (const CLI::CallForVersion&) {
    return TextToPrint{version() + "\n"};
  } catch (const CLI::ParseError& fault) {
    return usage_error(fault.what());
  }
  if (*markdown) return TextToPrint{describe_keys_in_markdown()};
  if (*pack_command) return pack;
  if (job.config.empty()) return usage_error("no configuration file was given");
  job.only_check = check->parsed();
  return job;
}

}  // namespace hpctrain
