# This test counts the project's allocations, and fails them.
foreach(function malloc calloc aligned_alloc free mmap munmap)
  target_link_options(test_runtime_embedding PRIVATE LINKER:--wrap=${function})
endforeach()
target_compile_definitions(test_runtime_embedding PRIVATE
                           KT_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/formats")
