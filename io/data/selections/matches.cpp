#include "io/data/selections/matches.hpp"

#include <algorithm>

#include "io/data/index/file_patterns.hpp"

namespace hpctrain::data {
namespace {

/// Appends what each wildcard stands for, and a slash. Each but the last takes as little as it can.
bool capture(std::string_view pattern, std::string_view name, std::string& captures) {
  size_t star = pattern.find('*');
  if (!name.starts_with(pattern.substr(0, star))) return false;
  for (name.remove_prefix(star); star != std::string_view::npos;) {
    pattern.remove_prefix(star + 1);
    star = pattern.find('*');
    const std::string_view fixed = pattern.substr(0, star);
    const bool is_last = star == std::string_view::npos;
    if (is_last && !name.ends_with(fixed)) return false;
    const size_t end = is_last ? name.size() - fixed.size() : name.find(fixed);
    if (end == std::string_view::npos) return false;
    captures.append(name.substr(0, end)) += '/';
    name.remove_prefix(end + fixed.size());
  }
  return true;
}

class MatchFinder {
 public:
  MatchFinder(hid_t file, const std::function<void()>& heartbeat) : file_(file), heartbeat_(heartbeat) {}

  void walk(const std::string& start, std::string_view pattern, const std::string& captures) {
    const size_t star = pattern.find('*');
    if (star == std::string_view::npos) {
      const std::string path = start + std::string(pattern);
      if (pattern.empty() || H5Lexists(file_, path.c_str(), H5P_DEFAULT) > 0)
        found.push_back(captures.substr(0, captures.size() - 1));
      return;
    }
    const size_t begin = pattern.rfind('/', star) + 1, end = std::min(pattern.find('/', star), pattern.size());
    const std::string group = start + std::string(pattern.substr(0, begin));
    for (const std::string& name : names_in(group)) {
      std::string more = captures;
      if (capture(pattern.substr(begin, end - begin), name, more)) walk(group + name, pattern.substr(end), more);
    }
  }

  std::vector<std::string> found;

 private:
  std::vector<std::string> names_in(const std::string& path) {
    const hid_t id = H5Gopen2(file_, path.empty() ? "/" : path.c_str(), H5P_DEFAULT);
    if (id < 0) return {};
    const hdf5::Object group(id);
    struct Listing {
      std::vector<std::string> names;
      const std::function<void()>& heartbeat;
    } listing{{}, heartbeat_};
    const auto add = [](hid_t /*group*/, const char* name, const H5L_info_t* /*link*/, void* data) -> herr_t {
      static_cast<Listing*>(data)->names.emplace_back(name);
      static_cast<Listing*>(data)->heartbeat();
      return 0;
    };
    hdf5::check(H5Literate(id, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, add, &listing));
    std::ranges::sort(listing.names, naturally_before);
    return std::move(listing.names);
  }

  hid_t file_;
  const std::function<void()>& heartbeat_;
};

}  // namespace

std::vector<std::string> find_matches(hid_t file, const Selection& selection, const std::function<void()>& heartbeat) {
  const hdf5::Lock lock;
  MatchFinder finder(file, heartbeat);
  finder.walk("", selection.dataset, "");
  return std::move(finder.found);
}

std::string matched_path(const Selection& selection, std::string_view captures) {
  if (selection.wildcards == 0) return selection.dataset;
  std::string path;
  for (const char letter : selection.dataset) {
    if (letter != '*') {
      path += letter;
      continue;
    }
    const size_t end = std::min(captures.find('/'), captures.size());
    path += captures.substr(0, end);
    captures.remove_prefix(std::min(end + 1, captures.size()));
  }
  return path;
}

}  // namespace hpctrain::data
