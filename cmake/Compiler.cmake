set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# Hot loops ask for -O3 in their own targets; elsewhere it only lengthens the build.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

find_program(CCACHE_PROGRAM ccache)
if(CCACHE_PROGRAM)
  set(CMAKE_CXX_COMPILER_LAUNCHER "${CCACHE_PROGRAM}")
  set(CMAKE_CUDA_COMPILER_LAUNCHER "${CCACHE_PROGRAM}")
endif()

# GCC takes a designated initialiser that leaves members at their defaults for a mistake.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;-Wno-missing-field-initializers>")
# GCC 12 reports overlapping copies inside std::string that cannot happen (its bug 105329).
add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-restrict>")
# In every build, a new enumerator must be named in each switch, or it would quietly run as some other.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Werror=switch>" "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Werror=switch>")
set(CMAKE_COMPILE_WARNING_AS_ERROR ${HPCTRAIN_WERROR})

if(HPCTRAIN_SANITIZE)
  add_compile_options(
    "$<$<COMPILE_LANGUAGE:CXX>:-fsanitize=address,undefined;-fno-sanitize-recover=all;-D_GLIBCXX_ASSERTIONS>")
  add_link_options(-fsanitize=address,undefined)
endif()
