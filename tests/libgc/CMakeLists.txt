# Tests of the drop-in. Those in own/ are compiled against Loam's headers, for what Debian's lack.
# The others are compiled against Debian's, as the programs that people run were.

# ThreadSanitizer holds back the signal that stops threads, and libgc's clients never poll.
if(NOT TARGET loam_gc OR LOAM_SANITIZE MATCHES "thread")
  return()
endif()
if(NOT CMAKE_CROSSCOMPILING)
  enable_language(CXX)
  find_library(LOAM_DEBIAN_GC gc REQUIRED)
  find_library(LOAM_DEBIAN_GCCPP_ARCHIVE libgccpp.a REQUIRED) # or the drop-in's own would be loaded
  cmake_path(GET LOAM_DEBIAN_GC PARENT_PATH debian_folder)
endif()
if(LOAM_ON_WINDOWS) # which has no libgc but Loam's
  link_libraries(loam_gc_headers)
  add_compile_definitions(GC_WIN32_PTHREADS)
  add_compile_definitions(GC_NO_THREAD_REDIRECTS) # or <windows.h> would take their names
else()
  # A run path, unlike the older sort, yields to LD_LIBRARY_PATH.
  add_link_options(LINKER:--enable-new-dtags)
endif()

# add_libgc_test(NAME VARIABLE=VALUE COMMAND...)
function(add_libgc_test name setting)
  add_test(NAME ${name} COMMAND ${ARGN})
  # The tests have signal stacks of their own.
  set_tests_properties(${name} PROPERTIES ENVIRONMENT
    "ASAN_OPTIONS=detect_stack_use_after_return=1:detect_leaks=0:use_sigaltstack=0;${setting}")
endfunction()

add_library(libgc_plugin MODULE plugin.c)
if(LOAM_ON_WINDOWS)
  target_link_options(libgc_plugin PRIVATE -static-libgcc)
endif()
add_library(libgc_support STATIC cells.c isolate.c ../support/small_stack.c)
target_include_directories(libgc_support PUBLIC .)
target_link_libraries(libgc_support PUBLIC loam_gc PkgConfig::cmocka)
target_compile_definitions(libgc_support PUBLIC PLUGIN="$<TARGET_FILE:libgc_plugin>")
add_dependencies(libgc_support libgc_plugin)

file(GLOB sources CONFIGURE_DEPENDS *_test.c)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  set(name libgc_${name})
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE libgc_support)
  add_libgc_test(${name} "" ${name})
  add_libgc_test(${name}_with_short_pauses LOAM_OPTIONS=pause=1ms ${name})
  if(NOT name MATCHES "allocation") # which expects freed memory to be reused at once
    add_libgc_test(${name}_verified LOAM_OPTIONS=verify ${name})
  endif()
  if(NOT LOAM_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
    add_libgc_test(${name}_on_debian "LOAM_TEST_DEBIAN=1;LD_LIBRARY_PATH=${debian_folder}" ${name})
  endif()
endforeach()

file(GLOB sources CONFIGURE_DEPENDS own/*_test.c)
if(LOAM_SANITIZE MATCHES "address")
  list(FILTER sources EXCLUDE REGEX "/mixed_test") # no block is mixed under a checker
endif()
foreach(source IN LISTS sources ITEMS macros_test.c)
  cmake_path(GET source STEM name)
  set(name libgc_own_${name})
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE libgc_support loam_gc_headers loam_cord)
  add_libgc_test(${name} "" ${name})
  add_libgc_test(${name}_with_short_pauses LOAM_OPTIONS=pause=1ms ${name})
  add_libgc_test(${name}_verified LOAM_OPTIONS=verify ${name})
endforeach()

# Out of the archive, the library's data lies among the program's.
add_executable(libgc_static_test roots_test.c cells.c isolate.c)
target_link_libraries(libgc_static_test PRIVATE loam_gc_static PkgConfig::cmocka)
target_compile_definitions(libgc_static_test PRIVATE PLUGIN="$<TARGET_FILE:libgc_plugin>")
set_target_properties(libgc_static_test PROPERTIES ENABLE_EXPORTS ON)
add_dependencies(libgc_static_test libgc_plugin)
add_libgc_test(libgc_static_test "" libgc_static_test)

# Whole programs, each after a fault that users of collectors have reported.
file(GLOB sources CONFIGURE_DEPENDS cases/*.c)
# A sanitizer's shadow memory does not fit, and qemu does not let a program set the limit.
if(LOAM_SANITIZE OR CMAKE_CROSSCOMPILING)
  list(FILTER sources EXCLUDE REGEX "address_space_limit")
endif()
if(LOAM_ON_WINDOWS) # signal stacks, fork and /proc
  list(FILTER sources EXCLUDE REGEX "altstack_roots|fork_while|rss_unmap")
endif()
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(libgc_case_${name} ${source})
  target_link_libraries(libgc_case_${name} PRIVATE libgc_support)
  add_libgc_test(libgc_case_${name} "" libgc_case_${name})
endforeach()

# On Windows each DLL binds `new` for itself, so a program that replaces it is linked statically.
if(LOAM_ON_WINDOWS AND LOAM_DROP_IN_CXX)
  add_executable(libgc_own_cpp_program cpp_program.cc)
  set_property(TARGET libgc_own_cpp_program PROPERTY LINK_LIBRARIES "")
  target_link_libraries(libgc_own_cpp_program PRIVATE loam_gccpp_static loam_gc_headers -static)
  add_libgc_test(libgc_own_cpp_program "" libgc_own_cpp_program)
endif()

# A sanitizer pads variables, replaces operator new, and has to be loaded before any other library.
if(CMAKE_CROSSCOMPILING OR LOAM_SANITIZE)
  return()
endif()
set(here ${CMAKE_CURRENT_SOURCE_DIR})
add_test(NAME libgc_symbols
  COMMAND ${here}/check-symbols $<TARGET_FILE:loam_gc> ${LOAM_DEBIAN_GC} ${here}/added-symbols.txt)
add_test(NAME libgc_headers
  COMMAND ${here}/check-headers ${CMAKE_C_COMPILER} ${CMAKE_CXX_COMPILER} ${LOAM_GC_HEADERS}
          ${LOAM_DEBIAN_GC} $<TARGET_FILE:loam_gc> $<TARGET_FILE:loam_cord>)
add_custom_target(libgc_headers)
add_dependencies(libgc_headers loam_gc loam_cord)

add_executable(libgc_cpp_program cpp_program.cc)
target_link_libraries(libgc_cpp_program PRIVATE ${LOAM_DEBIAN_GCCPP_ARCHIVE} loam_gc)
add_libgc_test(libgc_cpp_program "" libgc_cpp_program)
if(LOAM_DROP_IN_CXX)
  add_executable(libgc_own_cpp_program cpp_program.cc)
  target_link_libraries(libgc_own_cpp_program PRIVATE loam_gccpp loam_gc_headers)
  add_libgc_test(libgc_own_cpp_program "" libgc_own_cpp_program)
  foreach(library gccpp gctba)
    add_dependencies(libgc_own_cpp_program loam_${library})
    add_test(NAME libgc_symbols_of_${library} COMMAND ${here}/check-symbols
             $<TARGET_FILE:loam_${library}> ${debian_folder}/lib${library}.so.1)
  endforeach()
endif()
foreach(program guile w3m)
  add_test(NAME libgc_${program}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-program ${LOAM_DROP_IN_DIR} ${program})
endforeach()
