# Every NAME.c here is a program, examples/NAME in the build folder.

file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(example_${name} ${source})
  target_link_libraries(example_${name} PRIVATE loam_static)
  set_target_properties(example_${name} PROPERTIES OUTPUT_NAME ${name})
endforeach()

loam_add_folder(lisp)
