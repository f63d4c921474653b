# What `cmake --install` and `cpack` write. The tree works wherever it is moved.
include(GNUInstallDirs)
set(HPCTRAIN_MODULES "" CACHE STRING "Modules that hpctrain's module file loads, such as openmpi/5.0.3;cuda/12.8")

install(TARGETS hpctrain)

# This folder is laid out like the checkout, down to ./hpctrain, so the same scripts serve both.
set(root "${CMAKE_INSTALL_DATADIR}/hpctrain")
set(full_root "${CMAKE_INSTALL_FULL_DATADIR}/hpctrain")
set(staged "${PROJECT_BINARY_DIR}/to_install")
file(MAKE_DIRECTORY "${staged}")

file(RELATIVE_PATH root_to_program "${full_root}" "${CMAKE_INSTALL_FULL_BINDIR}/hpctrain")
file(CREATE_LINK "${root_to_program}" "${staged}/hpctrain" SYMBOLIC)
install(FILES "${staged}/hpctrain" config.ini DESTINATION "${root}")
install(DIRECTORY examples DESTINATION "${root}" FILES_MATCHING PATTERN *.ini PATTERN *.py PATTERN __pycache__ EXCLUDE)
install(PROGRAMS examples/run.sh DESTINATION "${root}/examples")
install(PROGRAMS scripts/demo.sh DESTINATION "${root}/scripts")
foreach(name batch_job common download fashion_mnist packages train_here)
  install(FILES scripts/lib/${name}.sh DESTINATION "${root}/scripts/lib")
endforeach()

# Each job script is told where it was installed, as the last place for a copy of it to look. An archive has no such place.
install(CODE "set(source [[${PROJECT_SOURCE_DIR}]])\nset(root [[${root}]])")
install(CODE [[
  cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_PREFIX BASE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}" OUTPUT_VARIABLE prefix)
  cmake_path(ABSOLUTE_PATH root BASE_DIRECTORY "${prefix}" NORMALIZE)
  string(REPLACE "'" "'\\''" quoted "${root}")
  foreach(scheduler slurm sge)
    set(script "$ENV{DESTDIR}${root}/${scheduler}/train.sh")
    file(INSTALL "${source}/${scheduler}/train.sh" DESTINATION "${root}/${scheduler}" TYPE PROGRAM)
    if(NOT root MATCHES "/_CPack_Packages/")
      file(READ "${source}/${scheduler}/train.sh" text)
      string(REPLACE "\ninstalled_in=''" "\ninstalled_in='${quoted}'" text "${text}")
      file(WRITE "${script}" "${text}")
    endif()
  endforeach()
]])

install(FILES README.md CHANGELOG.md CONTRIBUTING.md LICENSE TYPE DOC)
install(DIRECTORY docs TYPE DOC)

set(modules "${CMAKE_INSTALL_FULL_DATADIR}/modulefiles/hpctrain")
file(RELATIVE_PATH module_to_programs "${modules}" "${CMAKE_INSTALL_FULL_BINDIR}")
list(JOIN HPCTRAIN_MODULES " " needed_modules)
configure_file(cmake/modulefile.in "${staged}/modulefile" @ONLY NO_SOURCE_PERMISSIONS)
install(FILES "${staged}/modulefile"
  DESTINATION "${CMAKE_INSTALL_DATADIR}/modulefiles/hpctrain" RENAME "${PROJECT_VERSION}")

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME "hpctrain-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR}")
include(CPack)
# CPack's source archive would take builds, data and runs along. `git archive` makes that one.
file(REMOVE "${PROJECT_BINARY_DIR}/CPackSourceConfig.cmake")
