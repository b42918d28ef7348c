# For find_package(loam): defines the targets loam::loam and loam::static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/loam-targets.cmake)
