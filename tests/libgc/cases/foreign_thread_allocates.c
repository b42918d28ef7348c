/* A thread created by code that does not include gc.h can allocate and
 * collect without registering, and its stack is then a root. */
#include "cells.h"

#include <pthread.h>

#undef pthread_create
#undef pthread_join

static void *worker(void *result) {
    struct cell *volatile slot[N];
    fill(slot, N);
    churn();
    *(int *)result = lost(slot, N);
    return NULL;
}

int main(void) {
    pthread_t t;
    int bad;
    GC_INIT();
    GC_allow_register_threads();
    GC_word before = GC_get_gc_no();
    if (pthread_create(&t, NULL, worker, &bad)) FAIL("no thread");
    pthread_join(t, NULL);
    if (GC_get_gc_no() == before) FAIL("no collection ran");
    if (bad) FAIL("%d of %d objects were freed early", bad, N);
    GC_gcollect();
    return 0;
}
