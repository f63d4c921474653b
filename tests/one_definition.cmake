# usage: cmake -DOUTPUT=FILE -DSOURCES=LIST -P tests/one_definition.cmake
# Writes a source that does not compile if two of the product's classes have one qualified name. The linker would take
# their members for the same functions without a word. The source includes every header, and then defines an empty
# namesake of each class that another file defines outside an unnamed namespace.
cmake_minimum_required(VERSION 3.25)

set(includes "")
set(namesakes "")
# clang-format starts these lines in the first column, and closes each namespace with a comment.
set(opening "^(inline )?namespace( [A-Za-z0-9_:]+)? {")
set(closing "^}  // namespace")
set(class "^(struct|class|union|enum|enum class|enum struct) +(alignas\\(.*\\) |\\[\\[.*\\]\\] )?")
string(APPEND class "([A-Za-z0-9_]+(::[A-Za-z0-9_]+)*)( final)?( {| :|$)")
foreach(file IN LISTS SOURCES)
  if(file MATCHES "\\.hpp$")
    string(APPEND includes "#include \"${file}\"\n")
    continue()
  endif()
  file(STRINGS "${file}" lines REGEX "^(inline namespace|namespace|struct|class|union|enum|}  // namespace)" ENCODING UTF-8)
  # The depth within unnamed namespaces.
  set(hidden 0)
  foreach(line IN LISTS lines)
    if(line MATCHES "^namespace {" OR (hidden AND line MATCHES "${opening}"))
      math(EXPR hidden "${hidden} + 1")
    elseif(hidden AND line MATCHES "${closing}")
      math(EXPR hidden "${hidden} - 1")
    elseif(hidden)
      continue()
    elseif(line MATCHES "${opening}|${closing}")
      string(APPEND namesakes "${CMAKE_MATCH_0}\n")
    elseif(line MATCHES "${class}")
      string(APPEND namesakes "#line 1 \"${file}\"\nstruct ${CMAKE_MATCH_3} {};\n")
    endif()
  endforeach()
  if(hidden)
    message(FATAL_ERROR "${file}: an unnamed namespace does not end with the line `}  // namespace`")
  endif()
endforeach()
file(WRITE "${OUTPUT}" "${includes}${namesakes}")
