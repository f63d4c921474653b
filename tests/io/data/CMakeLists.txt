hpctrain_add_gtest(data_test
  SOURCES bad_data_test.cpp dataset_test.cpp integrity/fingerprint_test.cpp large_samples_test.cpp layouts_test.cpp
    loader_test.cpp sampling/block_order_test.cpp sampling/patches_test.cpp sampling/reading_plans_test.cpp
    sampling/sample_order_test.cpp sampling/tiling_test.cpp shard_files.cpp storage/classic_reader_test.cpp
    storage/fast_paths_test.cpp storage/plugin_chunks_test.cpp targets_test.cpp worker_pool_test.cpp
  LIBRARIES hpctrain_data hpctrain_hdf5 PkgConfig::zstd LZF)
