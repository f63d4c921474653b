# Finds a library that has no CMake package, together with the header of that very copy.

# Sets `result` to the folder of `header` in the installation that `library` is part of, or to FALSE.
function(hpctrain_find_header_beside result library header)
  file(REAL_PATH "${library}" resolved)
  foreach(file IN ITEMS "${library}" "${resolved}")
    # The library is in PREFIX/lib, or in a folder below that, as on Debian.
    foreach(up IN ITEMS ../.. ../../..)
      foreach(folder IN ITEMS include include/${CMAKE_LIBRARY_ARCHITECTURE})
        cmake_path(SET candidate NORMALIZE "${file}/${up}/${folder}")
        if(EXISTS "${candidate}/${header}")
          set(${result} "${candidate}" PARENT_SCOPE)
          return()
        endif()
      endforeach()
    endforeach()
  endforeach()
  set(${result} FALSE PARENT_SCOPE)
endfunction()

# The validator of hpctrain_import, whose variables it reads. A header that the user has named suits any library.
function(hpctrain_has_header result library)
  hpctrain_find_header_beside(folder "${library}" "${header}")
  if(NOT folder AND NOT ${name}_INCLUDE_DIR)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

# hpctrain_import(NAME HEADER NAMES library... [ROOTS folder...] [HINTS folder...])
# Makes the target NAME, or adds it to `missing`. ROOTS come before CMAKE_PREFIX_PATH, and HINTS after it.
function(hpctrain_import name header)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "NAMES;ROOTS;HINTS")
  # A wheel has only libNAME.so.N, so without NAMES_PER_DIR the system's libNAME.so would win over it.
  set(search NAMES ${arg_NAMES} NAMES_PER_DIR PATH_SUFFIXES lib lib64 VALIDATOR hpctrain_has_header)
  find_library(${name}_LIBRARY ${search} HINTS ${arg_ROOTS} NO_DEFAULT_PATH)
  find_library(${name}_LIBRARY ${search} HINTS ${arg_HINTS})
  if(${name}_LIBRARY AND NOT ${name}_INCLUDE_DIR)
    hpctrain_find_header_beside(folder "${${name}_LIBRARY}" "${header}")
    set(${name}_INCLUDE_DIR "${folder}" CACHE PATH "The folder of ${header}" FORCE)
  endif()
  if(${name}_INCLUDE_DIR AND ${name}_LIBRARY)
    add_library(${name} SHARED IMPORTED)
    set_target_properties(${name} PROPERTIES
      IMPORTED_LOCATION "${${name}_LIBRARY}" INTERFACE_INCLUDE_DIRECTORIES "${${name}_INCLUDE_DIR}")
  else()
    set(missing ${missing} ${name} PARENT_SCOPE)
  endif()
endfunction()
