# What keeps a first build short.

# A source is small beside its headers, so a target's sources are compiled in batches that read them once.
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile sources in batches")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0 CACHE STRING "The sources in a batch, or 0 for all of a target's")
if(CMAKE_UNITY_BUILD)
  # GCC takes the sources of a batch for headers, in which a class with a member of a file's own type would be a risk.
  add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
endif()

# hpctrain_optimise(TARGET LEVEL [file...])
# Gives a release build's C++ another level than -O2: the whole target, or only those files, which then leave their
# batches. GCC 12 takes about four fifths of the time at level 1, and two thirds at level g, which is quicker than 0.
function(hpctrain_optimise target level)
  set(option "$<$<AND:$<NOT:$<CONFIG:Debug>>,$<COMPILE_LANGUAGE:CXX>>:-O${level}>")
  if(ARGN)
    set_source_files_properties(${ARGN} TARGET_DIRECTORY ${target} PROPERTIES COMPILE_OPTIONS "${option}")
  else()
    target_compile_options(${target} PRIVATE "${option}")
  endif()
endfunction()

# hpctrain_batch_kernels(TARGET)
# Puts the .cu files that the target has so far in one batch, which CMake itself cannot do before version 3.31.
function(hpctrain_batch_kernels target)
  if(NOT CMAKE_UNITY_BUILD)
    return()
  endif()
  get_target_property(kernels ${target} SOURCES)
  list(FILTER kernels INCLUDE REGEX "\\.cu$")
  set_source_files_properties(${kernels} PROPERTIES HEADER_FILE_ONLY ON)
  # Named from the root, so that the batch is the same in every build folder and clone, and ccache finds it.
  set(includes "")
  foreach(kernel IN LISTS kernels)
    cmake_path(ABSOLUTE_PATH kernel)
    cmake_path(RELATIVE_PATH kernel BASE_DIRECTORY "${PROJECT_SOURCE_DIR}")
    string(APPEND includes "#include \"${kernel}\"\n")
  endforeach()
  file(CONFIGURE OUTPUT ${target}_kernels.cu CONTENT "${includes}")
  target_sources(${target} PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/${target}_kernels.cu")
endfunction()
