# The loam command, bin/loam in the build folder.

find_library(LOAM_JANSSON jansson REQUIRED DOC "The library of Debian's libjansson-dev")
find_library(LOAM_YAJL yajl REQUIRED DOC "The library of Debian's libyajl-dev")

# A folder for each subcommand, and common/ for what they share. Tests link this archive too.
file(GLOB sources CONFIGURE_DEPENDS */*.c)
list(FILTER sources EXCLUDE REGEX "/preload/[^/]*$")
add_library(loam_commands STATIC ${sources})
target_include_directories(loam_commands PUBLIC .)
target_link_libraries(loam_commands PUBLIC loam_internal ${LOAM_YAJL} ${LOAM_JANSSON} m)

add_executable(loam_cli main.c)
target_link_libraries(loam_cli PRIVATE loam_commands)
add_dependencies(loam_cli loam_gc loam_preload)
set_target_properties(loam_cli PROPERTIES
  OUTPUT_NAME loam RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# The way from the command's folder to the drop-in's, in the build folder and once installed.
file(RELATIVE_PATH built ${PROJECT_BINARY_DIR}/bin ${LOAM_DROP_IN_DIR})
file(RELATIVE_PATH installed ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/loam)
target_compile_definitions(loam_commands PRIVATE
  DROP_IN_BUILT="${built}" DROP_IN_INSTALLED="${installed}")

# It goes into every program of a run, so it needs no library, not even a sanitizer's. Its dlopen()
# must end in a jump, whatever the type of build.
add_library(loam_preload MODULE preload/preload.c)
target_include_directories(loam_preload PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(loam_preload PRIVATE
  -O2 -foptimize-sibling-calls -ffreestanding -fno-stack-protector -fno-sanitize=all)
set_target_properties(loam_preload PROPERTIES OUTPUT_NAME loam-run
  LINK_OPTIONS "-nostdlib;LINKER:-z,initfirst" LIBRARY_OUTPUT_DIRECTORY ${LOAM_DROP_IN_DIR})
