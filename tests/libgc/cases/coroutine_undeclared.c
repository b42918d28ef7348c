/* A collection may start on a makecontext() stack that came from
 * GC_malloc_uncollectable(); objects on it and on the suspended stack survive. */
#include "cells.h"

#include <ucontext.h>

enum { STACK_SIZE = 1 << 18 };
static ucontext_t caller, coroutine;
static int lost_inside = -1;

static void body(void) {
    struct cell *volatile slot[N];
    fill(slot, N);
    churn();
    lost_inside = lost(slot, N);
}

int main(void) {
    struct cell *volatile slot[N];
    GC_INIT();
    fill(slot, N);
    getcontext(&coroutine);
    coroutine.uc_stack.ss_sp = GC_MALLOC_UNCOLLECTABLE(STACK_SIZE);
    coroutine.uc_stack.ss_size = STACK_SIZE;
    coroutine.uc_link = &caller;
    makecontext(&coroutine, body, 0);
    swapcontext(&caller, &coroutine);
    int lost_outside = lost(slot, N);
    if (lost_inside || lost_outside)
        FAIL("freed early: %d in the coroutine, %d in its caller", lost_inside, lost_outside);
    return 0;
}
