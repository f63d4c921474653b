hpctrain_add_gtest(tools_test
  SOURCES pack_test.cpp ../data/shard_files.cpp
  LIBRARIES hpctrain_tools hpctrain_data hpctrain_hdf5 ZLIB::ZLIB)
