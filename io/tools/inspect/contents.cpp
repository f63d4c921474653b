#include "io/tools/inspect/contents.hpp"

#include <fmt/core.h>

#include <limits>
#include <utility>

#include "io/data/conventions/dimensions.hpp"
#include "io/data/conventions/newer_format.hpp"
#include "io/data/index/survey.hpp"
#include "io/hdf5/objects.hpp"
#include "io/tools/inspect/dataset_facts.hpp"
#include "io/tools/inspect/families.hpp"
#include "io/tools/named_files.hpp"

namespace hpctrain::tools {
namespace {

constexpr size_t most_members = 500;

struct Link {
  std::string path;
  H5L_type_t type;
  size_t value_bytes;
};

struct LinkListing {
  size_t limit;
  std::vector<Link> links;
};

herr_t add_link(hid_t /*group*/, const char* name, const H5L_info_t* link, void* data) {
  LinkListing& listing = *static_cast<LinkListing*>(data);
  // MATLAB keeps the contents of its cells and objects in these groups.
  const std::string_view path = name;
  if (path.starts_with("#refs#/") || path.starts_with("#subsystem#/")) return 0;
  listing.links.push_back({name, link->type, link->type == H5L_TYPE_HARD ? 0 : link->u.val_size});
  return listing.links.size() < listing.limit ? 0 : 1;
}

std::vector<Link> links_under(hid_t group, size_t limit) {
  LinkListing listing{limit, {}};
  hdf5::check(H5Lvisit(group, H5_INDEX_NAME, H5_ITER_INC, add_link, &listing));
  return listing.links;
}

/// The file, if it is another, and the path that a soft or external link names.
std::pair<std::string, std::string> destination_of(hid_t group, const Link& link) {
  std::string value(link.value_bytes, '\0');
  hdf5::check(H5Lget_val(group, link.path.c_str(), value.data(), value.size(), H5P_DEFAULT));
  const char* file = "";
  const char* path = value.c_str();
  if (link.type == H5L_TYPE_EXTERNAL)
    hdf5::check(H5Lunpack_elink_val(value.data(), value.size(), nullptr, &file, &path));
  return {file, path};
}

/// Opens the link's object. It returns nothing for a broken link, or for a soft one, whose target is listed anyway.
hdf5::Object open_member(hid_t group, const Link& link, Member& member) {
  if (link.type == H5L_TYPE_HARD) return hdf5::own(H5Oopen(group, link.path.c_str(), H5P_DEFAULT));
  const auto [file, path] = destination_of(group, link);
  const hid_t id = H5Oopen(group, link.path.c_str(), H5P_DEFAULT);
  try {
    hdf5::check(id);
  } catch (const hdf5::Failure& failure) {
    if (data::newer_format_fault(path, failure)) throw;
  }
  member.note = fmt::format("{}link to {}{}{}", id < 0 ? "broken " : "", file, file.empty() ? "" : ":", path);
  hdf5::Object object = id < 0 ? hdf5::Object() : hdf5::Object(id);
  return link.type == H5L_TYPE_EXTERNAL ? std::move(object) : hdf5::Object();
}

/// Returns the group that an external link leads to, if it does.
hdf5::Object describe_member(hid_t group, const Link& link, Member& member) try {
  hdf5::Object object = open_member(group, link, member);
  if (!object) return {};
  const H5I_type_t kind = H5Iget_type(object.get());
  member.numbers = read_single_numbers(object.get());
  if (kind == H5I_DATASET) {
    member.dataset = read_dataset_facts(object.get());
  } else if (link.type == H5L_TYPE_HARD) {
    member.note = kind == H5I_GROUP ? "group" : "named type";
  } else if (kind == H5I_GROUP) {
    return object;
  }
  return {};
} catch (const hdf5::Failure& failure) {
  member.fault = data::newer_format_fault(hdf5::file_name(group) + ", dataset " + member.path, failure);
  if (!member.fault) throw;
  member.note = "in a newer format than this HDF5 can read";
  return {};
}

void add_members(hid_t group, const std::string& prefix, int links_to_follow, Contents& contents) {
  for (const Link& link : links_under(group, most_members + 1)) {
    if (contents.members.size() == most_members) {
      contents.complete = false;
      return;
    }
    Member& member = contents.members.emplace_back(Member{data::variable_path(prefix + link.path)});
    const hdf5::Object linked_group = describe_member(group, link, member);
    if (member.dataset && member.dataset->from_matlab) contents.writer = "MATLAB";
    if (linked_group && links_to_follow > 0)
      add_members(linked_group.get(), member.path + "/", links_to_follow - 1, contents);
  }
}

template <typename Read>
auto read_structure(const std::string& path, Read read) {
  // SurveyedFile gives the right error for a file that cannot be opened.
  const data::SurveyedFile opens(path);
  const hdf5::Lock lock;
  try {
    return read(hdf5::open_read_only(path).get());
  } catch (const hdf5::Failure& failure) {
    throw data::newer_format_fault(path, failure)
        .value_or(Error(ExitCode::bad_data, fmt::format("{} is damaged: {}", path, failure.what()),
                        "Copy or write the file again."));
  }
}

/// The files that its external links, virtual datasets and external storage name.
std::vector<std::string> linked_files(const std::string& path) {
  return read_structure(path, [](hid_t file) {
    std::vector<std::string> files;
    for (const Link& link : links_under(file, std::numeric_limits<size_t>::max())) {
      if (link.type == H5L_TYPE_EXTERNAL) files.push_back(destination_of(file, link).first);
      if (link.type != H5L_TYPE_HARD) continue;
      // What cannot be opened is not read either.
      const hid_t id = H5Oopen(file, link.path.c_str(), H5P_DEFAULT);
      if (id < 0) continue;
      const hdf5::Object object(id);
      if (H5Iget_type(object.get()) != H5I_DATASET) continue;
      for (std::string& name : value_files(object.get())) files.push_back(std::move(name));
    }
    return files;
  });
}

/// Adds the file, and all that its links and virtual datasets may lead to, by their canonical paths.
void add_with_linked(const std::filesystem::path& file, std::set<std::filesystem::path>& found) {
  std::error_code missing;
  const std::filesystem::path real = std::filesystem::canonical(file, missing);
  if (missing || !found.insert(real).second || !is_hdf5_file(file)) return;
  for (const std::filesystem::path name : linked_files(file)) {
    add_with_linked(name, found);
    for (const std::filesystem::path& folder : {file.parent_path(), real.parent_path()}) {
      add_with_linked(folder / (name.is_absolute() ? name.filename() : name), found);
    }
  }
}

}  // namespace

Contents read_contents(const std::string& path) {
  return read_structure(path, [](hid_t file) {
    constexpr int links_to_follow = 2;
    Contents contents{.writer = data::has_netcdf_properties(file) ? "netCDF" : ""};
    add_members(file, "", links_to_follow, contents);
    find_families(contents);
    return contents;
  });
}

std::set<std::filesystem::path> files_behind(const std::string& path) {
  std::set<std::filesystem::path> found;
  add_with_linked(path, found);
  return found;
}

}  // namespace hpctrain::tools
