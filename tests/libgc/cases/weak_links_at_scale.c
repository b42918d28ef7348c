/* Two million disappearing links come and go in a bounded heap. Links to dead
 * objects are cleared and links to live objects are not. */
#include "cells.h"

enum { ROUNDS = 40, LINKS = 50000, KEEP_EVERY = 10, LIMIT_MIB = 48 };

static void *volatile strong[LINKS / KEEP_EVERY];

static NOINLINE void **make_table(void) {
    void **table = GC_MALLOC_ATOMIC(LINKS * sizeof *table);
    for (int i = 0; i < LINKS; i++) {
        void *key = table[i] = GC_MALLOC_ATOMIC(24);
        if (i % KEEP_EVERY == 0) strong[i / KEEP_EVERY] = key;
        if (GC_general_register_disappearing_link(&table[i], key) != GC_SUCCESS)
            FAIL("a new link was refused");
    }
    return table;
}

int main(void) {
    void **table = NULL;
    int stale = 0;
    GC_INIT();
    for (int round = 0; round < ROUNDS; round++) {
        table = make_table();
        size_t mib = GC_get_heap_size() >> 20;
        if (mib > LIMIT_MIB) FAIL("the heap reached %zu MiB in round %d", mib, round);
    }
    GC_gcollect();
    for (int i = 0; i < LINKS; i++) {
        if (i % KEEP_EVERY)
            stale += table[i] != NULL;
        else if (table[i] != strong[i / KEEP_EVERY])
            FAIL("a link to a live object was cleared");
    }
    if (stale > LINKS / 100) FAIL("%d links to dead objects were not cleared", stale);
    return 0;
}
