# Compiles and runs the C examples in the README and in docs/.

if(CMAKE_CROSSCOMPILING)
  return()
endif()
find_package(Python3 REQUIRED COMPONENTS Interpreter)
get_directory_property(flags COMPILE_OPTIONS)
list(FILTER flags INCLUDE REGEX "^-f(no-)?sanitize")
get_directory_property(link_flags LINK_OPTIONS)
list(APPEND flags ${link_flags})
add_custom_target(docs_test)
add_dependencies(docs_test loam_static)
if(LOAM_DROP_IN)
  add_dependencies(docs_test loam_gc)
endif()
add_test(NAME docs_test
         COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/examples.py ${PROJECT_SOURCE_DIR}
                 ${LOAM_LIB_DIR} ${CMAKE_C_COMPILER} ${flags})
if(NOT LOAM_ON_MUSL)
  enable_language(CXX)
  set_tests_properties(docs_test PROPERTIES ENVIRONMENT CXX=${CMAKE_CXX_COMPILER})
endif()
