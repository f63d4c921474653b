hpctrain_add_gtest(data_test
  SOURCES bad_data_test.cpp block_order_test.cpp dataset_test.cpp fast_paths_test.cpp fingerprint_test.cpp
          large_samples_test.cpp layouts_test.cpp loader_test.cpp reading_plans_test.cpp sample_order_test.cpp
          shard_files.cpp targets_test.cpp
  LIBRARIES hpctrain_data hpctrain_hdf5 PkgConfig::zstd LZF)
