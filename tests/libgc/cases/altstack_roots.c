/* While a thread runs a signal handler on a stack declared with
 * GC_register_altstack(), both that stack and its ordinary stack are roots. */
#include "cells.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

enum { ALT_SIZE = 1 << 18 };
static atomic_int phase, lost_alt, lost_ordinary;
static struct cell *volatile handoff[N];

static void handler(int number) {
    (void)number;
    struct cell *volatile slot[N];
    for (int i = 0; i < N; i++) slot[i] = handoff[i], handoff[i] = NULL;
    for (phase = 1; phase != 2;) sched_yield();
    lost_alt = lost(slot, N);
}

static void *worker(void *unused) {
    (void)unused;
    struct cell *volatile slot[N];
    stack_t alt = {.ss_sp = malloc(ALT_SIZE), .ss_size = ALT_SIZE};
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_ONSTACK};
    pthread_attr_t attr;
    void *low;
    size_t size;
    pthread_getattr_np(pthread_self(), &attr);
    pthread_attr_getstack(&attr, &low, &size);
    if (sigaltstack(&alt, NULL) || sigaction(SIGUSR1, &action, NULL)) FAIL("no altstack");
    GC_register_altstack(low, size, alt.ss_sp, alt.ss_size);
    fill(slot, N);
    fill(handoff, N);
    raise(SIGUSR1);
    lost_ordinary = lost(slot, N);
    return NULL;
}

int main(void) {
    pthread_t t;
    GC_INIT();
    if (pthread_create(&t, NULL, worker, NULL)) FAIL("no thread");
    while (phase != 1) sched_yield();
    churn();
    phase = 2;
    pthread_join(t, NULL);
    if (lost_alt || lost_ordinary)
        FAIL("freed early: %d on the altstack, %d on the ordinary stack", lost_alt, lost_ordinary);
    return 0;
}
