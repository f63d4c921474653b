# protoc runs while configuring, since the linter needs the header without a build.
set(generated "${CMAKE_CURRENT_BINARY_DIR}/generated")
file(MAKE_DIRECTORY "${generated}.new" "${generated}")
execute_process(COMMAND "${PROTOC_PROGRAM}" "--cpp_out=${generated}.new" event.proto
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}" COMMAND_ERROR_IS_FATAL ANY)
foreach(name event.pb.h event.pb.cc)
  file(COPY_FILE "${generated}.new/${name}" "${generated}/${name}" ONLY_IF_DIFFERENT)
endforeach()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS event.proto "${PROTOC_PROGRAM}")

add_library(hpctrain_tensorboard STATIC event_log.cpp tf_record.cpp "${generated}/event.pb.cc")
target_include_directories(hpctrain_tensorboard SYSTEM PRIVATE "${generated}")
target_link_libraries(hpctrain_tensorboard PUBLIC hpctrain_output
  PRIVATE PkgConfig::protobuf nlohmann_json::nlohmann_json)
hpctrain_optimise(hpctrain_tensorboard 1)
