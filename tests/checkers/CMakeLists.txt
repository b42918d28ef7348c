# One program, under each tool that a user may run on a program built against the ordinary library.
# A build that is sanitized throughout, or for another processor, cannot run under a second tool.
if(LOAM_SANITIZE OR CMAKE_CROSSCOMPILING)
  return()
endif()

add_executable(asan_test checkers_test.c)
target_link_libraries(asan_test PRIVATE loam_test_support -fsanitize=address)
target_compile_options(asan_test PRIVATE -fsanitize=address)
add_test(NAME asan_test COMMAND asan_test)
set_tests_properties(asan_test PROPERTIES ENVIRONMENT ASAN_OPTIONS=detect_stack_use_after_return=1)

find_program(LOAM_VALGRIND valgrind REQUIRED)
add_executable(valgrind_test checkers_test.c)
target_link_libraries(valgrind_test PRIVATE loam_test_support)
add_test(NAME valgrind_test
         COMMAND ${LOAM_VALGRIND} --quiet --error-exitcode=1 --leak-check=full --fair-sched=yes
                 $<TARGET_FILE:valgrind_test>)
