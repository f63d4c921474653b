#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// What people's names for files, datasets and dimensions suggest.

namespace hpctrain::tools {

enum class Role { training, validation, test, mixed };

struct NamedRole {
  std::optional<Role> role;  ///< nothing if the name does not tell
  std::string rest;          ///< the same for "x_train", "x_val" and "x"
};

/// What each name says where it differs from the others; a word that holds data out wins. A name for several roles at
/// once, such as "trainval", is Role::mixed if another is named for the part that is held out.
std::vector<NamedRole> roles_among(const std::vector<std::string>& names);
/// Likewise for files, of which the folders that hold them all say nothing.
std::vector<NamedRole> roles_of_paths(const std::vector<std::string>& files);

/// As "x-coordinate", "grid/t", "lat" and "time_bnds" do.
bool names_coordinate(const std::string& path);
/// People call both coordinates and data so.
bool names_grid(const std::string& path);
/// The name in lower case if it may be that of an axis or else of data, as "x" and "depth" may; otherwise empty.
std::string axis_name_of(const std::string& path);

/// Above 0 for a name such as "images", and below it for one such as "labels".
int input_likeness(const std::string& path);
/// Above 0 for a name such as "labels", and below it for one such as "index".
int target_likeness(const std::string& path);

/// As "labels" does, and "y" does not.
bool names_classes(const std::string& path);
bool names_channels(std::string_view dimension);

}  // namespace hpctrain::tools
