# Picks the port, or refuses the platform. Sets:
#   LOAM_ON_GLIBC, LOAM_ON_MUSL or LOAM_ON_WINDOWS
#   LOAM_OS_FOLDERS  the folders that implement src/os/os.h
#   LOAM_OS_DROP_IN  the sources for the part of libgc's interface that the platform adds;
#                    those in LOAM_OS_DROP_IN_APART are members of the archive by themselves
#   LOAM_OS_LIBRARIES  what a program has to link beside Loam; LOAM_PC_LIBRARIES for pkg-config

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
# musl names itself with no macro, but only its headers define this one.
if(NOT LOAM_ON_GLIBC)
  loam_check_platform(LOAM_ON_MUSL "${linux} && defined __x86_64__ && defined __DEFINED_uintptr_t")
  loam_check_platform(LOAM_ON_WINDOWS "defined __MINGW64__ && defined __x86_64__")
  add_compile_options("SHELL:-idirafter \"${PROJECT_SOURCE_DIR}/src/os/fallback\"")
endif()
unset(CMAKE_REQUIRED_QUIET)

if(LOAM_ON_GLIBC OR LOAM_ON_MUSL)
  set(LOAM_OS_FOLDERS src/os/posix src/os/linux)
  if(LOAM_ON_GLIBC)
    list(APPEND LOAM_OS_FOLDERS src/os/linux/glibc)
  else()
    list(APPEND LOAM_OS_FOLDERS src/os/linux/musl)
    add_link_options(LINKER:--eh-frame-hdr) # which musl-gcc leaves out, and unwinding needs
  endif()
  set(LOAM_OS_DROP_IN src/os/posix/libgc/pthreads.c)
  set(LOAM_OS_DROP_IN_APART src/os/posix/libgc/dlopen.c)
  set(LOAM_OS_LIBRARIES Threads::Threads ${CMAKE_DL_LIBS})
  set(LOAM_PC_LIBRARIES "-lpthread -ldl")
elseif(LOAM_ON_WINDOWS)
  set(LOAM_OS_FOLDERS src/os/windows)
  set(LOAM_OS_DROP_IN src/os/windows/libgc/threads.c)
  set(LOAM_OS_DROP_IN_APART src/os/windows/libgc/pthreads.c)
  set(LOAM_OS_LIBRARIES ntdll)
  set(LOAM_PC_LIBRARIES -lntdll)
  add_compile_definitions(__USE_MINGW_ANSI_STDIO=1 _FILE_OFFSET_BITS=64)
  # GCC warns of each use of `visibility`.
  add_compile_options("SHELL:-include \"${PROJECT_SOURCE_DIR}/src/os/windows/libc.h\""
                      -Wno-attributes)
else()
  message(FATAL_ERROR "Loam runs only on Linux (x86-64 or aarch64 with glibc 2.34 or later, or "
                      "x86-64 with musl) and on x86-64 Windows, built by MinGW-w64 "
                      "(see docs/porting.md).")
endif()
