# The programs behind `make soak`. The test is a single case, so that they keep working.
add_executable(soak_case soak_case.c cases.c)
target_link_libraries(soak_case PRIVATE loam_test_support)

# This one needs glibc. It runs the other platforms' soak_case too.
if(LOAM_ON_MUSL OR LOAM_ON_WINDOWS OR CMAKE_CROSSCOMPILING)
  add_test(NAME soak_case COMMAND soak_case 2)
  return()
endif()
add_executable(soak soak.c cases.c)
target_link_libraries(soak PRIVATE loam_test_support)
add_dependencies(soak soak_case)
add_test(NAME soak_test COMMAND soak --time=0 --seed=1)
set_tests_properties(soak_test PROPERTIES PASS_REGULAR_EXPRESSION "1 cases, [1-9][0-9]* operations, 0 failures")
