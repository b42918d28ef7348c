# The libraries, all made from one set of objects:
#   loam           lib/libloam.so
#   loam_static    lib/libloam.a
#   loam_internal  an archive with every internal name in reach, for tests

set(LOAM_LIB_DIR ${PROJECT_BINARY_DIR}/lib)
set(LOAM_DROP_IN_DIR ${LOAM_LIB_DIR}/loam)

# Intel's Skylake family decodes a branch afresh each time if it touches a 32-byte boundary.
include(CheckCCompilerFlag)
set(LOAM_BRANCH_PADDING -mbranches-within-32B-boundaries)
if(CMAKE_C_COMPILER_ID STREQUAL "GNU")
  string(PREPEND LOAM_BRANCH_PADDING "-Wa,")
endif()
check_c_compiler_flag(${LOAM_BRANCH_PADDING} LOAM_CAN_PAD_BRANCHES)
if(NOT LOAM_CAN_PAD_BRANCHES)
  set(LOAM_BRANCH_PADDING "")
endif()

# Compiles a target's sources as part of the collector.
function(loam_collector_code target)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_include_directories(${target} PRIVATE include src)
  # A collector reads its user's memory as words, whatever type that memory has.
  target_compile_options(${target} PRIVATE -fno-strict-aliasing)
  if(LOAM_ON_WINDOWS)
    # No global is another module's, so none needs a pointer, which objcopy could not make local.
    # And GCC cannot align this system's stack for AVX, though it writes code as if it had.
    target_compile_options(${target} PRIVATE -mcmodel=small
                           $<$<C_COMPILER_ID:GNU>:-Wa,-muse-unaligned-vector-move>)
  else()
    # In libloam.a, a first call would otherwise run the dynamic linker on the caller's stack.
    target_compile_options(${target} PRIVATE -fno-plt -fno-semantic-interposition)
  endif()
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
    target_compile_options(${target} PRIVATE -march=x86-64-v2) # for popcnt
    target_compile_options(${target} PRIVATE ${LOAM_BRANCH_PADDING})
  endif()
endfunction()

# Gives a library the public headers and what it needs from the system.
function(loam_public_interface target)
  target_include_directories(${target} INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(${target} PUBLIC ${LOAM_OS_LIBRARIES})
endfunction()

set(layers base heap mutator trace weak collect collectors runtime inspect api)
list(TRANSFORM layers REPLACE ".+" "src/\\0/*.c" OUTPUT_VARIABLE patterns)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
list(TRANSFORM LOAM_OS_FOLDERS REPLACE ".+" "\\0/*.c" OUTPUT_VARIABLE patterns)
file(GLOB port CONFIGURE_DEPENDS ${patterns})
add_library(loam_objects OBJECT ${sources} ${port})
loam_collector_code(loam_objects)
set_target_properties(loam_objects PROPERTIES C_VISIBILITY_PRESET hidden)

# nodelete: signal handlers and thread destructors point into the library, so it must outlast
# dlclose(). now: a first call must not enter the dynamic linker while the world is stopped.
# Only functions are bound symbolically: a program may hold its own copy of an exported variable.
set(shared_options LINKER:-z,nodelete LINKER:-z,now LINKER:-Bsymbolic-functions)
set(localize --localize-hidden)
if(LOAM_ON_WINDOWS) # which has no hidden names; the version script picks among all
  set(shared_options LINKER:--export-all-symbols -static-libgcc)
  set(object_format --oformat pe-x86-64 -T ${PROJECT_SOURCE_DIR}/cmake/windows.ld)
  set(localize --wildcard --keep-global-symbol=loam_*)
endif()

add_library(loam SHARED $<TARGET_OBJECTS:loam_objects>)
add_library(loam::loam ALIAS loam)
loam_public_interface(loam)
set(exports ${PROJECT_SOURCE_DIR}/cmake/loam.map)
target_link_options(loam PRIVATE ${shared_options} LINKER:--version-script=${exports})
set_target_properties(loam PROPERTIES LINK_DEPENDS ${exports}
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
  LIBRARY_OUTPUT_DIRECTORY ${LOAM_LIB_DIR} RUNTIME_OUTPUT_DIRECTORY ${LOAM_LIB_DIR}
  ARCHIVE_OUTPUT_DIRECTORY ${LOAM_LIB_DIR})

# One object whose internal names are local, so that they cannot clash with a program's.
set(whole ${PROJECT_BINARY_DIR}/loam${CMAKE_C_OUTPUT_EXTENSION})
add_custom_command(OUTPUT ${whole}
  COMMAND ${CMAKE_LINKER} -r ${object_format} -o ${whole} $<TARGET_OBJECTS:loam_objects>
  COMMAND ${CMAKE_OBJCOPY} ${localize} ${whole}
  DEPENDS loam_objects $<TARGET_OBJECTS:loam_objects>
  COMMAND_EXPAND_LISTS VERBATIM)
add_library(loam_static STATIC ${whole})
add_library(loam::static ALIAS loam_static)
loam_public_interface(loam_static)
set_target_properties(loam_static PROPERTIES
  OUTPUT_NAME loam EXPORT_NAME static LINKER_LANGUAGE C ARCHIVE_OUTPUT_DIRECTORY ${LOAM_LIB_DIR})

add_library(loam_internal STATIC EXCLUDE_FROM_ALL $<TARGET_OBJECTS:loam_objects>)
loam_public_interface(loam_internal)
target_include_directories(loam_internal INTERFACE src)
