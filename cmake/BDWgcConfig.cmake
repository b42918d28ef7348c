# For find_package(BDWgc): defines BDWgc::gc, BDWgc::cord, BDWgc::gccpp and BDWgc::gctba, which are
# Loam's. Each has a twin whose name ends in _static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)

if(NOT TARGET BDWgc::gc)
  include(${CMAKE_CURRENT_LIST_DIR}/BDWgcTargets.cmake)
  # CMake drops its own run path when it installs a program, which would then load the system's libgc.
  get_filename_component(BDWgc_LIBRARY_DIR ${CMAKE_CURRENT_LIST_DIR} DIRECTORY)
  set_property(TARGET BDWgc::gc APPEND PROPERTY
               INTERFACE_LINK_OPTIONS "LINKER:-rpath,${BDWgc_LIBRARY_DIR}")
endif()

foreach(BDWgc_component IN LISTS BDWgc_FIND_COMPONENTS)
  if(TARGET BDWgc::${BDWgc_component})
    set(BDWgc_${BDWgc_component}_FOUND TRUE)
  elseif(BDWgc_FIND_REQUIRED_${BDWgc_component})
    set(BDWgc_FOUND FALSE)
    set(BDWgc_NOT_FOUND_MESSAGE "Loam's libgc has no component ${BDWgc_component}")
  endif()
endforeach()
