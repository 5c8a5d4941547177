pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET GLOBAL libprotobuf-c)
find_program(KT_PROTOC_C protoc-c REQUIRED)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/onnx.pb-c.c ${generated}/onnx.pb-c.h
  COMMAND ${CMAKE_COMMAND} -E make_directory ${generated}
  COMMAND ${KT_PROTOC_C} --c_out=${generated} onnx.proto
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  DEPENDS onnx.proto)

kt_library(kt_onnx *.c ../ops/*.c)
target_sources(kt_onnx PRIVATE ${generated}/onnx.pb-c.c)
target_include_directories(kt_onnx SYSTEM PRIVATE ${generated})
target_link_libraries(kt_onnx PUBLIC kt_graph PRIVATE PkgConfig::PROTOBUF_C)
