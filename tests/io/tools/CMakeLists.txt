hpctrain_add_gtest(tools_test
  SOURCES ../data/shard_files.cpp formats/array_file_test.cpp inspect/statistics_test.cpp pack/pack_test.cpp
  LIBRARIES hpctrain_tools hpctrain_data hpctrain_hdf5 ZLIB::ZLIB)
