# Tests of src/os/windows, and what stands in for the folders whose tests are about Linux.

add_library(windows_plugin MODULE plugin.c)
set_property(TARGET windows_plugin PROPERTY LINK_LIBRARIES "")
target_link_options(windows_plugin PRIVATE -static-libgcc)

foreach(part roots system threads)
  set(name windows_${part}_test)
  add_executable(${name} ${part}_test.c)
  target_link_libraries(${name} PRIVATE loam_test_support)
  target_compile_definitions(${name} PRIVATE PLUGIN="$<TARGET_FILE:windows_plugin>"
                                             SECOND_COPY="$<TARGET_FILE:loam>")
  add_dependencies(${name} windows_plugin loam)
  add_test(NAME ${name} COMMAND ${name})
endforeach()
target_link_options(windows_system_test PRIVATE LINKER:--wrap=__imp_QueryInformationJobObject)

add_executable(scarcity_test ../faults/scarcity_test.c refusal.c)
target_link_libraries(scarcity_test PRIVATE loam_test_support)
foreach(call __imp_VirtualAlloc __imp_VirtualFree __imp_CreateThread __imp_GlobalMemoryStatusEx
             malloc calloc free os_hold_segments)
  target_link_options(scarcity_test PRIVATE LINKER:--wrap=${call})
endforeach()
add_test(NAME scarcity_test COMMAND scarcity_test)

add_executable(layout_test ../interface/layout_test.c)
target_link_libraries(layout_test PRIVATE loam_test_support)
add_test(NAME layout_test COMMAND layout_test)

# One program with threads and thread-local data, on each of the four libraries.
set(libraries loam loam_static)
if(TARGET loam_gc)
  list(APPEND libraries loam_gc loam_gc_static)
  add_executable(windows_libgc_test libgc_test.c)
  target_link_libraries(windows_libgc_test PRIVATE libgc_support)
  add_test(NAME windows_libgc_test COMMAND windows_libgc_test)
endif()
foreach(library IN LISTS libraries)
  add_executable(program_on_${library} ../os/static_program.c)
  target_link_libraries(program_on_${library} PRIVATE ${library})
  if(library MATCHES gc)
    target_compile_definitions(program_on_${library} PRIVATE DROP_IN)
    target_link_libraries(program_on_${library} PRIVATE loam_gc_headers)
  endif()
  add_test(NAME program_on_${library} COMMAND program_on_${library})
endforeach()

# add_check(NAME DEPENDENCY...): a part of the script `check`, which runs on Linux.
function(add_check name)
  add_custom_target(windows_${name})
  add_dependencies(windows_${name} ${ARGN})
  add_test(NAME windows_${name}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${name} ${PROJECT_BINARY_DIR} ${LOAM_HOST_COMMAND})
endfunction()

add_check(exports loam loam_static)
if(TARGET loam_gc)
  add_check(unwinding loam_gc program_on_loam_static)
  add_check(msvc loam loam_gc)
endif()
if(TARGET lisp)
  add_check(scheme lisp)
endif()
if(LOAM_HOST_COMMAND)
  add_executable(observed observed.c)
  target_link_libraries(observed PRIVATE loam)
  add_check(files observed)
endif()
