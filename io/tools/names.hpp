#pragma once

#include <string>
#include <string_view>

// What people's names for files, datasets and dimensions suggest.

namespace hpctrain {

enum class Role { training, validation, test };

/// By the last part of the path that tells, among its last two; training if neither does.
Role role_of(const std::string& path);

/// Above 0 for a name such as "images", and below it for one such as "labels".
int input_likeness(const std::string& path);
/// Above 0 for a name such as "labels", and below it for one such as "index".
int target_likeness(const std::string& path);

bool names_channels(std::string_view dimension);

}  // namespace hpctrain
