hpctrain_add_gtest(checkpoint_test
  SOURCES checkpoint_test.cpp lease_test.cpp
  LIBRARIES hpctrain_checkpoint hpctrain_hdf5)
