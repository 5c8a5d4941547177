# The same kernels for the older x86 levels, which have narrower vectors, no masks or no FMA.
# tests/compiler runs NEON code under QEMU.
if(KT_WITH_LLVM AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  file(READ /proc/cpuinfo processor)
  set(levels x86-64)
  if(processor MATCHES " avx2 ")
    list(APPEND levels x86-64-v3)
  endif()
  if(processor MATCHES " avx_vnni ")
    add_test(NAME avxvnni/schedules_integers COMMAND test_schedules_integers)
    set_tests_properties(avxvnni/schedules_integers PROPERTIES ENVIRONMENT
                         "KT_TEST_TARGET=llvm -mcpu=alderlake;KT_TEST_CASES=6;KT_TEST_SEED=3")
  endif()
  foreach(level ${levels})
    foreach(program schedules_random schedules_integers schedules_functions schedules_maps schedules_element_types
                    schedules_packed_weights schedules_blocks)
      add_test(NAME ${level}/${program} COMMAND test_${program})
      set_tests_properties(${level}/${program} PROPERTIES ENVIRONMENT
                           "KT_TEST_TARGET=llvm -mcpu=${level};KT_TEST_CASES=6;KT_TEST_SEED=2")
    endforeach()
  endforeach()
endif()
