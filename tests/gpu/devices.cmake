# Runs the suite that every back end must pass on PoCL, under Oclgrind, and on the stand-in CUDA
# driver. What this machine lacks is left out; `./dev test` installs all of it.
set(KT_CUDA_WHEELS "" CACHE PATH "Where pip put NVIDIA's packages of requirements/cuda.txt")
set(gpu_folder ${CMAKE_CURRENT_BINARY_DIR}/gpu)
file(MAKE_DIRECTORY ${gpu_folder})

# suite(DEVICE ENVIRONMENT...): the tests are named DEVICE/PROGRAM.
function(suite device)
  foreach(program gpu_drivers gpu_operations gpu_templates gpu_warps gpu_tensor_cores
                  schedules_absent_terms schedules_random
                  schedules_sums)
    if(TARGET test_${program})
      add_test(NAME ${device}/${program} COMMAND test_${program})
      set_tests_properties(${device}/${program} PROPERTIES ENVIRONMENT "${ARGN}"
                           FAIL_REGULAR_EXPRESSION "${complaint}")
    endif()
  endforeach()
endfunction()

# catches(DEVICE FAULT WORDS ENVIRONMENT...): the device reports a kernel that has the fault.
function(catches device fault words)
  add_test(NAME ${device}/catches_${fault} COMMAND faulty ${fault})
  set_tests_properties(${device}/catches_${fault} PROPERTIES ENVIRONMENT "${ARGN}"
                       PASS_REGULAR_EXPRESSION "${words}")
endfunction()

foreach(program faulty soak)
  add_executable(${program} gpu/${program}.c)
  target_link_libraries(${program} PRIVATE kt_test_support)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${gpu_folder})
endforeach()

# Every report of Oclgrind's names the kernel like this. It does not fail the program.
set(complaint "Kernel: k[0-9]")
# The sanitizer misreads the thread-local storage of libraries that are opened at run time.
set(foreign_leaks LSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/gpu/leaks.txt
    ASAN_OPTIONS=intercept_tls_get_addr=0)

find_path(OPENCL_HEADERS CL/cl.h)
if(OPENCL_HEADERS)
  add_library(opencl_headers OBJECT gpu/headers/opencl.c)
  target_include_directories(opencl_headers SYSTEM PRIVATE ${OPENCL_HEADERS})
endif()

find_library(OPENCL_LOADER OpenCL)
if(OPENCL_HEADERS AND OPENCL_LOADER)
  add_library(mock_opencl MODULE gpu/mock_opencl.c)
  target_compile_definitions(mock_opencl PRIVATE KT_ICD_LOADER="${OPENCL_LOADER}")
  target_include_directories(mock_opencl SYSTEM PRIVATE ${OPENCL_HEADERS})
  target_link_libraries(mock_opencl PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(mock_opencl PROPERTIES C_VISIBILITY_PRESET default
                        LIBRARY_OUTPUT_DIRECTORY ${gpu_folder})
endif()

find_file(POCL pocl.icd PATHS /etc/OpenCL/vendors NO_DEFAULT_PATH)
if(POCL)
  suite(pocl KT_TEST_TARGET=opencl OCL_ICD_VENDORS=${POCL} POCL_CACHE_DIR=${gpu_folder}/pocl
        ${foreign_leaks})
endif()

find_file(OCLGRIND liboclgrind-rt-icd.so PATHS /usr/lib/oclgrind /usr/local/lib NO_DEFAULT_PATH)
if(OCLGRIND)
  # Its optimiser can make a switch on two bits, which its interpreter then gets wrong.
  set(oclgrind OCLGRIND_BUILD_OPTIONS=-cl-opt-disable KT_TEST_TARGET=opencl OCL_ICD_VENDORS=${OCLGRIND} OCLGRIND_DATA_RACES=1
      OCLGRIND_MAX_WGSIZE=1024 OCLGRIND_LOCAL_MEM_SIZE=49152 OCLGRIND_COMPUTE_UNITS=40
      OCLGRIND_NUM_THREADS=1 KT_TEST_TERMS=30000 ${foreign_leaks})
  suite(oclgrind ${oclgrind})
  catches(oclgrind race "data race.*${complaint}" ${oclgrind})
  catches(oclgrind bounds "Invalid write.*${complaint}" ${oclgrind})
endif()

# The Python tests find each NVRTC's folder as gpu/nvrtc-VERSION.
set(toolkits ${KT_CUDA_WHEELS}/nvidia/cu13 ${KT_CUDA_WHEELS}/nvidia/cuda_nvrtc $ENV{CUDA_HOME}
    /usr/local/cuda)
foreach(version 12 13)
  find_path(NVRTC_${version} libnvrtc.so.${version} PATHS ${toolkits} PATH_SUFFIXES lib lib64
            NO_DEFAULT_PATH NO_CACHE)
  file(REMOVE ${gpu_folder}/nvrtc-${version})
  if(NVRTC_${version})
    file(CREATE_LINK ${NVRTC_${version}} ${gpu_folder}/nvrtc-${version} SYMBOLIC)
    set(nvrtc ${NVRTC_${version}}/libnvrtc.so.${version})
  endif()
endforeach()

find_path(CUDA_HEADERS cuda.h PATHS ${toolkits} PATH_SUFFIXES include NO_DEFAULT_PATH NO_CACHE)
if(CUDA_HEADERS AND nvrtc)
  add_library(cuda_headers OBJECT gpu/headers/cuda.c gpu/headers/nvrtc.c)
  target_include_directories(cuda_headers SYSTEM PRIVATE ${CUDA_HEADERS})

  file(GLOB sources CONFIGURE_DEPENDS gpu/standin/*.c)
  add_library(standin SHARED ${sources})
  target_include_directories(standin SYSTEM PRIVATE ${CUDA_HEADERS})
  target_compile_options(standin PRIVATE -frounding-math)
  target_link_libraries(standin PRIVATE m)
  set_target_properties(standin PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                        LIBRARY_OUTPUT_DIRECTORY ${gpu_folder}/standin)

  set(standin KT_TEST_TARGET=cuda LD_LIBRARY_PATH=${gpu_folder}/standin KERNTUNE_NVRTC=${nvrtc}
      KT_TEST_TERMS=100000 ${foreign_leaks})
  suite(standin ${standin})
  # Any test of tests/compiler runs on a GPU so. These are the ones that the host takes part in.
  add_test(NAME standin/control_flow.py WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
           COMMAND ${KT_PYTHON} -B -m pytest -q -p no:cacheprovider compiler/test_control_flow.py
                   compiler/test_recurrent.py -k "any_length or grow or random_programs")
  set_tests_properties(standin/control_flow.py PROPERTIES ENVIRONMENT
                       "${standin};KERNTUNE_TEST_TARGET=cuda;KERNTUNE_BUILD=${PROJECT_BINARY_DIR}")
catches(standin bounds CUDA_ERROR_ILLEGAL_ADDRESS ${standin})
endif()
