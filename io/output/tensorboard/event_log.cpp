#include "io/output/tensorboard/event_log.hpp"

#include <event.pb.h>
#include <fmt/core.h>

#include <cerrno>
#include <chrono>
#include <cmath>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>
#include <system_error>

#include "core/log.hpp"
#include "io/output/tensorboard/tf_record.hpp"

namespace hpctrain::output {
namespace {

namespace fs = std::filesystem;
using tensorboard::Event;

constexpr std::string_view event_file_prefix = "events.out.tfevents.", event_file_suffix = ".hpctrain";

/// By an event's step and its first tag.
using WallTimes = std::map<std::pair<int64_t, std::string>, double>;

WallTimes::key_type identity_of(const Event& event) { return {event.step(), event.summary().value(0).tag()}; }

double seconds_since_1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

/// Lists and objects give a tag for each of their members. JSON has null for NaN.
void add_scalars(const nlohmann::json& field, const std::string& tag, tensorboard::Summary& summary) {
  if (field.is_structured()) {
    for (const auto& member : field.items())
      add_scalars(member.value(), fmt::format("{}/{}", tag, member.key()), summary);
  } else if (field.is_number() || field.is_null()) {
    tensorboard::Summary::Value& value = *summary.add_value();
    value.set_tag(tag);
    value.set_simple_value(field.is_null() ? NAN : field.get<float>());
  }
}

/// Empties the event files of earlier attempts, and returns the one thing in them that metrics.jsonl lacks. They are
/// not removed, since a running TensorBoard never gets past a file that has gone.
WallTimes take_wall_times(const fs::path& folder) {
  WallTimes times;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const fs::path& path = entry.path();
    const std::string name = path.filename();
    if (!name.starts_with(event_file_prefix) || !name.ends_with(event_file_suffix)) continue;
    std::ifstream file(path, std::ios::binary);
    while (const std::optional<std::string> record = read_tf_record(file)) {
      Event event;
      if (event.ParseFromString(*record) && event.summary().value_size() > 0)
        times[identity_of(event)] = event.wall_time();
    }
    fs::resize_file(path, 0);
  }
  return times;
}

class EventLog {
 public:
  explicit EventLog(const OutputFolder& folder) : folder_(folder.tensorboard()) {
    write_or_give_up([&] { start(folder.metrics()); });
  }

  void append(const std::string& line) {
    if (file_.is_open()) write_or_give_up([&] { write_metrics(line, {}); });
  }

 private:
  // TensorBoard reads a folder's files in the order of their names. One that is running has seen steps that a resume
  // takes back, and forgets all steps when it meets a START at step 0.
  void start(const fs::path& metrics) {
    fs::create_directory(folder_);
    const WallTimes times = take_wall_times(folder_);
    const double now = seconds_since_1970();
    file_.open(folder_ / fmt::format("{}{:.6f}{}", event_file_prefix, now, event_file_suffix), std::ios::binary);
    if (!file_) throw std::system_error(errno, std::generic_category());
    Event version, restart;
    version.set_file_version("brain.Event:2");
    restart.mutable_session_log()->set_status(tensorboard::SessionLog::START);
    write(version, now);
    write(restart, now);
    std::ifstream lines(metrics);
    for (std::string line; std::getline(lines, line);) write_metrics(line, times);
  }

  void write_metrics(const std::string& line, const WallTimes& times) {
    nlohmann::json record = nlohmann::json::parse(line, nullptr, false);
    if (!record.is_object() || !record["event"].is_string() || !record["step"].is_number()) return;
    std::string group = record["event"] == "step" ? "train" : record["event"].get<std::string>();
    if (record.contains("rank")) group += "/" + record["rank"].dump();
    Event event;
    event.set_step(record["step"].get<int64_t>());
    for (const char* key : {"step", "rank"}) record.erase(key);
    add_scalars(record, group, *event.mutable_summary());
    // A GPU may be surveyed twice at one step.
    const auto [last, is_first] = last_steps_.try_emplace(group, event.step());
    if ((!is_first && last->second == event.step()) || event.summary().value_size() == 0) return;
    last->second = event.step();
    const auto earlier = times.find(identity_of(event));
    write(event, earlier == times.end() ? seconds_since_1970() : earlier->second);
  }

  void write(Event& event, double wall_time) {
    event.set_wall_time(wall_time);
    write_tf_record(file_, event.SerializeAsString());
  }

  template <typename Action>
  void write_or_give_up(const Action& action) {
    std::string reason;
    try {
      action();
      if (file_.flush()) return;
      reason = std::generic_category().message(errno);
    } catch (const std::system_error& fault) {
      reason = fault.code().message();
    } catch (const std::exception& fault) {
      reason = fault.what();
    }
    file_.close();
    log::warning(fmt::format("cannot write TensorBoard's events in {}: {}", folder_.string(), reason),
                 "Training goes on without them. A resume writes them all again from metrics.jsonl.");
  }

  fs::path folder_;
  std::ofstream file_;
  std::map<std::string, int64_t> last_steps_;  ///< by the start of the tags
};

}  // namespace

MetricsListener open_event_log(const OutputFolder& folder) {
  return [events = std::make_shared<EventLog>(folder)](const std::string& line) { events->append(line); };
}

}  // namespace hpctrain::output
