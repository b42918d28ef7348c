# Tests that need more than a source file: a system that refuses, libraries to load, the shapes.

foreach(name scarcity changing_limits interruptions shapes signals loader system_calls costs
             paging fork_locks)
  add_executable(${name}_test ${name}_test.c)
  target_link_libraries(${name}_test PRIVATE loam_test_support)
  add_test(NAME ${name}_test COMMAND ${name}_test)
endforeach()

target_sources(scarcity_test PRIVATE refusal.c)
foreach(call mmap mremap munmap mprotect malloc calloc free pthread_create pthread_getattr_np
             dl_iterate_phdr)
  target_link_options(scarcity_test PRIVATE LINKER:--wrap=${call})
endforeach()

target_link_options(changing_limits_test PRIVATE LINKER:--wrap=os_cgroup_memory)

target_link_options(costs_test PRIVATE LINKER:--wrap=kind_trace)

foreach(name interruptions loader)
  target_compile_definitions(${name}_test PRIVATE PLUGIN="$<TARGET_FILE:os_plugin_small>")
  add_dependencies(${name}_test os_plugin_small)
endforeach()

target_compile_definitions(loader_test PRIVATE LATE_PLUGIN="$<TARGET_FILE:os_plugin_large>")
add_dependencies(loader_test os_plugin_large)

target_sources(shapes_test PRIVATE ${PROJECT_SOURCE_DIR}/bench/shapes/shapes.c)
target_include_directories(shapes_test PRIVATE ${PROJECT_SOURCE_DIR}/bench)

target_compile_definitions(signals_test PRIVATE SECOND_COPY="$<TARGET_FILE:loam>")
add_dependencies(signals_test loam)
