#pragma once

#include <cstddef>
#include <stdexcept>

// The part of netcdf.h that reading needs. libnetcdf is loaded when the first classic file is met: it brings curl,
// libxml2 and ICU with it, which every other job would have to load, and every copy of the program to carry.

namespace hpctrain::hdf5::netcdf {

constexpr size_t longest_name = 256;
constexpr int global_attributes = -1;
constexpr int char_type = 2;

/// The types are numbered from 1 to 11.
size_t value_bytes(int type);

/// Each is the function whose name has `nc_` before it, but `open` is nc__open.
struct Library {
  int (*open)(const char* path, int mode, size_t* buffer_bytes, int* file);
  int (*close)(int file);
  int (*inq)(int file, int* dimensions, int* variables, int* attributes, int* unlimited);
  int (*inq_dim)(int file, int dimension, char* name, size_t* length);
  int (*inq_var)(int file, int variable, char* name, int* type, int* rank, int* dimensions, int* attributes);
  int (*inq_attname)(int file, int variable, int attribute, char* name);
  int (*inq_att)(int file, int variable, const char* name, int* type, size_t* count);
  int (*get_att)(int file, int variable, const char* name, void* values);
  int (*get_vara)(int file, int variable, const size_t* corner, const size_t* sizes, void* values);
  const char* (*strerror)(int status);
};

/// Thrown, with the reason, where libnetcdf was left out of the build or cannot be loaded.
struct Unavailable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// libnetcdf is not thread-safe and may call HDF5, so the caller holds the Lock.
const Library& library();

}  // namespace hpctrain::hdf5::netcdf
