/* With GC_set_stackbottom() at each switch and the suspended stack added as
 * a root, a collection inside a makecontext() coroutine keeps both stacks' objects. */
#include "cells.h"

#include <pthread.h>
#include <ucontext.h>

enum { STACK_SIZE = 1 << 18 };
static ucontext_t caller, coroutine;
static int lost_inside = -1;

static void *set_bottom(void *base) {
    GC_set_stackbottom(NULL, base);
    return NULL;
}

static void body(void) {
    struct cell *volatile slot[N];
    fill(slot, N);
    churn();
    lost_inside = lost(slot, N);
}

int main(void) {
    struct cell *volatile slot[N];
    struct GC_stack_base own, other;
    GC_INIT();
    GC_get_my_stackbottom(&own);
    fill(slot, N);
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = malloc(STACK_SIZE), .ss_size = STACK_SIZE};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, body, 0);
    other.mem_base = (char *)coroutine.uc_stack.ss_sp + STACK_SIZE;

    GC_add_roots((void *)slot, own.mem_base);
    GC_call_with_alloc_lock(set_bottom, &other);
    swapcontext(&caller, &coroutine);
    GC_call_with_alloc_lock(set_bottom, &own);
    GC_remove_roots((void *)slot, own.mem_base);

    int lost_outside = lost(slot, N);
    if (lost_inside || lost_outside)
        FAIL("freed early: %d in the coroutine, %d in its caller", lost_inside, lost_outside);
    return 0;
}
