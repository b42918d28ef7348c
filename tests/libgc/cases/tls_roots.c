/* An object referenced only from a _Thread_local variable stays alive,
 * in the main thread and in any other registered thread. */
#include "cells.h"

#include <pthread.h>

static _Thread_local struct cell *volatile held[N];

static void *check(void *result) {
    fill(held, N);
    churn();
    *(int *)result = lost(held, N);
    return NULL;
}

int main(void) {
    int in_main, in_worker;
    pthread_t t;
    GC_INIT();
    check(&in_main);
    if (pthread_create(&t, NULL, check, &in_worker)) FAIL("no thread");
    pthread_join(t, NULL);
    if (in_main || in_worker)
        FAIL("freed early: %d in main, %d in worker, of %d each", in_main, in_worker, N);
    return 0;
}
