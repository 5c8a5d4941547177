# The libFuzzer program fuzz_NAME, from NAME.c and any further SOURCES and LIBRARIES.
function(kt_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 fuzzer "" "" "SOURCES;LIBRARIES")
  add_executable(fuzz_${name} ${name}.c fuzz.c ${fuzzer_SOURCES})
  target_link_libraries(fuzz_${name} PRIVATE ${fuzzer_LIBRARIES})
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  # Other builds only list them, for clang-tidy.
  if(NOT KT_FUZZ)
    set_target_properties(fuzz_${name} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endfunction()

kt_fuzzer(importer LIBRARIES kt_compiler kt_onnx)
kt_fuzzer(tensors SOURCES ${PROJECT_SOURCE_DIR}/api/running/npy.c LIBRARIES kt_onnx)
kt_fuzzer(loader LIBRARIES kt_runtime)
kt_fuzzer(protocol LIBRARIES kt_worker)
kt_fuzzer(target LIBRARIES kt_api)
kt_fuzzer(workload LIBRARIES kt_api)
kt_fuzzer(expression LIBRARIES kt_spec)
