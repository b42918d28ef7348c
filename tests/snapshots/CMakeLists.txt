# Heap snapshots: what the library writes, read back by the command's own code, and the command.

if(TARGET loam_cli)
  set(cli ${PROJECT_SOURCE_DIR}/cli)
  add_executable(snapshot_test snapshot_test.c
                 ${cli}/heap_read.c ${cli}/heap_dominators.c ${cli}/heap_analysis.c)
  target_include_directories(snapshot_test PRIVATE ${cli})
  target_link_libraries(snapshot_test PRIVATE loam_test_support ${LOAM_YAJL})
  add_test(NAME snapshot_test COMMAND snapshot_test)
endif()

if(TARGET loam_cli AND TARGET lisp)
  find_package(Python3 REQUIRED COMPONENTS Interpreter)
  add_custom_target(leaks_test)
  add_executable(pusher pusher.c)
  target_link_libraries(pusher PRIVATE loam_gc)
  add_dependencies(leaks_test loam_cli lisp pusher)
  add_test(NAME leaks_test COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/leaks_test.py)
  set(settings LOAM_BIN=${PROJECT_BINARY_DIR}/bin LOAM_PUSHER=$<TARGET_FILE:pusher>
               LOAM_SANITIZE=${LOAM_SANITIZE})
  set_tests_properties(leaks_test PROPERTIES ENVIRONMENT "${settings}")
endif()
