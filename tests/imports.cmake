# usage: cmake -P tests/imports.cmake
# Checks that imports run one way, as docs/architecture.md lays down.
cmake_minimum_required(VERSION 3.25)
cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH root)

# forbid(FOLDER PATTERN REASON [ALLOWED]): no line of the folder's sources may match PATTERN, unless
# "FILE: LINE" matches ALLOWED.
function(forbid folder pattern reason)
  file(GLOB_RECURSE files RELATIVE "${root}" "${root}/${folder}/*.[ch]pp" "${root}/${folder}/*.cu"
       "${root}/${folder}/*.cuh" "${root}/${folder}/*.h")
  if(NOT files)
    message(FATAL_ERROR "${folder}/ has no sources")
  endif()
  foreach(file IN LISTS files)
    file(STRINGS "${root}/${file}" lines REGEX "${pattern}" ENCODING UTF-8)
    foreach(line IN LISTS lines)
      if(ARGC EQUAL 3 OR NOT "${file}: ${line}" MATCHES "${ARGV3}")
        message(SEND_ERROR "${file}: ${line}\n${reason}")
      endif()
    endforeach()
  endforeach()
endfunction()

set(include "^ *# *include *")
set(own_header "${include}(\"|<(core|io|models|runtime|tests|benchmarks)/)")

forbid(core "${own_header}" "core/ uses nothing else of the tree" "\"core/")
forbid(io "${own_header}" "io/ uses only core/" "\"(core|io)/")
forbid(models "${own_header}" "models/ uses only core/" "\"(core|models)/")
# Within models/, each folder builds only on those before it.
set(earlier)
foreach(folder ir ops plan passes backends)
  list(APPEND earlier ${folder})
  list(JOIN earlier "|" allowed)
  forbid(models/${folder} "${include}\"models/" "models/${folder}/ uses only ${allowed}" "\"models/(${allowed})/")
endforeach()
forbid(models/weights "${include}\"models/" "models/weights/ uses only ir" "\"models/(ir|weights)/")
forbid(models/frontends "${include}\"models/" "front ends only make graphs" "\"models/(ir|ops|frontends)/")
forbid(runtime "${own_header}" "runtime/ uses only core/, io/ and models/" "\"(core|io|models|runtime)/")

foreach(folder core io models)
  forbid(${folder} "${include}<(mpi|nccl)|MPI_[A-Z]" "only runtime/ knows of MPI and NCCL")
endforeach()
foreach(folder core io models runtime)
  forbid(${folder} "${include}.*\\.\\./" "headers are named from the root")
endforeach()
forbid(runtime "(^|[^O])MPI_COMM_WORLD|[.>]world\\(\\)" "only start-up names all of the job's ranks; the rest is given a group"
       "^runtime/(cluster/mpi\\.[ch]pp|cli/main\\.cpp): ")
