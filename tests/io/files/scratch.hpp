#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

#include "core/error.hpp"
#include "tests/support/faults.hpp"
#include "tests/support/scratch_folder.hpp"

namespace hpctrain::scratch {

/// A test with an empty folder of its own.
class FolderTest : public ::testing::Test {
 protected:
  std::filesystem::path put(const std::filesystem::path& name, const std::string& bytes) const {
    std::filesystem::create_directories((folder / name).parent_path());
    std::ofstream(folder / name, std::ios::binary) << bytes;
    return folder / name;
  }

  support::ScratchFolder scratch_folder;
  std::filesystem::path folder = std::filesystem::canonical(scratch_folder / ".");
};

inline std::string contents(const std::filesystem::path& file) {
  std::ifstream stream(file, std::ios::binary);
  return {std::istreambuf_iterator<char>(stream), {}};
}

/// The problem and advice of the Error that `action` must throw with that code.
inline std::string refusal(ExitCode code, const std::function<void()>& action) {
  const Error fault = support::fault_of(action);
  EXPECT_EQ(fault.code(), code) << fault.what();
  return std::string(fault.what()) + "\n" + fault.advice();
}

}  // namespace hpctrain::scratch
