add_library(hpctrain_data STATIC
  axes.cpp block_cache.cpp block_order.cpp box_copy.cpp chunk_codec.cpp chunk_places.cpp column.cpp copy_claim.cpp
  dataset.cpp direct_reader.cpp file_patterns.cpp fingerprint.cpp index_cache.cpp inputs.cpp library_filters.cpp
  library_reader.cpp loader.cpp mapped_range.cpp reading_plan.cpp row_reader.cpp
  row_selection.cpp sample_order.cpp shard_index.cpp split_survey.cpp staging.cpp storage_checks.cpp stored_array.cpp
  stored_type.cpp survey.cpp target_layout.cpp targets.cpp window.cpp worker_pool.cpp)
target_link_libraries(hpctrain_data
  PUBLIC hpctrain_core
  PRIVATE hpctrain_files hpctrain_hdf5 PkgConfig::deflate PkgConfig::xxHash PkgConfig::zstd LZF)
add_subdirectory(integrity)
# Every input value passes through the loops that decode, widen and check it.
target_compile_options(hpctrain_data PRIVATE $<$<CONFIG:Release>:-O3>)
