# Sets HPCTRAIN_HAS_CPU and HPCTRAIN_HAS_CUDA, and says what was left out and why.
include(ImportLibrary)

# Takes the back end if its option allows and `missing` names no library.
function(hpctrain_choose_back_end name missing)
  set(HPCTRAIN_HAS_${name} OFF PARENT_SCOPE)
  list(JOIN missing ", " missing)
  if(NOT HPCTRAIN_${name})
    message(STATUS "Left out: the ${name} back end (HPCTRAIN_${name}=OFF)")
  elseif(NOT missing)
    set(HPCTRAIN_HAS_${name} ON PARENT_SCOPE)
  elseif(HPCTRAIN_${name} STREQUAL "AUTO")
    message(STATUS "Left out: the ${name} back end (not found: ${missing})")
  else()
    message(FATAL_ERROR "The ${name} back end is required, but these were not found: ${missing}")
  endif()
endfunction()

# A login node cannot tell which GPUs the cluster has, and a driver that is older than the toolkit cannot compile its
# PTX. So there is machine code for each major architecture, as with nvcc's `all-major`. Making PTX takes longer than
# assembling it, and the kernels use nothing newer than Hopper, so later GPUs share its PTX, which is also embedded.
function(hpctrain_compile_for_every_gpu)
  execute_process(COMMAND "${CMAKE_CUDA_COMPILER}" --list-gpu-code OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "[0-9]+" known "${listing}")
  list(SORT known COMPARE NATURAL)
  list(GET known 0 oldest)
  list(FILTER known INCLUDE REGEX "^${oldest}$|0$")
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    # That GPU comes only on a chip with Arm cores.
    list(REMOVE_ITEM known 110)
  endif()
  set(options --generate-code=arch=compute_90,code=compute_90)
  foreach(real IN LISTS known)
    set(virtual ${real})
    if(real GREATER 90)
      set(virtual 90)
    endif()
    list(APPEND options --generate-code=arch=compute_${virtual},code=sm_${real})
  endforeach()
  add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:${options}>")
endfunction()

set(missing)
if(HPCTRAIN_CPU)
  # Debian's own CMake package for oneDNN insists on OpenCL, which the CPU back end has no use for.
  hpctrain_import(oneDNN oneapi/dnnl/dnnl.hpp NAMES dnnl HINTS $ENV{DNNLROOT})
  find_package(OpenMP COMPONENTS CXX)
  if(NOT OpenMP_CXX_FOUND)
    list(APPEND missing OpenMP)
  endif()
endif()
hpctrain_choose_back_end(CPU "${missing}")

set(missing)
if(HPCTRAIN_CUDA)
  find_package(CUDAToolkit 12 QUIET)
  if(CUDAToolkit_FOUND AND CUDAToolkit_NVCC_EXECUTABLE)
    # Many machines have cuDNN and NCCL only as the wheels that PyTorch brought.
    execute_process(COMMAND python3 -c "import nvidia; print(*nvidia.__path__, sep=';', end='')"
      OUTPUT_VARIABLE wheels ERROR_QUIET)
    list(TRANSFORM wheels APPEND /cudnn OUTPUT_VARIABLE cudnn_wheels)
    list(TRANSFORM wheels APPEND /nccl OUTPUT_VARIABLE nccl_wheels)
    hpctrain_import(cuDNN cudnn_graph.h NAMES cudnn libcudnn.so.9
      ROOTS ${CUDNN_ROOT} $ENV{CUDNN_ROOT} HINTS ${CUDAToolkit_LIBRARY_DIR} ${cudnn_wheels})
    hpctrain_import(NCCL nccl.h NAMES nccl libnccl.so.2
      ROOTS ${NCCL_ROOT} $ENV{NCCL_ROOT} HINTS ${CUDAToolkit_LIBRARY_DIR} ${nccl_wheels})
    # The toolkit's folder may hold the headers of another cuDNN or NCCL, which must not be found first.
    foreach(folder IN ITEMS ${cuDNN_INCLUDE_DIR} ${NCCL_INCLUDE_DIR})
      if(folder AND NOT folder IN_LIST CUDAToolkit_INCLUDE_DIRS)
        include_directories(BEFORE SYSTEM "${folder}")
      endif()
    endforeach()
  else()
    set(missing "the CUDA toolkit, 12 or later")
  endif()
endif()
hpctrain_choose_back_end(CUDA "${missing}")

if(HPCTRAIN_HAS_CUDA)
  if(NOT CMAKE_CUDA_COMPILER)
    set(CMAKE_CUDA_COMPILER "${CUDAToolkit_NVCC_EXECUTABLE}")
  endif()
  # Left alone, nvcc takes the first gcc on PATH, whatever compiles the rest.
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND NOT CMAKE_CUDA_HOST_COMPILER
      AND NOT "$ENV{CUDAHOSTCXX}$ENV{NVCC_CCBIN}" MATCHES . AND NOT "$ENV{NVCC_PREPEND_FLAGS}" MATCHES -ccbin)
    set(CMAKE_CUDA_HOST_COMPILER "${CMAKE_CXX_COMPILER}")
  endif()
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES OFF)
    hpctrain_compile_for_every_gpu()
  endif()
  set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
  enable_language(CUDA)
  # CMake 3.25.1 does not know that nvcc speaks C++20.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA_STANDARD 20)
elseif(NOT HPCTRAIN_HAS_CPU)
  message(FATAL_ERROR "Neither back end can be built. Install oneDNN, or the CUDA toolkit with cuDNN and NCCL.")
endif()
