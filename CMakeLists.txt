cmake_minimum_required(VERSION 3.22)
project(Kerntune VERSION 0.1.0 LANGUAGES C)

option(KT_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(KT_FUZZ "Build the fuzzers in tests/fuzz; needs clang and KT_PYTHON" OFF)
option(KT_WITH_LLVM "Generate CPU code; without it, only GPU targets compile" ON)
option(KT_RUNTIME_ONLY "Build just the runtime and the worker, which need no LLVM or SQLite" OFF)
option(KT_WERROR "Treat warnings as errors" OFF)
set(KT_PYTHON "" CACHE FILEPATH "A Python with numpy, onnx and pytest; given, the tests are built")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_compile_definitions(_GNU_SOURCE KT_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -Wno-missing-field-initializers -ffp-contract=off -ffunction-sections)
if(KT_WERROR)
  add_compile_options(-Werror)
endif()
# Not every toolchain works round the Cortex-A53's errata by default.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  add_compile_options(-mfix-cortex-a53-835769)
  add_link_options(LINKER:--fix-cortex-a53-843419)
endif()
if(KT_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()
if(KT_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
  add_compile_definitions(__SANITIZE_ADDRESS__) # As GCC does by itself.
endif()
include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)

include(GNUInstallDirs)
if(ANDROID)
  # A phone has no libomp.so, which FindOpenMP would link by its path. Clang heeds -static-openmp
  # only beside -fopenmp.
  set(OpenMP_C_LIB_NAMES -fopenmp -static-openmp)
  list(JOIN OpenMP_C_LIB_NAMES " " OpenMP_C_FLAGS)
  add_library(OpenMP::OpenMP_C INTERFACE IMPORTED)
  target_compile_options(OpenMP::OpenMP_C INTERFACE -fopenmp)
  target_link_options(OpenMP::OpenMP_C INTERFACE ${OpenMP_C_LIB_NAMES})
else()
  find_package(OpenMP REQUIRED)
endif()
find_package(Threads REQUIRED)

# These two are only headers, so when cross-compiling, the copies of the machine that builds serve.
# Links keep the rest of that machine's headers out.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/headers/dlpack)
foreach(header xxhash.h dlpack/dlpack.h)
  string(MAKE_C_IDENTIFIER KT_${header} variable)
  string(TOUPPER ${variable} variable)
  find_file(${variable} ${header} PATHS /usr/include NO_CMAKE_FIND_ROOT_PATH)
  if(NOT ${variable})
    message(FATAL_ERROR "${header} is missing; on Debian, install libxxhash-dev and libdlpack-dev")
  endif()
  file(CREATE_LINK ${${variable}} ${PROJECT_BINARY_DIR}/headers/${header} SYMBOLIC)
endforeach()
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/headers)

# A static library of every C file that matches the patterns after `name`.
function(kt_library name)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  add_library(${name} STATIC ${sources})
endfunction()

kt_library(kt_base base/*.c)
target_link_libraries(kt_base PUBLIC m Threads::Threads)

kt_library(kt_runtime runtime/*.c runtime/*/*.c)
target_link_libraries(kt_runtime PUBLIC kt_base OpenMP::OpenMP_C Threads::Threads ${CMAKE_DL_LIBS})

kt_library(kt_ir ir/*.c)
target_link_libraries(kt_ir PUBLIC kt_base)

add_subdirectory(tuner)

if(NOT KT_RUNTIME_ONLY)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET sqlite3)
  pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

  kt_library(kt_schedules schedules/*.c schedules/*/*.c schedules/*/*/*.c)
  target_link_libraries(kt_schedules PUBLIC kt_ir)

  kt_library(kt_db db/*.c)
  target_link_libraries(kt_db PUBLIC kt_base PkgConfig::SQLITE PkgConfig::JANSSON)

  find_package(ZLIB REQUIRED)
  kt_library(kt_spec spec/*.c)
  target_link_libraries(kt_spec PUBLIC kt_base PkgConfig::JANSSON PRIVATE ZLIB::ZLIB)

kt_library(kt_graph compiler/graph/*.c)
  target_link_libraries(kt_graph PUBLIC kt_ir)

  add_subdirectory(compiler/onnx)
  add_subdirectory(compiler)
  add_subdirectory(api)
  add_subdirectory(cli)
endif()

include(cmake/libraries.cmake)
include(cmake/install.cmake)

if(KT_PYTHON AND NOT KT_RUNTIME_ONLY)
  enable_testing()
  add_subdirectory(tests)
endif()
