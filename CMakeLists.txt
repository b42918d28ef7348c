# Loam's build. The Makefile beside this file has the everyday commands.
cmake_minimum_required(VERSION 3.21)

file(STRINGS include/loam/loam.h version REGEX "^#define LOAM_VERSION ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(loam VERSION ${version} DESCRIPTION "A garbage collector for C" LANGUAGES C)

option(LOAM_DROP_IN "Build libgc.so.1" ${PROJECT_IS_TOP_LEVEL})
include(CMakeDependentOption)
cmake_dependent_option(LOAM_COMMAND "Build the loam command" ON LOAM_DROP_IN OFF)
option(LOAM_PROGRAMS "Build the benchmarks and examples" ${PROJECT_IS_TOP_LEVEL})
option(LOAM_TESTS "Add the target `tests`, which needs cmocka" OFF)
option(LOAM_WERROR "Treat warnings as errors" OFF)
set(LOAM_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")

include(GNUInstallDirs)
include(cmake/Flags.cmake)
include(cmake/Libraries.cmake)
enable_testing()

# Adds a folder of the project that has a build file.
function(loam_add_folder folder)
  file(GLOB found CONFIGURE_DEPENDS ${folder}/CMakeLists.txt)
  if(found)
    add_subdirectory(${folder} ${ARGN})
  endif()
endfunction()

if(LOAM_COMMAND)
  loam_add_folder(cli)
endif()
if(LOAM_PROGRAMS)
  loam_add_folder(bench)
  loam_add_folder(examples)
endif()
if(LOAM_TESTS)
  add_subdirectory(tests EXCLUDE_FROM_ALL)
endif()
include(cmake/Install.cmake)
