# examples/llvm/trees: LLVM IR that has Loam's fast paths inline. It is left out without llc.

find_program(LOAM_LLC NAMES llc)
if(NOT LOAM_LLC OR CMAKE_CROSSCOMPILING)
  message(STATUS "Leaving out examples/llvm, which needs llc")
  return()
endif()

add_custom_command(OUTPUT trees.o
  COMMAND ${LOAM_LLC} -O2 -relocation-model=pic -filetype=obj -o trees.o
          ${CMAKE_CURRENT_SOURCE_DIR}/trees.ll
  DEPENDS trees.ll VERBATIM)
add_executable(example_llvm host.c ${CMAKE_CURRENT_BINARY_DIR}/trees.o)
target_link_libraries(example_llvm PRIVATE loam_static)
set_target_properties(example_llvm PROPERTIES OUTPUT_NAME trees)

# ThreadSanitizer does not see the compiled code's atomic operations.
if(NOT LOAM_TESTS OR LOAM_SANITIZE MATCHES thread)
  return()
endif()

# `verify` finds a store that skipped the barrier, and a root that was not rewritten.
function(add_llvm_test collector moved)
  add_test(NAME llvm_example_${collector} COMMAND example_llvm)
  set_tests_properties(llvm_example_${collector} PROPERTIES
    ENVIRONMENT LOAM_OPTIONS=collector=${collector},verify
    PASS_REGULAR_EXPRESSION "^the sum is 103323, 1023 nodes were left, and ${moved} moved\n$")
endfunction()

foreach(collector compact semispace appel generational beltway older-first adaptive)
  add_llvm_test(${collector} some)
endforeach()
foreach(collector marksweep incremental concurrent refcount)
  add_llvm_test(${collector} none)
endforeach()
