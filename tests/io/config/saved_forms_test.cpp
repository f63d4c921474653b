// Files as people save them read like the clean one.
#include "io/config/syntax/text_file.hpp"
#include "tests/io/config/config_fixture.hpp"

namespace hpctrain::config {
namespace {

const std::string clean_form =
    "[data]\ntrain = Shards/a-*.h5, b.h5\ninput = Images\nmean = -0.5, 2\n"
    "[optimizer]\nname = adam\nlr = 0.25\nbetas = 0.8, 0.9\n"
    "[layers]\nFc = linear 10\n[train]\ndrop_last = true\n[runtime]\ntimeout = 2m\n";

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  EXPECT_NE(text.find(from), std::string::npos) << from;
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

std::string as_utf16(const std::u16string& text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

TEST_F(ConfigTest, OtherSpellingsReadLikeTheCleanFile) {
  const std::string wanted = to_ini(read(clean_form));
  const std::vector<std::pair<std::string, std::string>> changes{
      {"[data]", "\xef\xbb\xbf[data]"},
      {"\n", "\r\n"},
      {"\n", "\r"},
      {"\n", "\r\r\n"},
      {"\n", " \t\n\n  "},
      {"\n", " # caf\xe9, \"x\" = y\n; z: 1\n"},
      {"\n", "\u00a0; note\n"},
      {"2m\n", "2m"},
      {"2m\n", "2 M\n\x1a"},
      {"2m", "120"},
      {" ", "\t"},
      {" ", "\u00a0"},
      {" ", "\xa0"},
      {" = ", "="},
      {", ", " ,"},
      {"[optimizer]\nname = adam\nlr", "[ OPTIMIZER ]\nName = Adam\nLR"},
      {"true", "TRUE"},
      {"lr = ", "[data]\n[optimizer]\nlr = "},
      {"0.25", "\"0.25\""},
      {"0.25", "' 0.25 '# quoted"},
      {"0.25", "2.5E-1,"},
      {"-0.5", "\u22120.5"},
      {"Images", "\u201cImages\u201d"},
      {"Images", "\u201eImages\u201c,"},
      {"Images", "\x91Images\x92"},
      {"linear 10", "\"linear 10\""},
      {"Shards/a-*.h5, b.h5", "\u2018Shards/a-*.h5\u2019, \"b.h5\", "},
      {"0.8, 0.9", "\"0.8, 0.9\""},
      {"0.8, 0.9", "'0.8','0.9',"},
      {"0.8, 0.9", "(0.8, 0.9)"},
      {"0.8, 0.9", "[.8, .9],"},
      {"[train]", "[train]\nprecision = Auto\nmax_steps = 'None'\nbatch = 128.0"},
  };
  for (const auto& [from, to] : changes) {
    SCOPED_TRACE(::testing::PrintToString(to));
    EXPECT_EQ(to_ini(read(replaced(clean_form, from, to))), wanted);
  }
}

TEST_F(ConfigTest, Utf16ReadsLikeUtf8) {
  const std::string wanted = to_ini(read(clean_form + "[output]\ndir = caf\u00e9\u4e00\U0001f600"));
  const std::u16string text =
      std::u16string(clean_form.begin(), clean_form.end()) + u"[output]\r\ndir = caf\u00e9\u4e00\U0001f600";
  for (const bool big_endian : {false, true}) {
    EXPECT_EQ(to_ini(read(as_utf16(text, big_endian))), wanted);
    EXPECT_EQ(to_ini(read(as_utf16(u"\ufeff" + text, big_endian))), wanted);
  }
}

TEST_F(ConfigTest, OneAccentInAPathSurvivesEveryEncoding) {
  struct Word {
    std::string utf8, windows_1252;
    std::u16string utf16;
  };
  const std::vector<Word> words{{"caf\u00e9", "caf\xe9", u"caf\u00e9"},
                                {"M\u00fcller", "M\xfcller", u"M\u00fcller"},
                                {"S\u00f8ren", "S\xf8ren", u"S\u00f8ren"},
                                {"stra\u00dfe", "stra\xdf\x65", u"stra\u00dfe"},
                                {"cr\u00e8me-\u00f1", "cr\xe8me-\xf1", u"cr\u00e8me-\u00f1"},
                                {"Milo\u0161\u20ac", "Milo\x9a\x80", u"Milo\u0161\u20ac"}};
  const std::string start = least_config + "\n[output]\ndir = /runs/";
  for (const Word& word : words) {
    const std::u16string wide = std::u16string(start.begin(), start.end()) + word.utf16;
    for (const std::string& bytes :
         {start + word.utf8, start + word.windows_1252, "# caf\xe9 \x81\n" + start + word.utf8, as_utf16(wide, false),
          as_utf16(wide, true), as_utf16(u"\ufeff" + wide, false), as_utf16(u"\ufeff" + wide, true)}) {
      EXPECT_EQ(read(bytes).output.dir.string(), "/runs/" + word.utf8) << ::testing::PrintToString(bytes);
    }
  }
}

TEST_F(ConfigTest, CharactersOfSeveralUnitsSurviveAtAnyOffset) {
  for (size_t padding = 0; padding < 4; ++padding) {
    const std::string start = least_config + "\n[output]\ndir = ";
    std::string path = "/a" + std::string(padding, 'a');
    std::u16string wide(start.begin(), start.end());
    wide.append(path.begin(), path.end());
    for (int part = 0; part < 100; ++part) {
      path += "/\u4e00\U0001f600\U0001f600";
      wide += u"/\u4e00\U0001f600\U0001f600";
    }
    EXPECT_EQ(read(start + path).output.dir.string(), path);
    EXPECT_EQ(read(as_utf16(wide, true)).output.dir.string(), path);
  }
}

TEST_F(ConfigTest, AStrayZeroByteDoesNotMakeAFileUtf16) {
  EXPECT_THAT(refused(least_config + '\0' + "\n"), ::testing::HasSubstr("binary file"));
  EXPECT_THAT(refused(least_config + "\n" + '\0'), ::testing::HasSubstr("binary file"));
}

TEST(TextFileTest, OnlyWellFormedUtf8IsKept) {
  for (const char* text : {"\u0080", "\u0800", "\ud7ff", "\ue000", "\U00010000", "\U0010ffff"}) {
    EXPECT_EQ(to_utf8(text), text);
  }
  EXPECT_EQ(to_utf8("\xe0\x9f\xbf"), "\u00e0\u009f\u00bf");
  EXPECT_EQ(to_utf8("\xed\xa0\xbb"), "\u00ed\u00a0\u00bb");
  EXPECT_EQ(to_utf8("\xf0\x8f\xbf\xbf"), "\u00f0\u008f\u00bf\u00bf");
  EXPECT_EQ(to_utf8("\xf4\x90\x80\x80"), "\u00f4\u0090\u0080\u0080");
}

TEST_F(ConfigTest, LinesAreCountedAlikeForAnyLineEnd) {
  for (const char* end : {"\n", "\r\n", "\r"}) {
    EXPECT_THAT(refused(replaced(least_config + "\n# note\noops = 1\n", "\n", end)),
                ::testing::HasSubstr("run.ini:7:"));
  }
}

}  // namespace
}  // namespace hpctrain::config
