# Programs that are built against the drop-in for libgc.
if(NOT TARGET loam_gc)
  return()
endif()

add_executable(example_libgc_trees trees.c)
target_link_libraries(example_libgc_trees PRIVATE loam_gc loam_gc_headers)
set_target_properties(example_libgc_trees PROPERTIES OUTPUT_NAME trees)

# ThreadSanitizer holds back the signal that stops threads, and libgc's clients never poll.
if(LOAM_TESTS AND NOT LOAM_SANITIZE MATCHES "thread")
  add_test(NAME libgc_trees_example COMMAND example_libgc_trees exact 14)
  set_tests_properties(libgc_trees_example PROPERTIES
    PASS_REGULAR_EXPRESSION "^the old tree has 32767 nodes of 16 bytes\n$")
endif()
