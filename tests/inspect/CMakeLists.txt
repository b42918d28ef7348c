# Traces and snapshots are read back by the command's own code, so their tests need the command.

file(GLOB sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *_test.c)
set(read_back dominators_test.c snapshot_test.c trace_test.c)
list(REMOVE_ITEM sources ${read_back})
loam_add_tests(loam_test_support ${sources})
if(TARGET loam_cli)
  loam_add_tests(loam_command_support ${read_back})
endif()
