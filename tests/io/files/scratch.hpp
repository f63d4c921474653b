#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

#include "core/error.hpp"

namespace hpctrain::scratch {

/// A test with an empty folder of its own.
class FolderTest : public ::testing::Test {
 protected:
  void SetUp() override {
    std::string name = (std::filesystem::temp_directory_path() / "hpctrain-test-XXXXXX").string();
    ASSERT_NE(mkdtemp(name.data()), nullptr);
    folder = std::filesystem::canonical(name);
  }
  void TearDown() override { std::filesystem::remove_all(folder); }

  std::filesystem::path put(const std::filesystem::path& name, const std::string& bytes) const {
    std::filesystem::create_directories((folder / name).parent_path());
    std::ofstream(folder / name, std::ios::binary) << bytes;
    return folder / name;
  }

  std::filesystem::path folder;
};

inline std::string contents(const std::filesystem::path& file) {
  std::ifstream stream(file, std::ios::binary);
  return {std::istreambuf_iterator<char>(stream), {}};
}

/// The problem and advice of the Error that `action` must throw with that code.
template <typename Action>
std::string refusal(ExitCode code, Action&& action) {
  try {
    action();
  } catch (const Error& fault) {
    EXPECT_EQ(fault.code(), code) << fault.what();
    return std::string(fault.what()) + "\n" + fault.advice();
  }
  ADD_FAILURE() << "nothing was thrown";
  return {};
}

}  // namespace hpctrain::scratch
