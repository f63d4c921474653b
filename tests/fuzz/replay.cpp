// usage: fuzz_NAME CORPUS ROUNDS
// Stands in for a fuzzer: it runs the files of CORPUS, and then seeded mutations of them.

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <iterator>
#include <random>
#include <set>
#include <vector>

#include "core/log.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace hpctrain::fuzz {
namespace {

void mutate(std::string& bytes, const std::string& other, std::mt19937& random) {
  constexpr std::array<std::string_view, 8> edges{
      "0", "-1", "2147483648", "9223372036854775807", "1e400", "\xff\xff\xff\xff", "\x7f\xff\xff\xff", "\x80"};
  const size_t at = random() % (bytes.size() + 1);
  const size_t length = 1 + random() % 8;
  const std::string_view edge = edges[random() % edges.size()];
  switch (random() % 7) {
    case 0: bytes.replace(at, 1, 1, static_cast<char>(random())); break;
    case 1: bytes.replace(at, 1, 1, static_cast<char>(bytes[at] ^ (1 << (length - 1)))); break;
    case 2: bytes.erase(at, length); break;
    case 3: bytes.insert(at, other, random() % (other.size() + 1), 4 * length); break;
    case 4: bytes.replace(at, edge.size(), edge); break;
    case 5: bytes.insert(std::min(bytes.find_first_of("0123456789", at), bytes.size()), edge); break;
    default: bytes.resize(at);
  }
}

/// Files named bad-* must be refused, and all others accepted, so that the corpus keeps up with the formats.
std::vector<std::string> replay_corpus(const std::filesystem::path& folder) {
  const log::WarningsOff quiet;
  const std::set<std::filesystem::path> paths(std::filesystem::directory_iterator(folder), {});
  std::vector<std::string> seeds;
  for (const std::filesystem::path& path : paths) {
    std::ifstream file(path, std::ios::binary);
    const std::string& bytes =
        seeds.emplace_back(std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>());
    const bool bad = path.filename().string().starts_with("bad-");
    require(accepts(bytes) != bad, path.string() + (bad ? " is refused" : " is accepted"));
  }
  require(!seeds.empty(), "there is a corpus");
  return seeds;
}

void replay_mutations(const std::vector<std::string>& seeds, int rounds) {
  for (int round = 0; round < rounds; ++round) {
    std::mt19937 random(round);
    std::string bytes = seeds[round % seeds.size()];
    for (size_t left = 1 + random() % 3; left > 0; --left) mutate(bytes, seeds[random() % seeds.size()], random);
    // Of its exact size, so that AddressSanitizer sees a read past the end.
    const std::vector<uint8_t> input(bytes.begin(), bytes.end());
    try {
      LLVMFuzzerTestOneInput(input.data(), input.size());
    } catch (const std::exception& fault) {
      std::ofstream("crash-" + std::to_string(round), std::ios::binary) << bytes;
      throw std::runtime_error("crash-" + std::to_string(round) + ": " + fault.what());
    }
  }
}

}  // namespace
}  // namespace hpctrain::fuzz

int main(int argc, char** argv) {
  try {
    hpctrain::fuzz::require(argc == 3, "the arguments are CORPUS ROUNDS");
    hpctrain::fuzz::replay_mutations(hpctrain::fuzz::replay_corpus(argv[1]), std::stoi(argv[2]));
    return 0;
  } catch (const std::exception& fault) {
    std::cerr << fault.what() << "\n";
    return 1;
  }
}
