#include "runtime/cli/arguments.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <limits>

#include "core/text.hpp"
#include "io/config/config.hpp"

namespace hpctrain::cli {
namespace {

constexpr auto exit_codes = R"(Exit codes:
  0   finished                          70  diverged, a rank lost or stuck, or an internal fault
  64  wrong command line                74  cannot write output, or another job holds the folder
  65  bad data, weights or checkpoint   75  stopped early with a checkpoint: run it again
  69  the cluster cannot run this job   78  bad configuration)";

std::string version() {
  return std::string("hpctrain " HPCTRAIN_VERSION "\nback ends:") + (HPCTRAIN_HAS_CUDA ? " cuda" : "") +
         (HPCTRAIN_HAS_CPU ? " cpu" : "");
}

/// Returns the option that names the configuration file.
CLI::Option* add_config(CLI::App& command, startup::ConfigSource& config) {
  command.add_option("--set", config.overrides, "Override a key; an empty value restores its default. Repeatable")
      ->type_name("SECTION.KEY=VALUE")
      ->allow_extra_args(false);
  return command.add_option("CONFIG", config.file, "The INI file that describes the run")->type_name("");
}

void add_job_options(CLI::App& command, JobOptions& options) {
  add_config(command, options.config);
  command.add_flag("--fresh", options.fresh, "Move an earlier run's files aside and start again");
}

/// An unset variable in a script must not select the default.
std::string check_not_empty(const std::string& given) { return given.empty() ? "the name is empty" : ""; }

template <typename Options>
CLI::App* add_inference(CLI::App& app, const char* name, const char* description, Options& options) {
  CLI::App* command = app.add_subcommand(name, description);
  add_config(*command, options.config)->required();
  command
      ->add_option("--weights", options.weights,
                   "The run's `best` or `last` weights, or a safetensors file; by default `best` under train.patience, "
                   "else `last`")
      ->type_name("WHICH")
      ->check(check_not_empty);
  return command;
}

CLI::App* add_predict(CLI::App& app, infer::PredictOptions& options) {
  CLI::App* command = add_inference(app, "predict", "Write a trained model's output for each sample", options);
  command->add_option("--input", options.inputs, "HDF5 files or globs, taken in the order given. Repeatable")
      ->type_name("GLOB")
      ->check(check_not_empty)
      ->required();
  command->add_option("--output", options.output, "The HDF5 file to write, with the dataset `predictions`")
      ->type_name("FILE")
      ->check(check_not_empty)
      ->required();
  const auto set_form = [&options](const std::string& name) {
    options.form = name == "labels" ? predictions::Form::labels : predictions::Form::probabilities;
  };
  command->add_option_function<std::string>("--as", set_form, "Write this in place of the logits of classes")
      ->check(CLI::IsMember({"probabilities", "labels"}));
  command->add_option("--rollout", options.rollout, "Forecast this many steps, each from the last, along an axis T")
      ->type_name("STEPS")
      ->check(CLI::Range(int64_t{1}, config::most_rollout));
  return command;
}

CLI::App* add_export(CLI::App& app, infer::ExportOptions& options) {
  CLI::App* command = add_inference(app, "export", "Write a trained model, with its scaling, as an ONNX file", options);
  command->add_option("--output", options.output, "The ONNX file to write")
      ->type_name("FILE")
      ->check(check_not_empty)
      ->required();
  return command;
}

/// Returns the error text, or an empty string, as CLI11's validators do.
std::string check_axis_letters(const std::string& given) {
  const std::string axes = lower_case(given);
  const auto is_wrong = [&](char letter) {
    return std::string_view("ncdhw").find(letter) == std::string_view::npos || axes.find(letter) != axes.rfind(letter);
  };
  const bool valid = !axes.empty() && std::none_of(axes.begin(), axes.end(), is_wrong);
  return valid ? "" : given + " is not made of the letters NCDHW, each at most once";
}

void add_pack_sources(CLI::App& command, tools::PackOptions& options) {
  command.add_option("--inputs", options.inputs, "Files or globs of samples: IDX or .npy, gzipped or not, or HDF5")
      ->type_name("FILE")
      ->required();
  command.add_option("--targets", options.targets, "Their labels or values; by default those in HDF5 inputs, or none")
      ->type_name("FILE");
  command.add_option("--input-dataset", options.input_dataset, "In HDF5 files; x by default")->type_name("PATH");
  command.add_option("--target-dataset", options.target_dataset, "In HDF5 files; y by default")->type_name("PATH");
  command.add_option("--input-axes", options.input_axes, "Letters from NCDHW; without N, a file is one sample")
      ->type_name("AXES")
      ->check(check_axis_letters);
  command.add_option("--target-axes", options.target_axes, "Likewise")->type_name("AXES")->check(check_axis_letters);
}

CLI::App* add_pack(CLI::App& app, tools::PackOptions& options) {
  CLI::App* command = app.add_subcommand("pack", "Turn IDX, .npy or other HDF5 files into shards");
  add_pack_sources(*command, options);
  command->add_option("--output", options.prefix, "Writes PREFIX-000.h5 and so on")->type_name("PREFIX")->required();
  command->add_option("--shards", options.shards, "How many files to write")
      ->check(CLI::Range(1, 1000000))
      ->capture_default_str();
  command->add_option("--chunk", options.chunk, "Store chunks of this many samples, rather than contiguously")
      ->check(CLI::Range(1, 1 << 30));
  command->add_flag("--gzip{4}", options.gzip, "Compress the chunks; --gzip=LEVEL sets a level from 1 to 9")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast)
      ->force_callback(false)  // Newer CLI11s would otherwise check the 0 of an absent flag against the range.
      ->check(CLI::Range(1, 9));
  command->add_option("--shuffle", options.shuffle_seed, "Shuffle the samples across all shards, with this seed")
      ->check(CLI::Range(int64_t{0}, std::numeric_limits<int64_t>::max()).description(""))
      ->type_name("SEED");
  command->add_option("--memory", options.memory, "For the samples in hand; 256M by default")
      ->transform(CLI::AsSizeValue(false).description(""))
      ->check(CLI::Range(size_t{1} << 10, size_t{1} << 40).description(""))
      ->type_name("SIZE");
  command->add_flag("--overwrite", options.overwrite, "Replace earlier shards of that prefix");
  return command;
}

CLI::App* add_inspect(CLI::App& app, tools::InspectOptions& options) {
  CLI::App* command = app.add_subcommand("inspect", "Show what HDF5 files hold, and a [data] section that reads them");
  command->add_option("FILE", options.files, "Files or globs")->type_name("")->required();
  return command;
}

CLI::App* add_report(CLI::App& app, ReportOptions& options) {
  CLI::App* command = app.add_subcommand("report", "Draw a run or a sweep as DIR/report.html, even while it trains");
  command->add_option("DIR", options.dir, "Its output folder")->type_name("")->check(check_not_empty)->required();
  return command;
}

Error usage_error(const std::string& problem) {
  return {ExitCode::usage, problem, "Run `hpctrain CONFIG` to train, or `hpctrain --help` for the rest."};
}

}  // namespace

Command parse_arguments(int argc, const char* const* argv) {
  CLI::App app(
      "Trains neural networks from HDF5 and netCDF files, one MPI rank to a GPU:\n  mpirun -np 8 hpctrain config.ini\n",
      "hpctrain");
  JobOptions job;
  tools::PackOptions pack;
  const CLI::App* pack_command = add_pack(app, pack);
  tools::InspectOptions inspection;
  const CLI::App* inspect_command = add_inspect(app, inspection);
  CLI::App* check = app.add_subcommand(
      "check", "Go through the whole start-up and compare each GPU with the CPU, without training or writing");
  add_job_options(*check, job);
  infer::EvaluateOptions evaluation;
  const CLI::App* evaluate_command =
      add_inference(app, "evaluate", "Print a trained model's validation metrics, as one line of JSON", evaluation);
  infer::PredictOptions prediction;
  const CLI::App* predict_command = add_predict(app, prediction);
  infer::ExportOptions exporting;
  const CLI::App* export_command = add_export(app, exporting);
  ModelOptions listing;
  CLI::App* model_command = app.add_subcommand("model", "Print the model as a [layers] section, with shapes and sizes");
  add_config(*model_command, listing.config)->required();
  model_command->add_flag("--plan", listing.plan,
                          "Print the compiled steps instead, with their operands and where those lie");
  ReportOptions drawing;
  const CLI::App* report_command = add_report(app, drawing);
  app.require_subcommand(0, 1);
  add_job_options(app, job);
  const CLI::Option* profiling =
      app.add_flag("--profile")
          ->description("Train for a few steps, writing nothing, and print the time, FLOP/s and bytes/s of each layer");
  const CLI::Option* markdown =
      app.add_flag("--help-markdown")->description("Print the configuration's keys as Markdown");
  app.set_version_flag("--version", version());
  app.footer(config::describe_keys() + "\n" + exit_codes);

  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    return TextToPrint{app.help()};
  } catch (const CLI::CallForVersion&) {
    return TextToPrint{version() + "\n"};
  } catch (const CLI::ParseError& fault) {
    const bool swallowed = predict_command->count("CONFIG") == 0 && predict_command->count("--input") > 1;
    return usage_error(swallowed ? "no configuration file was given before --input, which takes all the names after it"
                                 : fault.what());
  }
  if (*markdown) return TextToPrint{config::describe_keys_in_markdown()};
  if (*profiling && !app.get_subcommands().empty()) return usage_error("--profile takes CONFIG, and no command");
  if (*profiling && job.fresh) return usage_error("--profile leaves the output folder alone, so it takes no --fresh");
  if (*pack_command) return pack;
  if (*inspect_command) return inspection;
  if (*evaluate_command || *predict_command || *export_command || *model_command || *report_command) {
    if (job.fresh || !job.config.file.empty() || !job.config.overrides.empty())
      return usage_error("the command must come first, before CONFIG and all options");
    if (*evaluate_command) return evaluation;
    if (*export_command && HPCTRAIN_HAS_ONNX) return exporting;
    if (*export_command) {
      return Error(ExitCode::unavailable, "this hpctrain was built without ONNX export",
                   "Install libonnx and protobuf as docs/installing.md says, and build it again.");
    }
    if (*model_command) return listing;
    if (*report_command) return drawing;
    prediction.config = infer::without_data_files(prediction.config);
    return prediction;
  }
  if (job.config.file.empty()) return usage_error("no configuration file was given");
  if (*profiling) return telemetry::ProfileOptions{job.config};
  job.only_check = check->parsed();
  return job;
}

}  // namespace hpctrain::cli
