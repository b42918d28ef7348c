/* At the heap limit the out-of-memory callback gets the requested size, may
 * collect, and its result is returned. Allocation works again after data is dropped. */
#include "cells.h"

enum { LIMIT = 16 << 20, SLOTS = LIMIT / 100 };

static void *volatile held[SLOTS];
static void *volatile reserve;
static volatile size_t requested;

static void *out_of_memory(size_t size) {
    requested = size;
    GC_gcollect(); /* the allocation lock must not be held here */
    return reserve;
}

static void exhaust(size_t size) {
    size_t n = 0;
    for (requested = 0; !requested; n++) {
        if (n * size > LIMIT) FAIL("size %zu: the limit passed without a callback", size);
        held[n] = GC_MALLOC(size);
    }
    if (held[n - 1] != reserve) FAIL("size %zu: the callback's result was ignored", size);
    if (requested < size || requested > 2 * size) FAIL("size %zu: told %zu", size, requested);
    if (n * size < LIMIT / 2) FAIL("size %zu: out of memory at %zu KiB", size, n * size >> 10);
    while (n) held[--n] = NULL;
    GC_gcollect();
}

int main(void) {
    GC_INIT();
    GC_set_warn_proc(GC_ignore_warn_proc);
    GC_set_max_heap_size(LIMIT);
    GC_set_oom_fn(out_of_memory);
    reserve = GC_MALLOC(200000);
    exhaust(200);
    exhaust(1000);
    exhaust(200000);
    return 0;
}
