# What the tests, benchmarks and examples use of POSIX, and MinGW-w64 lacks. The libraries need none
# of it.

set(gaps ${PROJECT_SOURCE_DIR}/tests/support/windows)
add_library(loam_posix STATIC EXCLUDE_FROM_ALL ${gaps}/posix.c ${gaps}/contexts.c)
target_compile_options(loam_posix PUBLIC "SHELL:-include \"${gaps}/posix.h\"")
target_include_directories(loam_posix SYSTEM PUBLIC ${gaps})
target_link_libraries(loam_posix PUBLIC pthread)

# For the folders that are added from here on.
link_libraries(loam_posix)
