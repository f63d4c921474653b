#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "core/handle.hpp"
#include "io/files/raw_file.hpp"

namespace hpctrain::hdf5 {

/// A CDF-1, CDF-2 or CDF-5 file, read through libnetcdf. Its calls take the Lock themselves, and throw Failure.
/// Values come in the host's byte order, and types are netCDF's numbers.
class ClassicFile {
 public:
  struct Dimension {
    std::string name;
    int64_t length = 0;
  };

  struct Variable {
    int number = 0;
    std::string name;
    int type = 0;
    std::vector<int> dimensions;
    std::vector<int64_t> shape;
    int attributes = 0;
  };

  struct Attribute {
    std::string name;
    int type = 0;
    int64_t count = 0;
    std::vector<std::byte> values;
  };

  /// Refuses a file that is damaged or truncated. Throws ExitCode::bad_data, naming it, if there is no libnetcdf.
  explicit ClassicFile(const std::string& path);

  /// Its size when it was opened, and now.
  uint64_t checked_bytes() const { return checked_bytes_; }
  uint64_t bytes() const;
  const std::vector<Dimension>& dimensions() const { return dimensions_; }
  const std::vector<Variable>& variables() const { return variables_; }
  std::vector<Attribute> attributes(const Variable& variable) const;
  std::vector<Attribute> global_attributes() const;
  /// It gives zeros past the end of a file that has shrunk since it was opened, so check `bytes` afterwards.
  void read(const Variable& variable, const std::vector<int64_t>& corner, const std::vector<int64_t>& sizes,
            std::byte* values) const;

 private:
  static void close(int id);
  void read_header();
  std::vector<Attribute> read_attributes(int variable, int count) const;

  files::RawFile file_;
  uint64_t checked_bytes_;
  Handle<int, close> id_;
  std::vector<Dimension> dimensions_;
  std::vector<Variable> variables_;
  int global_attributes_ = 0;
};

}  // namespace hpctrain::hdf5
