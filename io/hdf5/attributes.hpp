#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/hdf5/library.hpp"

// Each of these takes the Lock itself, and throws Failure.

namespace hpctrain::hdf5 {

bool has_attribute(hid_t object, const char* name);
/// Whether the group that holds `object` has the attribute. One whose attributes cannot be read has not.
bool parent_has_attribute(hid_t object, const char* name);

/// The trimmed pieces of an attribute of any string type; none if there is no such attribute, or it is not text.
std::vector<std::string> read_texts(hid_t object, const char* name);
/// Likewise of the group that holds `object`.
std::vector<std::string> read_parent_texts(hid_t object, const char* name);
/// Likewise the values of a dataset.
std::vector<std::string> read_text_dataset(hid_t dataset);
/// An attribute's pieces joined, if there are any.
std::optional<std::string> read_text_attribute(hid_t object, const char* name);
/// The values of an attribute of any type of number; none if there is no such attribute, or it holds no numbers.
std::vector<double> read_numbers(hid_t object, const char* name);

void write_text_attribute(hid_t object, const char* name, const std::string& text);
/// As an array of strings.
void write_texts(hid_t object, const char* name, const std::vector<std::string>& texts);

}  // namespace hpctrain::hdf5
