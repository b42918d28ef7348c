# <loam/loam.hpp>. The toolchains for other systems have no C++ library.
if(CMAKE_CROSSCOMPILING OR LOAM_ON_MUSL)
  return()
endif()
enable_language(CXX)
set(CMAKE_CXX_STANDARD 17)
loam_add_tests(loam_test_support cxx_test.cc)
target_compile_options(cxx_test PRIVATE -O1) # which takes half as long to compile
