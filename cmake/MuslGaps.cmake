# What the tests and a benchmark use of glibc, and musl lacks. The libraries need none of it.

set(gaps ${PROJECT_SOURCE_DIR}/tests/support/musl)
add_library(loam_contexts STATIC EXCLUDE_FROM_ALL ${gaps}/contexts.c)
if(TARGET hostile_shapes)
  target_link_libraries(hostile_shapes PRIVATE loam_contexts)
endif()

# For the folders that are added from here on.
link_libraries(loam_contexts)
add_compile_options("SHELL:-isystem \"${gaps}\"")
if(EXISTS ${PROJECT_BINARY_DIR}/sysroot)
  include_directories(SYSTEM ${PROJECT_BINARY_DIR}/sysroot/include)
endif()
