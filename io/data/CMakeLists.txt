add_library(hpctrain_data STATIC
  axes.cpp chunk_codec.cpp column.cpp dataset.cpp direct_reader.cpp file_patterns.cpp fingerprint.cpp inputs.cpp
  library_reader.cpp loader.cpp mapped_range.cpp sample_order.cpp shard_index.cpp storage_checks.cpp
  stored_array.cpp stored_type.cpp survey.cpp target_layout.cpp targets.cpp)
target_link_libraries(hpctrain_data PUBLIC hpctrain_core PRIVATE hpctrain_files hpctrain_hdf5 PkgConfig::xxHash ZLIB::ZLIB)
target_link_libraries(hpctrain_data PRIVATE PkgConfig::deflate PkgConfig::zstd LZF)
# Every input value passes through the loops that widen and check it.
target_compile_options(hpctrain_data PRIVATE $<$<CONFIG:Release>:-O3>)
