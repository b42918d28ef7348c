/* Large pointer-free buffers keep nothing alive, even when full of addresses.
 * Replacing one again and again needs a bounded heap and prints no warning. */
#include "cells.h"

enum { MIB = 1 << 20, ROUNDS = 300, LIMIT_MIB = 160 };

static void **volatile current;
static int warnings;

static void count_warning(char *format, GC_word arg) {
    (void)format, (void)arg;
    warnings++;
}

/* Each buffer starts with the address of the one before it. */
static NOINLINE void replace(size_t size) {
    void **next = GC_MALLOC_ATOMIC(size);
    if (!next) FAIL("no memory for %zu bytes", size);
    for (int i = 0; i < 1024; i++) next[i] = current;
    next[size / sizeof *next - 1] = next;
    current = next;
}

int main(void) {
    GC_INIT();
    GC_set_warn_proc(count_warning);
    for (int round = 0; round < ROUNDS; round++) {
        size_t size = 4 * MIB + (size_t)round * 40960;
        replace(size);
        if (round % 10 == 0) GC_gcollect();
        if (current[size / sizeof *current - 1] != current) FAIL("the live buffer was lost");
        size_t mib = GC_get_heap_size() / MIB;
        if (mib > LIMIT_MIB) FAIL("%zu MiB of heap for one %zu MiB buffer", mib, size / MIB);
    }
    if (warnings) FAIL("%d warnings during ordinary use", warnings);
    return 0;
}
