/* With default settings and almost no live data, 256 MiB of short-lived
 * objects cost at most 256 collections and at most 64 MiB of heap. */
#include "cells.h"

enum { MIB = 1 << 20, SIZE = 56 };

static void *volatile latest;

int main(void) {
    GC_INIT();
    GC_word before = GC_get_gc_no();
    for (long done = 0; done < 256 * MIB; done += SIZE) latest = GC_MALLOC(SIZE);
    unsigned long collections = GC_get_gc_no() - before;
    size_t heap = GC_get_heap_size();
    if (collections > 256 || heap > 64 * MIB)
        FAIL("%lu collections with a heap of %zu KiB", collections, heap >> 10);
    return 0;
}
