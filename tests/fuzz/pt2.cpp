#include "models/frontends/pt2/pt2.hpp"

#include <zip.h>

#include <filesystem>
#include <vector>

#include "models/backends/fusions.hpp"
#include "models/passes/pipeline.hpp"
#include "tests/fuzz/fuzz.hpp"
#include "tests/models/graph_of.hpp"

// An input is a whole archive, or else three lines: the JSON of the graph, of the weights and of the constants. Those
// are zipped here, since a checksum would stop a mutation of them from reaching the parser.

namespace hpctrain::fuzz {
namespace {

void write_archive(const std::string& path, std::string_view lines) {
  static const std::string zeros(1024, '\0');
  std::vector<std::string> texts = split(lines, '\n');
  texts.resize(3);
  zip_t* archive = zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr);
  require(archive != nullptr, "an archive can be made");
  const auto add = [&](const std::string& name, std::string_view bytes) {
    const auto index =
        zip_file_add(archive, ("m/" + name).c_str(), zip_source_buffer(archive, bytes.data(), bytes.size(), 0), 0);
    require(index >= 0 && zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0, "an entry can be added");
  };
  add("archive_version", "0");
  add("models/model.json", texts[0]);
  add("data/weights/model_weights_config.json", texts[1]);
  add("data/constants/model_constants_config.json", texts[2]);
  add("data/weights/w", zeros);
  add("data/constants/w", zeros);
  require(zip_close(archive) == 0, "the archive can be written");
}

bool imports(const std::string& path) try {
  models::Task task = models::test::task_for(models::pt2::import_graph(path, {4, {1, 6, 8}, 2}));
  models::pt2::read_tensors(path);
  task.loss.kind = LossKind::mse;
  models::make_plan(task, models::cpu::fusions(), 2, 2);
  return true;
} catch (const Error& fault) {
  require(fault.code() == ExitCode::bad_data || fault.code() == ExitCode::bad_config,
          std::string("this has the right exit code: ") + fault.what());
  return false;
}

}  // namespace

bool accepts(std::string_view bytes) {
  if (bytes.starts_with("PK")) return imports(MemoryFile(bytes).path());
  const std::filesystem::path path =
      std::filesystem::temp_directory_path() / ("fuzz-" + std::to_string(getpid()) + ".pt2");
  write_archive(path, bytes);
  const bool is_accepted = imports(path);
  std::filesystem::remove(path);
  return is_accepted;
}

}  // namespace hpctrain::fuzz
