#pragma once

#include <string>
#include <string_view>

#include "io/data/index/stored_array.hpp"
#include "io/hdf5/library.hpp"

namespace hpctrain::data {

/// Whether a dataset is wanted for the fields of its compound type.
enum class Records { no, yes };

/// An HDF5 file of samples, open for indexing. All faults are ExitCode::bad_data.
class SurveyedFile {
 public:
  explicit SurveyedFile(std::string path, config::Conventions conventions = config::Conventions::all);

  const std::string& path() const { return path_; }
  /// For callers that hold the Lock.
  hid_t id() const { return file_.get(); }
  /// An array of this file that has only its name.
  StoredArray blank_array(const std::string& dataset) const;

  bool has(const std::string& dataset) const;
  /// Describes a dataset, having checked that it holds numbers which can be read. `key` is the setting that names it.
  /// The places of its chunks are recorded if there are no more than `most_places`.
  StoredArray survey(const std::string& dataset, std::string_view key, int64_t most_places = 0,
                     Records records = Records::no) const;

 private:
  hdf5::Object open_dataset(const StoredArray& array, std::string_view key) const;

  std::string path_;
  config::Conventions conventions_;
  FileStamp stamp_;
  hdf5::Object file_;
};

}  // namespace hpctrain::data
