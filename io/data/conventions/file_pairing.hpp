#pragma once

#include <optional>
#include <string>
#include <vector>

namespace hpctrain::data {

/// The `targets` in the order of the `inputs`, which are as many, by what tells the files of each list apart: the 10 of
/// "x-10.npy" and of "labels/10.npy". Nothing if the names do not correspond.
std::optional<std::vector<std::string>> paired_by_name(const std::vector<std::string>& inputs,
                                                       const std::vector<std::string>& targets);

/// For such lists that `paired_by_name` cannot pair: whether their names speak against pairing them in order, since
/// only some correspond, or they are numbered alike but with other numbers.
bool names_contradict(const std::vector<std::string>& inputs, const std::vector<std::string>& targets);

/// The first place at which two such lists hold files that their names do not pair, if they do pair others: because one
/// list is in another order, or lacks a file.
std::optional<size_t> first_mispaired(const std::vector<std::string>& inputs, const std::vector<std::string>& targets);

/// The first file that comes before one with a lower number, as a shell puts "10" before "2"; or the end.
std::vector<std::string>::const_iterator first_in_shell_order(const std::vector<std::string>& files);

}  // namespace hpctrain::data
