add_library(hpctrain_hdf5 STATIC attributes.cpp library.cpp objects.cpp)
target_link_libraries(hpctrain_hdf5 PUBLIC hpctrain_core HDF5::HDF5)
