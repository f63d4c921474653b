#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/config/settings.hpp"
#include "io/config/syntax/ini.hpp"

namespace hpctrain::config {

/// A configuration whose names are known to be right, and whose values are still text. Throws ExitCode::bad_config.
class RawConfig {
 public:
  /// A key that [sweep] varies.
  struct Swept {
    Entry line;
    std::optional<Entry> pin;  ///< the one value that an override gave it instead
  };

  /// `text` is that of `file`, and its relative paths start at `folder`.
  /// A `correction` takes the place of the line that has its origin.
  RawConfig(std::string_view text, const std::filesystem::path& file, const std::filesystem::path& folder,
            const Entry* correction = nullptr);

  /// Works like `set`, for any entry of --set. A key that is swept is pinned to that value.
  void override_with(Entry entry);
  /// Checks the names in [sweep] against the rest, once all overrides are in.
  void settle_sweep();
  /// The swept keys are in the order written. There are none for a single run.
  const std::vector<Swept>& swept() const { return swept_; }

  /// Replaces a key's value or a layer, appends a new layer, or takes either out if the value is empty.
  void set(Entry entry);

  /// Each value is checked on its own, but not against the others.
  Settings settings() const;

  /// Where the key with that full name got its value.
  const Entry& entry(const std::string& name) const;

  /// Where a key of [data.NAME] was given.
  std::string origin_of_section(const std::string& name) const;

  /// Who chose the value of a key or of a layer.
  enum class Source { nobody, file, sweep, override };
  Source source_of(const std::string& name) const;

 private:
  void add_from_file(Entry entry);
  void note_section(const Entry& entry);
  void override_line(Entry line);
  const Entry& default_of(const std::string& name) const;
  std::vector<Swept>::iterator find_swept(const std::string& name);
  void stop_sweeping(std::vector<Swept>::iterator swept);

  std::map<std::string, Entry> defaults_;
  std::map<std::string, Entry> given_;
  std::map<std::string, std::string> sections_;  ///< the NAMEs of [data.NAME], with an origin each
  std::map<size_t, Entry> layers_;               ///< by place, which gives their order
  std::map<std::string, size_t> layer_places_;
  std::vector<Swept> swept_;
  std::map<std::string, Source> sources_;
  bool swept_key_removed_ = false;  ///< an override removed a swept key
};

}  // namespace hpctrain::config
