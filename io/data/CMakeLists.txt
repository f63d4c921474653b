add_library(hpctrain_data STATIC
  axes.cpp column.cpp dataset.cpp distortion.cpp extra_fields.cpp moments.cpp scaling.cpp table.cpp
  index/chunk_places.cpp index/file_patterns.cpp index/index_cache.cpp
  index/shard_index.cpp index/split_survey.cpp index/storage_checks.cpp index/stored_array.cpp index/stored_type.cpp
  index/survey.cpp inputs.cpp integrity/fingerprint.cpp items.cpp loader.cpp normalise.cpp
  sampling/block_order.cpp sampling/patch_sampler.cpp sampling/reading_plan.cpp
  sampling/row_selection.cpp sampling/permutation.cpp sampling/shuffle_buffer.cpp sampling/tile_sampler.cpp
  sampling/tiling.cpp storage/block_cache.cpp
  storage/box_copy.cpp storage/chunk_codec.cpp storage/copy_claim.cpp storage/direct_reader.cpp
  storage/library_filters.cpp storage/library_reader.cpp storage/mapped_range.cpp storage/row_reader.cpp
  storage/staging.cpp target_layout.cpp targets.cpp volumes/foreground_index.cpp volumes/geometry.cpp
  volumes/volumes.cpp worker_pool.cpp)
target_link_libraries(hpctrain_data
  PUBLIC hpctrain_config hpctrain_core
  PRIVATE hpctrain_files hpctrain_hdf5 PkgConfig::deflate PkgConfig::xxHash PkgConfig::zstd LZF)
add_subdirectory(integrity)
add_subdirectory(selections)
add_subdirectory(storage)
# Every input value passes through the loops that decode, widen and check it.
hpctrain_optimise(hpctrain_data 3)
