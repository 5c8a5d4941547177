pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# Each tests/FOLDER/test_NAME.c is a cmocka program, linked with the helpers in support/.
kt_library(kt_test_support support/*.c)
target_link_libraries(kt_test_support PUBLIC kt_api kt_worker PkgConfig::CMOCKA)
if(KT_LLVM_PROGRAMS) # Its linker takes a fraction of the time.
  target_link_options(kt_test_support INTERFACE -B${KT_LLVM_PROGRAMS} -fuse-ld=lld)
endif()

file(GLOB_RECURSE programs CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.c)
foreach(source ${programs})
  string(REGEX REPLACE "test_|\\.c$" "" name ${source})
  string(MAKE_C_IDENTIFIER test_${name} program)
  add_executable(${program} ${source})
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(${program} PRIVATE kt_test_support)
  add_test(NAME ${name} COMMAND ${program})
endforeach()

add_executable(check_ranges compiler/check_ranges.c)
set_target_properties(check_ranges PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(check_ranges PRIVATE kt_test_support)

# pytest(NAME SCRIPT...): the scripts drive the built programs. They share a process, which takes a
# second to start, and its fixtures.
function(pytest name)
  add_test(NAME ${name} COMMAND ${KT_PYTHON} -B -m pytest -q -p no:cacheprovider ${ARGN}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  list(LENGTH ARGN cost)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT KERNTUNE_BUILD=${PROJECT_BINARY_DIR}
                       COST ${cost})
endfunction()

# The test FOLDER.py is all of tests/FOLDER/test_*.py. Those that feed the parsers and the importer
# are apart, as FOLDER/inputs.py.
set(input_scripts bad_input files nodes operators packed_weights random_graphs random_ranges
                  control_flow spaces results loading fixtures text)
list(JOIN input_scripts "|" input_pattern)
set(input_pattern "^(compiler|spec|runtime|formats|cli)/test_(${input_pattern})\\.py$")
file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.py)
list(TRANSFORM scripts REPLACE "(/.*|\\.py)$" "" OUTPUT_VARIABLE folders)
list(REMOVE_DUPLICATES folders)
foreach(folder ${folders})
  set(others ${scripts})
  list(FILTER others INCLUDE REGEX "^${folder}(/|\\.py$)")
  set(inputs ${others})
  list(FILTER inputs INCLUDE REGEX ${input_pattern})
  list(FILTER others EXCLUDE REGEX ${input_pattern})
  if(inputs)
    pytest(${folder}/inputs.py ${inputs})
    set_tests_properties(${folder}/inputs.py PROPERTIES LABELS sanitized)
  endif()
  if(others)
    pytest(${folder}.py ${others})
  endif()
endforeach()

add_subdirectory(fuzz)
include(gpu/devices.cmake)
include(schedules/levels.cmake)
include(runtime/allocations.cmake)

# What ./dev test runs under the sanitizers, where starting a program takes ten times as long: the C
# tests, and the scripts that feed the parsers and the importer. The scripts skip some cases there,
# so only the C tests are labelled `once`, and need no run without them.
get_property(all_tests DIRECTORY PROPERTY TESTS)
list(FILTER all_tests EXCLUDE REGEX "\\.py$|^(pocl|oclgrind|x86-64|avxvnni|standin/gpu_warps)")
set_tests_properties(${all_tests} PROPERTIES LABELS "sanitized;once")

# tests/install, tests/compat and bench/ build these themselves. This lists them for clang-tidy.
add_library(examples OBJECT EXCLUDE_FROM_ALL ../examples/embed/infer.c ../examples/embed/tune.c
            ../examples/kernels/ask.c ../examples/kernels/run_product.c ../examples/kernels/run_stencil.c
            ../examples/kernels/stencil.c compat/added_knob.c ../bench/support/peaks.c)
file(GENERATE OUTPUT stencil_tuned.h CONTENT
     "#define TILE_WIDTH 16\n#define TILE_HEIGHT 16\n#define SEPARABLE 0\n#define SCHEDULE static\n")
file(GENERATE OUTPUT product_tuned.h CONTENT
     "#define GROUP_X 8\n#define GROUP_Y 8\n#define WIDTH 1\n#define ROWS 1\n")
target_include_directories(examples PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(examples PRIVATE OpenMP::OpenMP_C)
