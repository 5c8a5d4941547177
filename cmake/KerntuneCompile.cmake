# kerntune_compile(NAME MODEL file.onnx [OUTPUT file.ktm] [TARGET target] [THREADS n]
#                  [DB log...] [REQUIRE_TUNED] [STRICT] [OPTIONS option...] [DEPENDS file...])
#
# Adds the target NAME to the default build. It compiles the model to OUTPUT, by default NAME.ktm in
# the current binary folder, and again whenever the model, a log or Kerntune changes. When
# cross-compiling, KERNTUNE_PROGRAM is the kerntune of the machine that builds.
function(kerntune_compile name)
  cmake_parse_arguments(PARSE_ARGV 1 given "REQUIRE_TUNED;STRICT" "MODEL;OUTPUT;TARGET;THREADS"
                        "DB;OPTIONS;DEPENDS")
  if(NOT given_MODEL OR given_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "kerntune_compile takes NAME MODEL file.onnx, and then OUTPUT, TARGET, "
                        "THREADS, DB, REQUIRE_TUNED, STRICT, OPTIONS or DEPENDS")
  endif()
  if(TARGET Kerntune::kerntune AND NOT CMAKE_CROSSCOMPILING)
    set(program $<TARGET_FILE:Kerntune::kerntune>)
  else()
    find_program(KERNTUNE_PROGRAM kerntune REQUIRED NO_CMAKE_FIND_ROOT_PATH)
    set(program ${KERNTUNE_PROGRAM})
  endif()
  if(NOT given_OUTPUT)
    set(given_OUTPUT ${name}.ktm)
  endif()
  get_filename_component(model "${given_MODEL}" ABSOLUTE)
  get_filename_component(output "${given_OUTPUT}" ABSOLUTE BASE_DIR ${CMAKE_CURRENT_BINARY_DIR})
  set(inputs "${model}" ${given_DEPENDS})
  set(options ${given_OPTIONS})
  foreach(log IN LISTS given_DB)
    get_filename_component(log "${log}" ABSOLUTE)
    list(APPEND inputs "${log}")
    list(APPEND options --db "${log}")
  endforeach()
  if(NOT given_DB)
    list(APPEND options --db /dev/null) # A build does not depend on $KERNTUNE_DB.
  endif()
  if(given_TARGET)
    list(APPEND options --target "${given_TARGET}")
  endif()
  if(given_THREADS)
    list(APPEND options --threads ${given_THREADS})
  endif()
  if(given_REQUIRE_TUNED)
    list(APPEND options --require-tuned)
  endif()
  if(given_STRICT)
    list(APPEND options --strict)
  endif()
  add_custom_command(OUTPUT "${output}" DEPENDS ${inputs} ${program}
                     COMMAND ${program} compile "${model}" -o "${output}" ${options} VERBATIM)
  add_custom_target(${name} ALL DEPENDS "${output}")
endfunction()

# kerntune_header(NAME SPECIFICATION file.json [HEADER tuned.h] [PROBLEM_SIZE 512x512] ...)
#
# Adds the interface library NAME. A target that links it can include HEADER, by default NAME.h,
# which has a #define for each parameter of the specification's kernel. The further arguments are
# those of kerntune_compile; list under DEPENDS the files that the kernel includes.
function(kerntune_header name)
  cmake_parse_arguments(PARSE_ARGV 1 given "REQUIRE_TUNED"
                        "SPECIFICATION;HEADER;PROBLEM_SIZE;TARGET;THREADS" "DB;OPTIONS;DEPENDS")
  if(NOT given_SPECIFICATION OR given_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "kerntune_header takes NAME SPECIFICATION file.json, and then HEADER, "
                        "PROBLEM_SIZE, TARGET, THREADS, DB, REQUIRE_TUNED, OPTIONS or DEPENDS")
  endif()
  if(NOT given_HEADER)
    set(given_HEADER ${name}.h)
  endif()
  get_filename_component(specification "${given_SPECIFICATION}" ABSOLUTE)
  get_filename_component(beside "${specification}" DIRECTORY)
  file(READ "${specification}" text)
  string(JSON kernel ERROR_VARIABLE absence GET "${text}" KernelSpecification KernelFile)
  if(NOT absence)
    get_filename_component(kernel "${kernel}" ABSOLUTE BASE_DIR "${beside}")
    list(APPEND given_DEPENDS "${kernel}")
  endif()
  if(given_PROBLEM_SIZE)
    list(APPEND given_OPTIONS --problem-size ${given_PROBLEM_SIZE})
  endif()
  if(given_REQUIRE_TUNED)
    list(APPEND given_OPTIONS --require-tuned)
  endif()
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}_include")
  file(MAKE_DIRECTORY "${folder}")
  kerntune_compile(${name}_lookup MODEL "${specification}" OUTPUT "${folder}/${given_HEADER}"
                   TARGET ${given_TARGET} THREADS ${given_THREADS} DB ${given_DB}
                   OPTIONS ${given_OPTIONS} DEPENDS ${given_DEPENDS})
  add_library(${name} INTERFACE)
  target_include_directories(${name} INTERFACE "${folder}")
  add_dependencies(${name} ${name}_lookup)
endfunction()
