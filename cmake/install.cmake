# `cmake --install` and `cpack`. The component "runtime" is all that a device needs; "tools" tunes
# and compiles.

install(TARGETS kerntune-worker COMPONENT runtime)
install(TARGETS runtime EXPORT KerntuneRuntime COMPONENT runtime)
if(NOT KT_RUNTIME_ONLY)
  install(TARGETS kerntune compiler EXPORT KerntuneTools COMPONENT tools)
  install(DIRECTORY configs/ DESTINATION share/kerntune COMPONENT tools)
endif()
if(SKBUILD)
  return()
endif()

set(cmake_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Kerntune)
set(pkgconfig_folder ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# Paths are relative to the file, so that an installation can move.
function(kt_install_pkgconfig name component description requires private)
  file(RELATIVE_PATH includes ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(cmake/kerntune.pc.in kerntune-${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/kerntune-${name}.pc DESTINATION ${pkgconfig_folder}
          COMPONENT ${component})
endfunction()

include(CMakePackageConfigHelpers)
write_basic_package_version_file(KerntuneConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS runtime_static EXPORT KerntuneRuntime COMPONENT runtime)
install(DIRECTORY include/ TYPE INCLUDE COMPONENT runtime PATTERN compiler.h EXCLUDE)
install(EXPORT KerntuneRuntime NAMESPACE Kerntune:: DESTINATION ${cmake_folder} COMPONENT runtime)
install(FILES cmake/KerntuneConfig.cmake cmake/KerntuneCompile.cmake
        ${PROJECT_BINARY_DIR}/KerntuneConfigVersion.cmake DESTINATION ${cmake_folder} COMPONENT runtime)
kt_install_pkgconfig(runtime runtime "Runs models that Kerntune has compiled" ""
                     "${OpenMP_C_FLAGS} -pthread -ldl -lm")
set(CPACK_COMPONENTS_ALL runtime)

if(NOT KT_RUNTIME_ONLY)
  list(APPEND CPACK_COMPONENTS_ALL tools)
  install(FILES include/kerntune/compiler.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/kerntune
          COMPONENT tools)
  install(EXPORT KerntuneTools NAMESPACE Kerntune:: DESTINATION ${cmake_folder} COMPONENT tools)
  kt_install_pkgconfig(compiler tools "Tunes and compiles ONNX models" kerntune-runtime "")
  install(DIRECTORY docs TYPE DOC COMPONENT tools)
  install(FILES README.md TYPE DOC COMPONENT tools)
  if(NOT CMAKE_CROSSCOMPILING)
    add_custom_command(OUTPUT kerntune.1 kerntune.bash DEPENDS kerntune
                       COMMAND kerntune --man > kerntune.1
                       COMMAND kerntune --completion > kerntune.bash)
    add_custom_target(manual ALL DEPENDS kerntune.1 kerntune.bash)
    install(FILES ${PROJECT_BINARY_DIR}/kerntune.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1
            COMPONENT tools)
    install(FILES ${PROJECT_BINARY_DIR}/kerntune.bash RENAME kerntune
            DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions COMPONENT tools)
  endif()
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME kerntune)
set(CPACK_PACKAGE_CONTACT "The Kerntune project" CACHE STRING "The packages' Maintainer field")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "autotuning compiler for ONNX models")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${PROJECT_BINARY_DIR}) # The runtime library is there.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "ocl-icd-libopencl1, libdlpack-dev")
set(CPACK_DEBIAN_RUNTIME_DESCRIPTION "The library that runs compiled models, and the worker.")
set(CPACK_DEBIAN_TOOLS_DESCRIPTION "The kerntune command, and the library that tunes and compiles.")
set(CPACK_DEBIAN_TOOLS_PACKAGE_DEPENDS "kerntune-runtime (= ${PROJECT_VERSION})")
if(KT_LLVM_MAJOR)
  string(APPEND CPACK_DEBIAN_TOOLS_PACKAGE_DEPENDS ", lld-${KT_LLVM_MAJOR}")
endif()
include(CPack)
