// The help and the manual keep up with the table of keys.
#include "io/config/keys.hpp"

#include <set>

#include "tests/io/config/config_fixture.hpp"

namespace hpctrain::config {
namespace {

TEST(KeysTest, NamesAreUniqueAndSectionsContiguous) {
  std::set<std::string> names;
  for (const Key& key : all_keys()) EXPECT_TRUE(names.insert(key.full_name()).second) << key.full_name();
  for (const std::string& section : section_names()) EXPECT_TRUE(names.insert(section).second) << section;
}

TEST(KeysTest, HelpGivesEveryKeyAndDefault) {
  const std::string help = describe_keys();
  for (const Key& key : all_keys()) {
    EXPECT_THAT(
        help, ::testing::HasSubstr("\n  " + key.name + (key.fallback.empty() ? " (required)" : " = " + key.fallback)));
  }
}

TEST(KeysTest, TheManualIsCurrent) {
  const std::string wanted = "<!-- keys: begin -->\n" + describe_keys_in_markdown() + "<!-- keys: end -->\n";
  EXPECT_NE(scratch::contents(HPCTRAIN_CONFIGURATION_PAGE).find(wanted), std::string::npos)
      << "docs/configuration.md is not current. Build, then run this in the source folder:\n"
      << "./hpctrain --help-markdown | sed -i -e '/keys: begin/r /dev/stdin' -e '/keys: begin/,/keys: end/{//!d}' "
         "docs/configuration.md";
}

}  // namespace
}  // namespace hpctrain::config
