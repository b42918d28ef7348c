/* mimalloc, freeing by hand. */
#pragma once

#include "plain.h"

#include <mimalloc.h>

#define MEM_MANUAL 1
#define MEM_ALLOCATE mi_malloc
#define MEM_ALLOCATE_BYTES mi_malloc
#define mem_free mi_free
#define mem_start() NULL
#define mem_collect(m) ((void)(m))
#define mem_release(m) ((void)(m), mi_collect(true))
