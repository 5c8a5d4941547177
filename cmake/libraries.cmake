# The libraries that programs link, made of the objects of the project's folders.

function(kt_public_library name kind file)
  list(TRANSFORM ARGN REPLACE "(.+)" "$<TARGET_OBJECTS:\\1>" OUTPUT_VARIABLE objects)
  add_library(${name} ${kind} ${objects})
  add_library(Kerntune::${name} ALIAS ${name})
  set_target_properties(${name} PROPERTIES OUTPUT_NAME ${file} LINKER_LANGUAGE C)
  target_include_directories(${name} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                             $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  if(kind STREQUAL SHARED)
    target_link_options(${name} PRIVATE LINKER:--as-needed,--gc-sections)
    # A wheel cannot hold links, and the soname never changes: see docs/formats.md.
    if(NOT SKBUILD)
      set_target_properties(${name} PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
    endif()
  endif()
endfunction()

set(runtime_needs OpenMP::OpenMP_C Threads::Threads ${CMAKE_DL_LIBS} m)
kt_public_library(runtime SHARED kerntune_runtime kt_runtime kt_base)
target_link_libraries(runtime PRIVATE ${runtime_needs})

# Plain names, so that a project in C++ alone needs to find nothing more.
kt_public_library(runtime_static STATIC kerntune_runtime kt_runtime kt_base)
target_link_libraries(runtime_static PRIVATE ${OpenMP_C_LIB_NAMES} ${CMAKE_DL_LIBS} m)

if(NOT KT_RUNTIME_ONLY)
  kt_public_library(compiler SHARED kerntune_compiler kt_api)
  # It has a private copy of what it needs of the runtime, so each symbol has one home.
  target_link_libraries(compiler PRIVATE kt_tuner PUBLIC runtime)
  target_link_options(compiler PRIVATE LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/compiler.map)
  set_target_properties(compiler PROPERTIES INSTALL_RPATH $ORIGIN)
endif()
