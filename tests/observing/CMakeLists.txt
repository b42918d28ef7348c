# Statistics, traces, `loam report` and `loam compare`, on small programs that misbehave on request.

if(NOT TARGET loam_cli)
  return()
endif()
add_executable(subject subject.c)
target_link_libraries(subject PRIVATE loam_static)

foreach(name trace_test report_test compare_test)
  add_executable(${name} ${name}.c figures.c)
  target_link_libraries(${name} PRIVATE loam_test_support ${LOAM_JANSSON})
  target_compile_definitions(${name} PRIVATE SUBJECT="$<TARGET_FILE:subject>")
  add_dependencies(${name} subject loam_cli)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

# Debian's libgc does not run under a sanitizer.
if(NOT LOAM_SANITIZE)
  find_library(LOAM_DEBIAN_GC gc REQUIRED)
  add_executable(libgc_subject libgc_subject.c)
  target_link_libraries(libgc_subject PRIVATE ${LOAM_DEBIAN_GC})
  foreach(name trace_test compare_test)
    target_compile_definitions(${name} PRIVATE LIBGC_SUBJECT="$<TARGET_FILE:libgc_subject>")
    add_dependencies(${name} libgc_subject)
  endforeach()
endif()
