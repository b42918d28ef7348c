# The loam command, on small programs that misbehave on request. The files in samples/ were written
# by the first release, and must stay readable as they are.

if(NOT TARGET loam_cli)
  return()
endif()
add_executable(subject subject.c)
target_link_libraries(subject PRIVATE loam_static)

# What a test links in order to run the command on those programs.
add_library(loam_command_support STATIC figures.c)
target_link_libraries(loam_command_support PUBLIC loam_test_support loam_commands)
target_compile_definitions(loam_command_support PUBLIC SUBJECT="$<TARGET_FILE:subject>")
add_dependencies(loam_command_support subject loam_cli)

# Debian's libgc does not run under a sanitizer.
if(NOT LOAM_SANITIZE)
  find_library(LOAM_DEBIAN_GC gc REQUIRED)
  add_executable(libgc_subject libgc_subject.c)
  target_link_libraries(libgc_subject PRIVATE ${LOAM_DEBIAN_GC})
  target_compile_definitions(loam_command_support PUBLIC
    LIBGC_SUBJECT="$<TARGET_FILE:libgc_subject>")
  add_dependencies(loam_command_support libgc_subject)
endif()

file(GLOB sources CONFIGURE_DEPENDS *_test.c)
loam_add_tests(loam_command_support ${sources})

find_package(Python3 REQUIRED COMPONENTS Interpreter)

# It is about the amount of work, which a sanitizer only makes slow to count.
if(NOT LOAM_SANITIZE)
  add_executable(workload workload.c)
  target_link_libraries(workload PRIVATE loam_static)
  add_custom_target(advice_test)
  add_dependencies(advice_test loam_cli workload)
  add_test(NAME advice_test COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/advice_test.py)
  set_tests_properties(advice_test PROPERTIES
    ENVIRONMENT "LOAM=$<TARGET_FILE:loam_cli>;LOAM_WORKLOAD=$<TARGET_FILE:workload>")
endif()

if(TARGET lisp)
  add_custom_target(leaks_test)
  add_executable(pusher pusher.c)
  target_link_libraries(pusher PRIVATE loam_gc)
  add_dependencies(leaks_test loam_cli lisp pusher)
  add_test(NAME leaks_test COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/leaks_test.py)
  set(settings LOAM_BIN=${PROJECT_BINARY_DIR}/bin LOAM_PUSHER=$<TARGET_FILE:pusher>
               LOAM_SANITIZE=${LOAM_SANITIZE})
  set_tests_properties(leaks_test PROPERTIES ENVIRONMENT "${settings}")
endif()
