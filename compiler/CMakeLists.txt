kt_library(kt_compiler *.c partition/*.c layout/*.c select/*.c plan/*.c codegen/*.c codegen/gpu/*.c)
target_link_libraries(kt_compiler PUBLIC kt_onnx kt_schedules kt_runtime kt_db)

if(KT_WITH_LLVM)
  find_program(KT_LLVM_CONFIG NAMES llvm-config-19 llvm-config-20 llvm-config-21 llvm-config-22
               llvm-config REQUIRED)
  foreach(fact version includedir libdir bindir libs)
    execute_process(COMMAND ${KT_LLVM_CONFIG} --link-shared --${fact} OUTPUT_VARIABLE llvm_${fact}
                    OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  endforeach()
  if(llvm_version VERSION_LESS 19)
    message(FATAL_ERROR "Kerntune needs LLVM 19 or later (Debian: llvm-19-dev), not ${llvm_version}")
  endif()
  string(REGEX MATCH "^[0-9]+" major ${llvm_version})
  # Intrinsics change between versions without a word from the C compiler.
  if(major GREATER 22)
    message(WARNING "Kerntune is known to work with LLVM 19 to 22, and kernels may fail with "
                    "${llvm_version}. Run the tests, or give -DKT_LLVM_CONFIG=llvm-config-19")
  endif()
  set(KT_LLVM_MAJOR ${major} PARENT_SCOPE)
  set(KT_LLVM_PROGRAMS ${llvm_bindir} PARENT_SCOPE)
  file(GLOB llvm_sources CONFIGURE_DEPENDS codegen/llvm/*.c)
  target_sources(kt_compiler PRIVATE ${llvm_sources})
  target_include_directories(kt_compiler SYSTEM PRIVATE ${llvm_includedir})
  target_compile_definitions(kt_compiler PUBLIC KT_WITH_LLVM PRIVATE KT_LINKER="${llvm_bindir}/ld.lld")
  target_link_directories(kt_compiler PUBLIC ${llvm_libdir})
  target_link_libraries(kt_compiler PRIVATE ${llvm_libs})
  # An installation must still find an LLVM that is not the system's.
  if(NOT llvm_libdir MATCHES "^/usr/lib")
    target_link_options(kt_compiler INTERFACE LINKER:-rpath,${llvm_libdir})
  endif()
endif()
