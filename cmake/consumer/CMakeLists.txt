# A user's project, in C and in C++, for scripts/check-install. It finds an installed Loam, or
# fetches one if LOAM_GIT is set.
cmake_minimum_required(VERSION 3.21)
project(consumer C CXX)

if(LOAM_GIT)
  include(FetchContent)
  FetchContent_Declare(loam GIT_REPOSITORY ${LOAM_GIT} GIT_TAG ${LOAM_COMMIT})
  FetchContent_MakeAvailable(loam)
else()
  find_package(loam 0.1 REQUIRED)
endif()

enable_testing()
configure_file(ring.c ring.cc COPYONLY)
foreach(language c cc)
  foreach(library loam static)
    set(name ring-${language}-${library})
    add_executable(${name} ring.${language})
    target_link_libraries(${name} PRIVATE loam::${library})
    add_test(NAME ${name} COMMAND ${name})
  endforeach()
endforeach()
