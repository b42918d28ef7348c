# bench/NAME is each workload on Loam. With LOAM_PEERS, the target `peers` adds bench/NAME.PEER.

option(LOAM_PEERS "Add the target `peers`, which needs a C++ compiler and mimalloc" OFF)

file(GLOB workloads CONFIGURE_DEPENDS workloads/*.c)
include_directories(.)
add_compile_options(-fno-strict-aliasing)

# Builds `source` as bench/`name`, and links it with the remaining arguments.
function(loam_bench_program name source)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE Threads::Threads ${ARGN})
endfunction()

function(loam_bench_backend name backend)
  target_compile_definitions(${name} PRIVATE MEM_BACKEND="backends/${backend}.h")
endfunction()

foreach(source IN LISTS workloads)
  cmake_path(GET source STEM name)
  loam_bench_program(${name} ${source} loam) # a shared library, as the peers are
  loam_bench_backend(${name} loam)
endforeach()
loam_bench_program(trees-counted trees_counted.c loam)
loam_bench_program(scaling scaling.c loam_internal)

# These have no peer.
loam_bench_program(interpreter interpreter.c loam_static)
if(NOT LOAM_ON_WINDOWS) # each runs in a forked child
  loam_bench_program(hostile_shapes "shapes/main.c;shapes/shapes.c" loam_static)
endif()

# Latency among many fibers, threads and entries of tables.
include(CheckFunctionExists)
check_function_exists(makecontext LOAM_HAS_MAKECONTEXT)
loam_bench_program(holdings latency/holdings.c loam_static)
if(LOAM_HAS_MAKECONTEXT)
  loam_bench_program(tasks latency/tasks.c loam_static)
endif()

if(NOT LOAM_PEERS)
  return()
endif()

enable_language(CXX)
set(CMAKE_CXX_STANDARD 17)
add_custom_target(peers)

function(loam_bench_peer name)
  loam_bench_program(${name} ${ARGN})
  set_target_properties(${name} PROPERTIES EXCLUDE_FROM_ALL ON)
  add_dependencies(peers ${name})
endfunction()

set(boehm_library gc)
set(mimalloc_library mimalloc)
foreach(source IN LISTS workloads)
  cmake_path(GET source STEM name)
  foreach(backend boehm glibc mimalloc)
    if(name STREQUAL "hamt" AND NOT backend STREQUAL "boehm")
      continue() # it cannot free by hand
    endif()
    loam_bench_peer(${name}.${backend} ${source} ${${backend}_library})
    loam_bench_backend(${name}.${backend} ${backend})
  endforeach()
endforeach()

loam_bench_peer(trees.floor peers/trees_floor.c)
loam_bench_peer(graph.floor peers/graph_floor.c)
loam_bench_peer(trees.hpp trees_cxx.cc loam_static)
loam_bench_peer(trees.new peers/trees.cc)
loam_bench_peer(trees.shared peers/trees.cc)
target_compile_definitions(trees.shared PRIVATE SHARED)
