if(NOT HPCTRAIN_HAS_CUDA)
  return()
endif()
find_package(Boost CONFIG REQUIRED COMPONENTS context)

set(gpusim_folder "${CMAKE_CURRENT_BINARY_DIR}/lib")
add_custom_target(gpusim)
add_dependencies(unit_tests gpusim)

# The simulator switches stacks and takes faults on purpose, so it stays out of ASan. It is optimised in every build.
add_library(gpusim_settings INTERFACE)
target_include_directories(gpusim_settings INTERFACE "${PROJECT_SOURCE_DIR}")
target_include_directories(gpusim_settings SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS})
target_compile_options(gpusim_settings INTERFACE -fno-sanitize=address -fno-semantic-interposition)
target_link_options(gpusim_settings INTERFACE -fno-sanitize=address)

add_library(gpusim_device SHARED
  device/block.cpp device/capture.cpp device/clock.cpp device/context.cpp device/faults.cpp device/kernel.cpp
  device/library_handle.cpp device/machine.cpp device/memory.cpp device/stream.cpp device/tenants.cpp device/trace.cpp
  device/violation.cpp device/visibility.cpp device/wrong_kernel.cpp)
target_link_libraries(gpusim_device PUBLIC gpusim_settings PRIVATE Boost::context ${CMAKE_DL_LIBS})
target_compile_options(gpusim_device PRIVATE -O2)
set_target_properties(gpusim_device PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${gpusim_folder}")

add_library(gpusim_math STATIC math/convolution.cpp math/matrix.cpp math/number.cpp math/strided.cpp)
target_include_directories(gpusim_math PRIVATE "${PROJECT_SOURCE_DIR}")
target_compile_options(gpusim_math PRIVATE -O3 -ffp-contract=fast -fno-sanitize=all)
set_target_properties(gpusim_math PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)

# gpusim_add_stand_in(NAME VERSION [VERSIONED] EXPORTS pattern... SOURCES file...)
# Makes libNAME.so.VERSION. VERSIONED gives its symbols a version node of that name, as the real library's have.
function(gpusim_add_stand_in name version)
  cmake_parse_arguments(PARSE_ARGV 2 arg VERSIONED "" "EXPORTS;SOURCES")
  if(arg_VERSIONED)
    set(node lib${name}.so.${version})
  endif()
  set(script "${CMAKE_CURRENT_BINARY_DIR}/${name}.map")
  file(CONFIGURE OUTPUT "${script}" CONTENT "@node@ { global: @arg_EXPORTS@; local: *; };\n")
  add_library(gpusim_${name} SHARED ${arg_SOURCES})
  target_link_libraries(gpusim_${name} PRIVATE gpusim_device gpusim_math)
  # A stand-in checks its arguments and hands the work on, so it takes the level that compiles fastest.
  target_compile_options(gpusim_${name} PRIVATE -Og)
  target_link_options(gpusim_${name} PRIVATE "LINKER:--version-script=${script}" LINKER:--no-undefined)
  set_target_properties(gpusim_${name} PROPERTIES
    OUTPUT_NAME ${name} SOVERSION ${version} LIBRARY_OUTPUT_DIRECTORY "${gpusim_folder}" LINK_DEPENDS "${script}")
  add_dependencies(gpusim gpusim_${name})
endfunction()

gpusim_add_stand_in(cudart ${CUDAToolkit_VERSION_MAJOR} VERSIONED EXPORTS cuda* __cuda*
  SOURCES cudart/devices.cpp cudart/errors.cpp cudart/graphs.cpp cudart/launch.cpp cudart/memory.cpp cudart/streams.cpp)
gpusim_add_stand_in(cublas ${CUDAToolkit_VERSION_MAJOR} VERSIONED EXPORTS cublas* SOURCES cublas/cublas.cpp)
gpusim_add_stand_in(cudnn 9 VERSIONED EXPORTS cudnn*
  SOURCES cudnn/cudnn.cpp cudnn/execute.cpp cudnn/fused_graph.cpp cudnn/real.cpp)
gpusim_add_stand_in(nccl 2 EXPORTS nccl*
  SOURCES nccl/all_reduce.cpp nccl/communicator.cpp nccl/exchange.cpp nccl/nccl.cpp)
gpusim_add_stand_in(nvidia-ml 1 EXPORTS nvml* SOURCES nvml/nvml.cpp)

# The real cuDNN finds this driver too, and complains of each call that it lacks. So the rest of cuda.h is there, and
# answers as the toolkit's stub library does.
find_file(GPUSIM_CUDA_H cuda.h PATHS ${CUDAToolkit_INCLUDE_DIRS} NO_DEFAULT_PATH NO_CACHE REQUIRED)
file(READ "${GPUSIM_CUDA_H}" declarations)
string(REGEX MATCHALL "CUresult CUDAAPI[ \n]+cu[A-Za-z0-9_]+" calls "${declarations}")
list(TRANSFORM calls REPLACE ".*[ \n](.+)" "extern \"C\" [[gnu::weak]] int \\1() { return 34@semicolon@ }")
list(REMOVE_DUPLICATES calls)
list(JOIN calls "\n" stubs)
set(semicolon ";")
file(CONFIGURE OUTPUT driver_stubs.cpp CONTENT "${stubs}\n" @ONLY)
set_source_files_properties("${CMAKE_CURRENT_BINARY_DIR}/driver_stubs.cpp" PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
gpusim_add_stand_in(cuda 1 EXPORTS cu[A-Z]* SOURCES driver/driver.cpp "${CMAKE_CURRENT_BINARY_DIR}/driver_stubs.cpp")

# First in the search path, this makes dlopen fail, even on a machine that has the real NVML.
file(CONFIGURE OUTPUT "${gpusim_folder}/no-nvml/libnvidia-ml.so.1" CONTENT "")

add_library(gpusim_host MODULE host/host.cpp)
target_include_directories(gpusim_host SYSTEM PRIVATE $<TARGET_PROPERTY:MPI::MPI_CXX,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(gpusim_host PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
target_compile_options(gpusim_host PRIVATE -fno-sanitize=all)
target_link_options(gpusim_host PRIVATE -fno-sanitize=all)
set_target_properties(gpusim_host PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${gpusim_folder}")
add_dependencies(gpusim gpusim_host)

add_library(gpusim_nvtx MODULE nvtx/nvtx.cpp)
target_link_libraries(gpusim_nvtx PRIVATE gpusim_device)
set_target_properties(gpusim_nvtx PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${gpusim_folder}")
add_dependencies(gpusim gpusim_nvtx)

foreach(card IN ITEMS h100 t4)
  file(READ cudnn/${card}.json device_json)
  string(STRIP "${device_json}" device_json)
  file(CONFIGURE OUTPUT ${card}.json.inc CONTENT "R\"(@device_json@)\"\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS cudnn/${card}.json)
endforeach()
target_include_directories(gpusim_cudnn SYSTEM PRIVATE "${cuDNN_INCLUDE_DIR}" "${CMAKE_CURRENT_BINARY_DIR}")
target_compile_definitions(gpusim_cudnn PRIVATE GPUSIM_REAL_CUDNN="${cuDNN_LIBRARY}")
target_link_libraries(gpusim_cudnn PRIVATE ${CMAKE_DL_LIBS})
target_include_directories(gpusim_nccl SYSTEM PRIVATE "${NCCL_INCLUDE_DIR}")
target_link_libraries(gpusim_nccl PRIVATE Threads::Threads)
set_source_files_properties(nccl/all_reduce.cpp PROPERTIES COMPILE_OPTIONS -O3)

# Builds .cu files with the host compiler. The host code in them is never called, so with lazy binding the library
# loads without the program's own functions. conda's compilers turn that off unless asked.
function(gpusim_add_kernels name)
  add_library(${name} MODULE kernels/shared_memory.cpp ${ARGN})
  set_source_files_properties(${ARGN} PROPERTIES LANGUAGE CXX)
  target_link_libraries(${name} PRIVATE gpusim_device fmt::fmt)
  target_compile_options(${name} PRIVATE "SHELL:-include tests/gpusim/kernels/prelude.hpp"
    -O2 -fplt -fno-strict-aliasing -fno-math-errno -fno-sanitize=vptr -Wno-unknown-pragmas)
  target_link_options(${name} PRIVATE LINKER:-Bsymbolic LINKER:-z,lazy)
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${gpusim_folder}/kernels")
endfunction()

file(GLOB product_kernels CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/models/backends/cuda/kernels/*.cu")
gpusim_add_kernels(gpusim_kernels ${product_kernels})
add_dependencies(gpusim gpusim_kernels)

gpusim_add_kernels(gpusim_check_twins checks/kernels.cu)
add_subdirectory(checks)
