# Runs the Scheme interpreter as its users do.

if(TARGET lisp)
  add_executable(lisp_test lisp_test.c)
  target_link_libraries(lisp_test PRIVATE loam_test_support)
  add_dependencies(lisp_test lisp)
  add_test(NAME lisp_test COMMAND lisp_test)
endif()
