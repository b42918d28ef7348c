# A user's project for libgc, for scripts/check-install. It knows nothing of Loam.
cmake_minimum_required(VERSION 3.21)
project(bdwgc_consumer C CXX)
find_package(BDWgc 8.2 REQUIRED COMPONENTS gc gccpp cord)

foreach(suffix "" _static)
  add_executable(client${suffix} ../client.c)
  target_link_libraries(client${suffix} PRIVATE BDWgc::gc${suffix})
  add_executable(words${suffix} words.cc)
  target_link_libraries(words${suffix} PRIVATE BDWgc::gccpp${suffix} BDWgc::cord${suffix})
  install(TARGETS client${suffix} words${suffix})
endforeach()
