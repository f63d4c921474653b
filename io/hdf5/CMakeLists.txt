add_library(hpctrain_hdf5 STATIC attributes.cpp classic/classic_file.cpp classic/header_check.cpp classic/image.cpp
  classic/netcdf_library.cpp library.cpp objects.cpp)
target_link_libraries(hpctrain_hdf5 PUBLIC hpctrain_core HDF5::HDF5 hdf5::hdf5_hl PRIVATE hpctrain_files ${CMAKE_DL_LIBS})
target_compile_definitions(hpctrain_hdf5 PRIVATE HPCTRAIN_NETCDF_LIBRARY="${HPCTRAIN_NETCDF_LIBRARY}")
