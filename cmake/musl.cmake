# A toolchain file for `make test-musl`: Debian's musl-gcc, and what scripts/sysroot has put
# in the build folder. It counts as cross-compiling, since the machine's libraries are of no use.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR x86_64)
set(CMAKE_C_COMPILER musl-gcc)
if(EXISTS ${CMAKE_BINARY_DIR}/sysroot) # not so in the folder of a trial compilation
  set(ENV{PKG_CONFIG_LIBDIR} ${CMAKE_BINARY_DIR}/sysroot)
endif()
