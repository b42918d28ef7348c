# Every NAME.c here is a program, examples/NAME in the build folder.

file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(example_${name} ${source})
  target_link_libraries(example_${name} PRIVATE loam_static)
  set_target_properties(example_${name} PROPERTIES OUTPUT_NAME ${name})
endforeach()

loam_add_folder(libgc)
loam_add_folder(lisp)
loam_add_folder(llvm)

if(LOAM_TESTS)
  add_test(NAME files_example COMMAND example_files ${CMAKE_CURRENT_LIST_FILE})
  set_tests_properties(files_example PROPERTIES PASS_REGULAR_EXPRESSION
    "second reader\n  closed .*second reader\n  collecting the cycle\n  closed ")
endif()
