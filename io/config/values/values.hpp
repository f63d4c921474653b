#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "core/options.hpp"
#include "io/config/syntax/ini.hpp"

// These return an entry's value without its quotes and with `${NAME}` expanded. All throw ExitCode::bad_config.

namespace hpctrain::config {

/// Whether the value is empty, and so asks for the default.
bool is_unset(const Entry& entry);
/// Whether the value is `word`, in any letter case.
bool is_word(const Entry& entry, const std::string& word);

/// The result is never empty.
std::string text_of(const Entry& entry);
/// The result is trimmed and in lower case.
std::string word_of(const Entry& entry);
/// Splits a list whose items hold no commas, so that quotes or brackets may also go round the whole of it.
std::vector<std::string> words_of(const Entry& entry);
/// Works like `words_of`, but blanks separate the items too.
std::vector<std::string> blank_separated_words_of(const Entry& entry);

/// Parses an entry of [layers].
LayerLine layer_of(const Entry& entry);

/// The path is absolute, with `~` expanded.
std::filesystem::path path_of(const Entry& entry);
/// Returns absolute patterns for glob(3), in which only the wildcards that the user wrote are left unescaped.
std::vector<std::string> patterns_of(const Entry& entry);

/// A pattern for glob(3) that matches only `name`.
std::string as_pattern(std::string_view name);

}  // namespace hpctrain::config
