add_library(hpctrain_checkpoint STATIC
  checkpoint.cpp checkpoint_file.cpp lease_owner.cpp layout.cpp lease.cpp lease_file.cpp integrity_header.cpp)
target_link_libraries(hpctrain_checkpoint PUBLIC hpctrain_core PRIVATE hpctrain_files hpctrain_hdf5 PkgConfig::xxHash)
hpctrain_optimise(hpctrain_checkpoint 1)
