# All that hpctrain and its tests need, from conda-forge and without root. docs/installing.md says how to add CUDA.
name: hpctrain
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Building. CUDA 12.8 and 13 take GCC 14; conda-forge's newest is too new for nvcc.
  - gcc_linux-64 14.*
  - gxx_linux-64 14.*
  - cmake >=3.25
  - ninja
  - pkg-config
  - ccache
  # The program
  - openmpi 5.*
  - hdf5 2.* nompi*
  - onednn 3.* omp*
  - libhwloc
  - libxml2-devel  # named by hwloc.pc
  - cli11
  - fmt
  - spdlog >=1.12  # earlier builds hold a second fmt
  - nlohmann_json
  - libdeflate
  - libiconv
  - liblzf
  - libzip
  - xxhash
  - zlib
  - zstd
  # Optional: blosc, lz4 and bitshuffle chunks, and classic netCDF
  - blosc
  - lz4-c
  - libnetcdf
  # Optional: ONNX export and TensorBoard's event files
  - libonnx
  - libprotobuf
  # The tests, the benchmarks and the examples' data
  - gtest
  - gmock
  - rapidcheck
  - benchmark
  - libboost-devel
  - python
  - pytest
  - numpy
  - h5py
  - netcdf4
  - curl
