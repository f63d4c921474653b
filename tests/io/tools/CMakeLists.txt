hpctrain_add_gtest(tools_test
  SOURCES array_file_test.cpp pack_test.cpp statistics_test.cpp ../data/shard_files.cpp
  LIBRARIES hpctrain_tools hpctrain_data hpctrain_hdf5 ZLIB::ZLIB)
