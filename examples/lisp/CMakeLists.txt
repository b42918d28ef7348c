# The Scheme interpreter, bin/lisp in the build folder.

file(READ prelude.scm prelude HEX)
string(REGEX REPLACE ".." "'\\\\x\\0'," prelude "${prelude}")
file(CONFIGURE OUTPUT prelude.inc CONTENT "${prelude}\n")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS prelude.scm)

function(add_lisp name)
  add_executable(${name} ${ARGN} compile.c heap.c machine.c main.c port.c primitives.c print.c
                 read.c table.c weak.c)
  target_include_directories(${name} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(${name} PRIVATE loam_static)
endfunction()

add_lisp(lisp)
set_target_properties(lisp PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Only barrier/measure builds these.
foreach(variant plain typed)
  add_lisp(lisp-${variant} EXCLUDE_FROM_ALL)
  target_compile_options(lisp-${variant} PRIVATE
                         -include ${CMAKE_CURRENT_SOURCE_DIR}/barrier/${variant}.h)
  set_target_properties(lisp-${variant} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endforeach()
