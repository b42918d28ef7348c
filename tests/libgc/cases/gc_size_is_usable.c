/* Every word that GC_size() reports is scanned, so a growable array that
 * takes GC_size() as its capacity does not lose its last element. */
#include "cells.h"

static struct cell *volatile *volatile array[N];

static struct cell *volatile *last_word(int i) {
    return array[i] + GC_size((void *)array[i]) / sizeof(void *) - 1;
}

int main(void) {
    GC_INIT();
    for (int i = 0; i < N; i++) {
        array[i] = GC_MALLOC((i + 1) * sizeof(void *));
        fill(last_word(i), 1);
    }
    churn();
    int bad = 0;
    for (int i = 0; i < N; i++) bad += lost(last_word(i), 1);
    if (bad) FAIL("%d of %d arrays lost the object in their last word", bad, N);
    return 0;
}
