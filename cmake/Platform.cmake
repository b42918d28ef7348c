# Picks the port, or refuses the platform. Sets:
#   LOAM_LIBC        the C library
#   LOAM_OS_FOLDERS  the folders that implement src/os/os.h
#   LOAM_OS_DROP_IN  the sources for the part of libgc's interface that the platform adds

include(CheckCSourceCompiles)
set(CMAKE_REQUIRED_QUIET ON)

# loam_check_platform(VARIABLE CONDITION): whether a condition of the preprocessor holds.
function(loam_check_platform variable condition)
  set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
  check_c_source_compiles("#include <stdint.h>\n#if !(${condition})\n#error\n#endif\nextern int x;"
                          ${variable})
endfunction()

set(linux "defined __linux__ && defined __LP64__ && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__")
set(glibc "defined __GLIBC__ && __GLIBC__ * 100 + __GLIBC_MINOR__ >= 234")
loam_check_platform(LOAM_ON_GLIBC
  "${linux} && ${glibc} && (defined __x86_64__ || defined __aarch64__)")
if(LOAM_ON_GLIBC)
  set(LOAM_LIBC glibc)
else()
  # musl names itself with no macro, but only its headers define this one.
  loam_check_platform(LOAM_ON_MUSL "${linux} && defined __x86_64__ && defined __DEFINED_uintptr_t")
  if(NOT LOAM_ON_MUSL)
    message(FATAL_ERROR "Loam runs only on 64-bit Linux, with glibc 2.34 or later on x86-64 or "
                        "aarch64, or with musl on x86-64 (see docs/porting.md).")
  endif()
  set(LOAM_LIBC musl)
  add_compile_options("SHELL:-idirafter \"${PROJECT_SOURCE_DIR}/src/os/fallback\"")
endif()
unset(CMAKE_REQUIRED_QUIET)

set(LOAM_OS_FOLDERS src/os src/os/posix src/os/linux src/os/linux/${LOAM_LIBC})
set(LOAM_OS_DROP_IN src/os/posix/libgc/pthreads.c)
