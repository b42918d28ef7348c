# Compiler settings for all of Loam's own code. None of them reaches a project that uses Loam.

if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "The type of build" FORCE)
  endif()
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(
  -Wall -Wextra -Wshadow -Wundef -Wvla -Wformat=2 -Wwrite-strings -Wpointer-arith
  "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>")
if(LOAM_WERROR)
  add_compile_options(-Werror)
endif()
if(LOAM_LINES_ONLY)
  add_compile_options(-g1)
endif()

# A sanitized build is for finding faults, so it keeps its assertions.
if(LOAM_SANITIZE)
  add_compile_options(-fsanitize=${LOAM_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -O1 -UNDEBUG)
  add_link_options(-fsanitize=${LOAM_SANITIZE})
  # Inside the program, the runtime's 10 MB of static data would be scanned by every collection.
  if(CMAKE_C_COMPILER_ID STREQUAL "Clang" AND LOAM_SANITIZE MATCHES "^address(,undefined)?$")
    execute_process(COMMAND ${CMAKE_C_COMPILER} -print-runtime-dir
                    OUTPUT_VARIABLE runtime_dir OUTPUT_STRIP_TRAILING_WHITESPACE)
    add_link_options(-shared-libsan -Wl,-rpath,${runtime_dir})
  endif()
endif()
