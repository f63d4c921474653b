#pragma once

#include <optional>
#include <string>
#include <vector>

namespace hpctrain::data {

/// Reorders `targets` to match `inputs`, which are as many, by the part in which each list's names differ: the 10 of
/// "x-10.npy" and of "labels/10.npy". Returns nothing if the names do not correspond.
std::optional<std::vector<std::string>> paired_by_name(const std::vector<std::string>& inputs,
                                                       const std::vector<std::string>& targets);

/// Whether it looks wrong to pair in order two lists that `paired_by_name` cannot pair: only some names correspond, or
/// both lists are numbered but with different numbers.
bool names_contradict(const std::vector<std::string>& inputs, const std::vector<std::string>& targets);

/// Returns the first index at which the two lists' names do not correspond, if others do. Then one list is in another
/// order, or lacks a file.
std::optional<size_t> first_mispaired(const std::vector<std::string>& inputs, const std::vector<std::string>& targets);

/// The first file that comes before one with a lower number, as a shell puts "10" before "2"; or the end.
std::vector<std::string>::const_iterator first_in_shell_order(const std::vector<std::string>& files);

}  // namespace hpctrain::data
