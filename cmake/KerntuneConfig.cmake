# find_package(Kerntune) gives Kerntune::runtime, Kerntune::runtime_static and kerntune_compile().
# With the tools installed, it also gives Kerntune::compiler and the program Kerntune::kerntune.
include(${CMAKE_CURRENT_LIST_DIR}/KerntuneRuntime.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/KerntuneTools.cmake OPTIONAL)
include(${CMAKE_CURRENT_LIST_DIR}/KerntuneCompile.cmake)
