file(GLOB sources CONFIGURE_DEPENDS attention/*.cpp conv/*.cpp device/*.cpp kernels/*.cpp kernels/*.cu ops/*.cpp)
add_library(hpctrain_cuda STATIC ${sources})
target_link_libraries(hpctrain_cuda PUBLIC hpctrain_models CUDA::cudart PRIVATE cuDNN ${CMAKE_DL_LIBS})
# cuBLAS is loaded at run time. Some toolkits keep it apart, and this puts its folder in the program's RUNPATH.
target_include_directories(hpctrain_cuda SYSTEM PRIVATE $<TARGET_PROPERTY:CUDA::cublas,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_directories(hpctrain_cuda INTERFACE $<TARGET_FILE_DIR:CUDA::cublas>)
hpctrain_batch_kernels(hpctrain_cuda)
# nvcc then compiles for the architectures side by side.
target_compile_options(hpctrain_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--threads=0>)
if(HPCTRAIN_WERROR)
  # The kernels are bound by memory traffic, which a register spill would add to. Only a developer can mend one.
  target_compile_options(hpctrain_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-Xptxas=--warn-on-spills>)
endif()
# Kernels include the ops' headers, and so fmt. Its version 9 turns constexpr off under nvcc, and then needs it in C++20.
target_compile_definitions(hpctrain_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:FMT_USE_CONSTEXPR=1>)
