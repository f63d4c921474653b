#pragma once

#include <hdf5.h>

#include <mutex>
#include <string>

#include "core/error.hpp"
#include "core/handle.hpp"

namespace hpctrain::hdf5 {

/// Held around every call of HDF5, which most sites build without thread safety. It may be nested. It also keeps HDF5
/// from printing its error stack.
class Lock {
 public:
  Lock();

 private:
  std::lock_guard<std::recursive_mutex> guard_;
};

/// Closes an identifier of any kind, under the Lock.
void release(hid_t id);

/// A file, dataset, dataspace, type, attribute or property list.
using Object = Handle<hid_t, release>;

/// A failed call, in HDF5's words. Callers turn it into an Error that names the file and has the right exit code.
class Failure : public Error {
 public:
  explicit Failure(const std::string& reason) : Error(ExitCode::failure, reason) {}
};

/// Throws the Failure of the call that this thread has just made.
[[noreturn]] void throw_failure();

/// Passes a call's result on, unless it is negative.
template <typename Result>
Result check(Result result) {
  if (result < 0) throw_failure();
  return result;
}

inline Object own(hid_t id) { return Object(check(id)); }

/// A text of unknown length from `get(buffer, size)`, which gives its length. The caller holds the Lock.
template <typename Get>
std::string fetch_text(Get get) {
  std::string text(check(get(nullptr, 0)), '\0');
  check(get(text.data(), text.size() + 1));
  return text;
}

}  // namespace hpctrain::hdf5
