# Fits the suite to musl. docs/testing.md lists what is left out, and why.

function(loam_leave_out program case)
  if(TARGET ${program})
    target_sources(${program} PRIVATE ${PROJECT_SOURCE_DIR}/tests/support/musl/leave_out.c)
    target_compile_definitions(${program} PRIVATE LEFT_OUT="${case}")
  endif()
endfunction()

loam_leave_out(libgc_roots_test per_thread_data_of_every_sort_is_a_root)
loam_leave_out(libgc_static_test per_thread_data_of_every_sort_is_a_root)
file(WRITE ${PROJECT_BINARY_DIR}/CTestCustom.cmake
     "set(CTEST_CUSTOM_TESTS_IGNORE libgc_case_plugin_data_roots)\n")

# Its threads have whole stacks as local arrays. All others keep musl's 128 KiB.
target_link_options(detours_test PRIVATE LINKER:-z,stack-size=8388608)

# ---- Each program is linked a second time, fully static, as the test NAME_static ----

# These load libraries, ask the loader where the drop-in is, would wrap musl's own calls, or take
# arguments.
set(dynamic_only
    "^(os_(tls|segments)|loader|interruptions|signals|scarcity|released|libgc_.*)_test$|plugin|soak")

function(loam_add_static_tests folder)
  get_directory_property(tests DIRECTORY ${folder} TESTS)
  foreach(name IN LISTS tests)
    if(NOT TARGET ${name} OR name MATCHES "${dynamic_only}|static")
      continue()
    endif()
    get_target_property(type ${name} TYPE)
    if(NOT type STREQUAL "EXECUTABLE")
      continue()
    endif()
    get_target_property(libraries ${name} LINK_LIBRARIES)
    list(TRANSFORM libraries REPLACE "^libgc_support$"
         "$<TARGET_FILE:libgc_support>;loam_gc_static;PkgConfig::cmocka;loam_contexts")
    add_executable(${name}_static EXCLUDE_FROM_ALL $<TARGET_OBJECTS:${name}>)
    target_link_libraries(${name}_static PRIVATE ${libraries} -static)
    target_link_options(${name}_static PRIVATE $<TARGET_PROPERTY:${name},LINK_OPTIONS>)
    set_target_properties(${name}_static PROPERTIES LINKER_LANGUAGE C
                          RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/static)
    add_dependencies(${name}_static ${name})
    add_dependencies(tests ${name}_static)
    add_test(NAME ${name}_static COMMAND ${name}_static)
  endforeach()
  get_directory_property(folders DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(inner IN LISTS folders)
    loam_add_static_tests(${inner})
  endforeach()
endfunction()

loam_add_static_tests(${PROJECT_SOURCE_DIR}/tests)
loam_leave_out(os_watches_test_static *_a_library*)
