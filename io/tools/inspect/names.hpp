#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// These guess what files, datasets and dimensions hold from their names.

namespace hpctrain::tools {

enum class Role { training, validation, test, mixed };

struct NamedRole {
  std::optional<Role> role;  ///< nothing if the name does not tell
  std::string rest;          ///< the same for "x_train", "x_val" and "x"
};

/// Finds each name's role from the words in which it differs from the others. Validation and test win over training. A
/// name for several roles at once, such as "trainval", is Role::mixed if another is named for the held-out part.
std::vector<NamedRole> roles_among(const std::vector<std::string>& names);
/// Does the same for files, ignoring the folders that they all share.
std::vector<NamedRole> roles_of_paths(const std::vector<std::string>& files);

/// Examples are "x-coordinate", "grid/t", "lat" and "time_bnds".
bool names_coordinate(const std::string& path);
/// Users call both coordinates and data "grid".
bool names_grid(const std::string& path);
/// The name in lower case if it may be that of an axis or else of data, as "x" and "depth" may; otherwise empty.
std::string axis_name_of(const std::string& path);

/// The score is above 0 for a name such as "images", and below it for one such as "labels".
int input_likeness(const std::string& path);
/// The score is above 0 for a name such as "labels", and below it for one such as "index".
int target_likeness(const std::string& path);

/// It is true for "labels", and false for "y".
bool names_classes(const std::string& path);
/// As pytorch-3dunet, CREMI and ilastik name their scans.
bool names_volume(const std::string& path);
bool names_channels(std::string_view dimension);

}  // namespace hpctrain::tools
