# Tests of src/os against the real kernel and loader.

# Three libraries from one source: TLS from malloc, small and large, and TLS in glibc's spare room.
foreach(plugin small large spare)
  add_library(os_plugin_${plugin} MODULE plugin.c)
  # A library in a namespace of its own would load a second sanitizer runtime.
  target_compile_options(os_plugin_${plugin} PRIVATE -fno-sanitize=all)
  target_link_options(os_plugin_${plugin} PRIVATE -fno-sanitize=all)
endforeach()
target_compile_definitions(os_plugin_small PRIVATE WORDS=8 MODEL="global-dynamic")
target_compile_definitions(os_plugin_large PRIVATE WORDS=1000000 MODEL="global-dynamic")
target_compile_definitions(os_plugin_spare PRIVATE WORDS=8 MODEL="initial-exec")

foreach(part limits segments stack tls written watches)
  set(name os_${part}_test)
  add_executable(${name} ${part}_test.c)
  target_link_libraries(${name} PRIVATE loam_test_support)
  target_compile_definitions(${name} PRIVATE PLUGINS="${CMAKE_CURRENT_BINARY_DIR}/libos_plugin_")
  add_dependencies(${name} os_plugin_small os_plugin_large os_plugin_spare)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

# Sanitizers cannot be linked statically.
if(NOT LOAM_SANITIZE)
  add_executable(os_static_test static_test.c)
  target_link_libraries(os_static_test PRIVATE loam_internal -static)
  add_test(NAME os_static_test COMMAND os_static_test)

  add_executable(static_program static_program.c)
  target_link_libraries(static_program PRIVATE loam_static -static)
  foreach(collector adaptive marksweep compact semispace appel generational beltway older-first
                    incremental concurrent refcount)
    add_test(NAME static_program_${collector} COMMAND static_program)
    set_tests_properties(static_program_${collector} PROPERTIES
                         ENVIRONMENT LOAM_OPTIONS=collector=${collector})
  endforeach()
  if(TARGET loam_gc_static)
    add_executable(static_drop_in static_program.c)
    target_compile_definitions(static_drop_in PRIVATE DROP_IN)
    target_link_libraries(static_drop_in PRIVATE loam_gc_static loam_gc_headers -static)
    add_test(NAME static_drop_in COMMAND static_drop_in)
  endif()
endif()
