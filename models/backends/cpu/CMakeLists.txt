file(GLOB sources CONFIGURE_DEPENDS conv/*.cpp device/*.cpp ops/*.cpp)
add_library(hpctrain_cpu STATIC ${sources})
target_link_libraries(hpctrain_cpu PUBLIC hpctrain_models PRIVATE oneDNN OpenMP::OpenMP_CXX)
# Square roots and comparisons vectorise only without errno and traps. Neither option changes a value. No wide vector
# is ever passed between functions compiled for different targets, which is what -Wpsabi fears, as `vectorised` inlines
# them all. For that even a Debug build must optimise.
target_compile_options(hpctrain_cpu PRIVATE
  $<IF:$<CONFIG:Debug>,-Og,-O3> -fno-math-errno -fno-trapping-math -Wno-psabi)
