# The replacement for libgc, in lib/loam/. Each library is both shared and, with _static, an archive:
#   loam_gc      libgc, the drop-in itself
#   loam_cord    libcord, strings that are trees
#   loam_gccpp   libgccpp, which makes every `new` a root
#   loam_gctba   libgctba, only the function that gc_cpp.h throws with
# Linking with loam_gc_headers compiles a program against Loam's headers, and not the system's.

set(LOAM_GC_HEADERS ${PROJECT_SOURCE_DIR}/include/libgc)
file(STRINGS ${LOAM_GC_HEADERS}/gc/gc_version.h lines REGEX "^#define GC_TMP_VERSION_")
string(REGEX MATCHALL "[0-9]+" numbers "${lines}")
list(JOIN numbers . LOAM_GC_VERSION)

add_library(loam_gc_headers INTERFACE)
target_include_directories(loam_gc_headers INTERFACE ${LOAM_GC_HEADERS} include)

# loam_drop_in_library(NAME SOURCE...) makes libNAME.so.1 and libNAME.a.
function(loam_drop_in_library name)
  add_library(loam_${name} SHARED ${ARGN})
  add_library(loam_${name}_static STATIC ${ARGN})
  foreach(suffix "" _static)
    set(target loam_${name}${suffix})
    target_include_directories(${target} PRIVATE ${LOAM_GC_HEADERS})
    set_target_properties(${target} PROPERTIES
      OUTPUT_NAME ${name} EXPORT_NAME ${name}${suffix} SOVERSION 1 POSITION_INDEPENDENT_CODE ON
      LIBRARY_OUTPUT_DIRECTORY ${LOAM_DROP_IN_DIR} ARCHIVE_OUTPUT_DIRECTORY ${LOAM_DROP_IN_DIR}
      RUNTIME_OUTPUT_DIRECTORY ${LOAM_DROP_IN_DIR})
    if(LOAM_ON_WINDOWS AND NOT suffix)
      set_target_properties(${target} PROPERTIES SUFFIX -1.dll) # as libgc's own build names it
    endif()
    if(name STREQUAL "gc")
      target_link_libraries(${target} PUBLIC ${LOAM_OS_LIBRARIES})
    else()
      target_link_libraries(${target} PUBLIC loam_gc${suffix})
      # A program's run path does not apply to what its libraries need.
      set_target_properties(${target} PROPERTIES INSTALL_RPATH $ORIGIN)
    endif()
    list(APPEND LOAM_DROP_IN_TARGETS ${target})
  endforeach()
  set(LOAM_DROP_IN_TARGETS ${LOAM_DROP_IN_TARGETS} PARENT_SCOPE)
endfunction()

file(GLOB sources CONFIGURE_DEPENDS src/libgc/*.c)
add_library(loam_adaptor OBJECT ${sources})
loam_collector_code(loam_adaptor)
target_include_directories(loam_adaptor PRIVATE ${LOAM_GC_HEADERS})

# One object in which only the interface is global, so nothing else can clash with a program's names.
set(whole ${PROJECT_BINARY_DIR}/libgc${CMAKE_C_OUTPUT_EXTENSION})
set(script ${PROJECT_SOURCE_DIR}/cmake/libgc.ld)
set(objects $<TARGET_OBJECTS:loam_adaptor> $<TARGET_OBJECTS:loam_objects>)
# In COFF a script's alias is no function, and a DLL would export it as a variable. So rename instead.
if(LOAM_ON_WINDOWS)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script})
  file(READ ${script} text)
  string(REGEX MATCHALL "GC_loam_[a-z_]+ = [a-z_]+" renames "${text}")
  list(TRANSFORM renames REPLACE "(.+) = (.+)" "--redefine-sym=\\2=\\1")
  string(REGEX REPLACE "GC_loam_[a-z_]+ = [a-z_]+;\n" "" text "${text}")
  set(script ${PROJECT_BINARY_DIR}/libgc.ld)
  file(CONFIGURE OUTPUT ${script} CONTENT "${text}" @ONLY)
endif()
add_custom_command(OUTPUT ${whole}
  COMMAND ${CMAKE_LINKER} -r ${object_format} -T ${script} -o ${whole} ${objects}
  COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=GC_* ${renames} ${whole}
  DEPENDS loam_adaptor loam_objects ${objects} ${script}
  COMMAND_EXPAND_LISTS VERBATIM)
add_custom_target(loam_gc_object DEPENDS ${whole}) # or two targets would make it at once

loam_drop_in_library(gc ${whole} ${LOAM_OS_DROP_IN_APART})
set_target_properties(loam_gc loam_gc_static PROPERTIES LINKER_LANGUAGE C)
add_dependencies(loam_gc loam_gc_object)
add_dependencies(loam_gc_static loam_gc_object)
set(exports ${PROJECT_SOURCE_DIR}/cmake/libgc.map)
target_link_options(loam_gc PRIVATE ${shared_options} LINKER:--version-script=${exports})
set_target_properties(loam_gc PROPERTIES LINK_DEPENDS ${exports})

file(GLOB sources CONFIGURE_DEPENDS src/libgc/cord/*.c)
loam_drop_in_library(cord ${sources})

if(LOAM_DROP_IN_CXX)
  enable_language(CXX)
  loam_drop_in_library(gctba src/libgc/cxx/bad_alloc.cc)
  loam_drop_in_library(gccpp src/libgc/cxx/bad_alloc.cc src/libgc/cxx/new.cc)
endif()

function(loam_write_gc_pc file libraries gc_headers loam_headers)
  configure_file(${PROJECT_SOURCE_DIR}/cmake/bdw-gc.pc.in ${file} @ONLY)
endfunction()

# So that the build folder can be used without installing it.
loam_write_gc_pc(${LOAM_DROP_IN_DIR}/pkgconfig/bdw-gc.pc ${LOAM_DROP_IN_DIR} ${LOAM_GC_HEADERS}
                 ${PROJECT_SOURCE_DIR}/include)
configure_file(cmake/gc.pc.in ${LOAM_DROP_IN_DIR}/pkgconfig/gc.pc @ONLY)
