/* Boehm's collector at its defaults. The same binary runs on Loam's drop-in. */
#pragma once

#include "plain.h"

#define GC_THREADS
#include <gc.h>

#define MEM_MANUAL 0
#define MEM_ALLOCATE GC_MALLOC
#define MEM_ALLOCATE_BYTES GC_MALLOC_ATOMIC
#define mem_free(object) ((void)(object))
#define mem_collect(m) ((void)(m), GC_gcollect())
#define mem_release(m) ((void)(m), GC_gcollect_and_unmap())

static inline mem *mem_start(void) {
    GC_INIT();
    return NULL;
}
