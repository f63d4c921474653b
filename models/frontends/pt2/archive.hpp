#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "core/error.hpp"
#include "core/handle.hpp"

struct zip;

namespace hpctrain::models::pt2 {

inline constexpr const char* export_advice =
    "Export it with PyTorch 2.9 or later, and an example x of two or more samples: torch.export.save(torch.export."
    "export(model.train(), (x,), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},)), \"model.pt2\")";

/// The numbers are those of PyTorch's export schema.
enum class ScalarType { uint8 = 1, int8, int16, int32, int64, float16, float32, float64, boolean = 12, bfloat16 };

bool is_floating(ScalarType type);

/// A strided view of one of an archive's entries.
struct StoredTensor {
  std::string name, entry;
  ScalarType type = ScalarType::float32;
  std::vector<int64_t> shape, strides;
  int64_t offset = 0;

  /// Whether the two are one tensor, under two names.
  bool is_tied_to(const StoredTensor& other) const;
};

/// The zip file that `torch.export.save` writes. Only its JSON and its raw tensors are ever read, and never its
/// pickles. Every fault is ExitCode::bad_data.
class Archive {
 public:
  /// For a file of another kind, the message says what that is.
  explicit Archive(const std::filesystem::path& file);

  std::string text(const std::string& entry) const;

  /// Gives the elements that reading the tensor handles. It throws unless they lie within its entry, as the others do
  /// before they take memory.
  double check(const StoredTensor& tensor) const;
  /// Throws if the tensors' elements together are out of all proportion to the file.
  void check_total(double elements) const;
  /// Its elements in row-major order.
  std::string bytes(const StoredTensor& tensor) const;
  std::vector<float> floats(const StoredTensor& tensor) const;
  /// As safetensors calls the tensor's type.
  const char* type_name(const StoredTensor& tensor) const;

  Error fault(const std::string& problem, const std::string& advice) const;
  Error damaged(const std::string& how) const;

 private:
  static void discard(zip* archive);

  bool has(const std::string& entry) const;
  uint64_t size_of(const std::string& entry) const;
  std::string read(const std::string& entry, uint64_t start, uint64_t count) const;
  void check_kind() const;

  std::filesystem::path file_;
  uint64_t file_bytes_ = 0;
  Handle<zip*, discard> zip_;
  std::string root_;  ///< the one folder that holds all entries
};

}  // namespace hpctrain::models::pt2
