kt_library(kt_protocol worker/protocol.c)
target_link_libraries(kt_protocol PUBLIC kt_ir)

file(GLOB worker_sources CONFIGURE_DEPENDS worker/*.c worker/kernels/*.c)
list(FILTER worker_sources EXCLUDE REGEX "/(main|protocol)\\.c$")
add_library(kt_worker STATIC ${worker_sources})
target_link_libraries(kt_worker PUBLIC kt_protocol kt_ir kt_runtime)
add_executable(kerntune-worker worker/main.c)
target_link_libraries(kerntune-worker PRIVATE kt_worker)

if(KT_RUNTIME_ONLY)
  return()
endif()

# The presets are built in, as rows of {name, text}.
file(GLOB presets CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/configs/presets/*.json)
set(rows "")
foreach(path ${presets})
  get_filename_component(name ${path} NAME_WE)
  file(READ ${path} text HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" text "${text}")
  string(APPEND rows "{\"${name}\", \"${text}\"},\n")
endforeach()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${presets})
file(GENERATE OUTPUT presets.inc CONTENT "${rows}")

find_library(KT_XGBOOST xgboost REQUIRED)
kt_library(kt_tuner *.c tasks/*.c search/*.c measure/*.c model/*.c kernels/*.c)
target_include_directories(kt_tuner PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(kt_tuner PRIVATE -fno-math-errno) # so that square roots are vectorised
target_link_libraries(kt_tuner PUBLIC kt_compiler kt_protocol kt_spec PRIVATE ${KT_XGBOOST})
