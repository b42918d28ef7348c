# The program behind `make soak`. The test is a single case, so that the program keeps working.
add_executable(soak soak.c cases.c)
target_link_libraries(soak PRIVATE loam_test_support)
add_test(NAME soak_test COMMAND soak --time=0 --seed=1)
set_tests_properties(soak_test PROPERTIES PASS_REGULAR_EXPRESSION "1 cases, [1-9][0-9]* operations, 0 failures")
