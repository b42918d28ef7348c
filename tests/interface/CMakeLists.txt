# The binary interface: the names that the libraries export, and what programs compile in.
add_executable(layout_test layout_test.c)
target_link_libraries(layout_test PRIVATE loam_test_support)
add_test(NAME layout_test COMMAND layout_test)

add_custom_target(exports_test)
add_dependencies(exports_test loam loam_static)
if(NOT LOAM_SANITIZE) # which adds names of its own
  add_test(NAME exports_test COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-exports ${CMAKE_NM}
                                     $<TARGET_FILE:loam> $<TARGET_FILE:loam_static>)
endif()

# Everything in this program is compiled with the released headers, and linked to the shared library.
add_executable(released_test released_test.c ../support/harness.c ../support/objects.c
                             ../support/thinning.c)
target_include_directories(released_test BEFORE PRIVATE 0.1.0 ..)
target_link_libraries(released_test PRIVATE loam PkgConfig::cmocka)
add_test(NAME released_test COMMAND released_test)
