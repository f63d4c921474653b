# The program remembers the folder of each library that it was built with, in the build and once installed.

# RUNPATH rather than RPATH, so that a site's modules can override a library through LD_LIBRARY_PATH.
add_link_options(LINKER:--enable-new-dtags)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

# CMake leaves out the folders that the compiler searches by itself. Modules add to those, through LIBRARY_PATH, folders
# that the loader does not know. So only the system's stay on that list, and the stubs, which must never be loaded.
set(left_out)
foreach(folder IN LISTS CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES)
  if(folder MATCHES "^(/usr)?/lib(64)?(/[^/]*-linux-[^/]*)?$|/lib(64)?/gcc/|/sysroot/|/stubs/*$")
    list(APPEND left_out "${folder}")
  endif()
endforeach()
if(HPCTRAIN_HAS_CUDA)
  list(APPEND left_out "${CUDAToolkit_LIBRARY_DIR}/stubs")
endif()
set(CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES ${left_out})

# A compiler from a module has a newer C++ library than the system's.
execute_process(COMMAND "${CMAKE_CXX_COMPILER}" -print-file-name=libstdc++.so.6
  OUTPUT_VARIABLE library OUTPUT_STRIP_TRAILING_WHITESPACE)
if(IS_ABSOLUTE "${library}")
  get_filename_component(library "${library}" REALPATH)
  cmake_path(GET library PARENT_PATH folder)
  link_directories("${folder}")
endif()

# Installing also drops the folders inside the source tree, where a Python environment may hold NVIDIA's wheels.
foreach(library IN ITEMS ${cuDNN_LIBRARY} ${NCCL_LIBRARY})
  cmake_path(GET library PARENT_PATH folder)
  cmake_path(IS_PREFIX PROJECT_SOURCE_DIR "${folder}" inside)
  if(inside)
    list(APPEND CMAKE_INSTALL_RPATH "${folder}")
  endif()
endforeach()
