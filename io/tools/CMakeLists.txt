add_library(hpctrain_tools STATIC idx_file.cpp pack.cpp)
target_link_libraries(hpctrain_tools PUBLIC hpctrain_core PRIVATE hpctrain_data hpctrain_files hpctrain_hdf5 ZLIB::ZLIB)
