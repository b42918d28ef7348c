/* GC_add_roots() has no fixed limit: 20,000 separate ranges can be
 * registered, and each keeps its object alive. */
#include "cells.h"

enum { RANGES = 20000, STRIDE = 8 }; /* the gaps prevent merging */

int main(void) {
    GC_INIT();
    struct cell *volatile *area = calloc(RANGES * STRIDE, sizeof *area);
    for (int i = 0; i < RANGES; i++) {
        struct cell *volatile *slot = area + i * STRIDE;
        GC_add_roots((void *)slot, (void *)(slot + 1));
        fill(slot, 1);
    }
    churn();
    int bad = 0;
    for (int i = 0; i < RANGES; i++) bad += lost(area + i * STRIDE, 1);
    if (bad) FAIL("%d of %d rooted objects were freed early", bad, RANGES);
    return 0;
}
