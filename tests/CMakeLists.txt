# The folders mirror src/. In one that has no CMakeLists.txt of its own, every NAME_test.c is a
# cmocka program and a CTest test. The target `tests` builds them, and every target of the others.

find_package(PkgConfig REQUIRED)
pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET GLOBAL cmocka)
add_compile_options(-UNDEBUG -fno-strict-aliasing)
add_compile_definitions(LOAM_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                        LOAM_BUILD_DIR="${PROJECT_BINARY_DIR}")
if(LOAM_SANITIZE)
  add_compile_definitions(SANITIZED)
endif()
if(CMAKE_CROSSCOMPILING_EMULATOR)
  add_compile_definitions(EMULATED)
endif()

if(LOAM_ON_WINDOWS)
  add_library(loam_replay STATIC support/windows/replay.c)
  target_include_directories(loam_replay SYSTEM PRIVATE ${cmocka_INCLUDE_DIRS})
  target_link_libraries(loam_replay PUBLIC ${cmocka_LINK_LIBRARIES})
  set_property(TARGET PkgConfig::cmocka PROPERTY INTERFACE_LINK_LIBRARIES loam_replay)
endif()

# The library once more, with its invariants executed. A build that is only for testing executes the
# cheap ones everywhere, and so needs a second copy only of the file that checks the whole heap.
get_target_property(sources loam_objects SOURCES)
if(LOAM_SANITIZE OR CMAKE_CROSSCOMPILING)
  target_compile_definitions(loam_objects PRIVATE LOAM_CHECKS=1)
  target_compile_options(loam_objects PRIVATE -UNDEBUG)
  list(FILTER sources INCLUDE REGEX "/collect/collection.c$")
  list(APPEND sources "$<FILTER:$<TARGET_OBJECTS:loam_objects>,EXCLUDE,/collect/collection.c>")
else()
  set_target_properties(loam_objects PROPERTIES EXPORT_COMPILE_COMMANDS OFF) # lint one copy
endif()
add_library(loam_checked STATIC ${sources})
set_property(TARGET loam_checked PROPERTY LINK_LIBRARIES "") # nothing that the tests are given
loam_collector_code(loam_checked)
loam_public_interface(loam_checked)
target_include_directories(loam_checked PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(loam_checked PUBLIC LOAM_CHECKS=2)

# Both are archives, so a test links only the parts that it uses.
file(GLOB support CONFIGURE_DEPENDS support/*.c)
if(LOAM_ON_WINDOWS)
  list(FILTER support EXCLUDE REGEX "/shell.c$")
  add_compile_options(-Wno-format) # cmocka declares an older dialect than it takes
endif()
add_library(loam_test_support STATIC ${support})
target_include_directories(loam_test_support PUBLIC .)
target_link_libraries(loam_test_support PUBLIC loam_checked PkgConfig::cmocka m)

# loam_add_tests(LIBRARY SOURCE...): makes each source a program and a test.
function(loam_add_tests library)
  foreach(source IN LISTS ARGN)
    cmake_path(GET source STEM name)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE ${library})
    add_test(NAME ${name} COMMAND ${name})
  endforeach()
endfunction()

file(GLOB sources CONFIGURE_DEPENDS */*_test.c)
foreach(source IN LISTS sources)
  cmake_path(GET source PARENT_PATH folder)
  if(NOT EXISTS ${folder}/CMakeLists.txt)
    loam_add_tests(loam_test_support ${source})
  endif()
endforeach()

# Some distributions sign return addresses by default, which changes what a stack holds.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  add_executable(detours_test_signed mutator/detours_test.c)
  target_compile_options(detours_test_signed PRIVATE -mbranch-protection=pac-ret+leaf)
  target_link_libraries(detours_test_signed PRIVATE loam_test_support)
  add_test(NAME detours_test_signed COMMAND detours_test_signed)
endif()

file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
list(TRANSFORM folders REPLACE "/CMakeLists.txt$" "")
if(LOAM_ON_WINDOWS) # tests/windows stands in for these
  list(FILTER folders EXCLUDE REGEX "/(os|faults|lisp|interface|fuzz)$")
else()
  list(FILTER folders EXCLUDE REGEX "/windows$")
endif()
foreach(folder IN LISTS folders)
  add_subdirectory(${folder})
endforeach()

add_custom_target(tests)
foreach(folder ${CMAKE_CURRENT_SOURCE_DIR} ${folders})
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  list(REMOVE_ITEM targets tests)
  if(targets)
    add_dependencies(tests ${targets})
  endif()
endforeach()
