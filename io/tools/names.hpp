#pragma once

#include <string>
#include <string_view>

// What people's names for files, datasets and dimensions suggest.

namespace hpctrain {

enum class Role { training, validation, test, mixed };

/// By the last part of the path that tells; training if none does.
Role role_of(const std::string& path);
/// The same for "x_train", "x_val" and "x".
std::string without_role(const std::string& path);

/// As "x-coordinate", "grid/t", "lat" and "time_bnds" do.
bool names_coordinate(const std::string& path);
/// The name in lower case if it may be that of an axis or else of data, as "x" and "depth" may; otherwise empty.
std::string axis_name_of(const std::string& path);

/// Above 0 for a name such as "images", and below it for one such as "labels".
int input_likeness(const std::string& path);
/// Above 0 for a name such as "labels", and below it for one such as "index".
int target_likeness(const std::string& path);

/// As "labels" does, and "y" does not.
bool names_classes(const std::string& path);
bool names_channels(std::string_view dimension);

}  // namespace hpctrain
