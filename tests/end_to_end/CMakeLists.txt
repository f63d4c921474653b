# Tells the harness which back ends the program has.
file(GENERATE OUTPUT devices.txt CONTENT "$<$<BOOL:${HPCTRAIN_HAS_CPU}>:cpu> $<$<BOOL:${HPCTRAIN_HAS_CUDA}>:cuda>\n")
# And which of the parts that need protobuf.
file(GENERATE OUTPUT parts.txt
  CONTENT "$<$<BOOL:${HPCTRAIN_HAS_ONNX}>:onnx> $<$<BOOL:${HPCTRAIN_HAS_TENSORBOARD}>:tensorboard>\n")

add_library(count_allocations MODULE count_allocations.cpp)
target_link_libraries(count_allocations PRIVATE ${CMAKE_DL_LIBS})
target_compile_options(count_allocations PRIVATE -fno-sanitize=all)
target_link_options(count_allocations PRIVATE -fno-sanitize=all)

set(need_pytorch test_export test_fields test_fp16 test_import_ops test_imports test_pretrained test_random_graphs
  test_tensorboard test_transformers)
file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file IN LISTS files)
  cmake_path(GET file STEM name)
  if(name IN_LIST need_pytorch)
    hpctrain_add_pytest(${name} LABEL end_to_end PYTORCH ARGUMENTS "${file}")
  else()
    hpctrain_add_pytest(${name} LABEL end_to_end ARGUMENTS "${file}")
  endif()
endforeach()
