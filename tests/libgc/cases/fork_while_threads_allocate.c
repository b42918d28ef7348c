/* A child forked from any thread, while other threads allocate, can allocate
 * and collect, and keeps its objects. No fork-related set-up call is needed. */
#include "cells.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

static atomic_int begun, stop;

static void *allocate(void *unused) {
    (void)unused;
    for (; !stop; begun = 1) (void)!GC_MALLOC(3000);
    return NULL;
}

static void *fork_children(void *unused) {
    (void)unused;
    struct cell *volatile slot[N];
    fill(slot, N);
    for (int i = 0; i < 8; i++) {
        int status;
        pid_t pid = fork();
        if (pid == 0) {
            churn();
            _exit(lost(slot, N) != 0);
        }
        if (pid < 0 || waitpid(pid, &status, 0) != pid) FAIL("cannot fork and wait");
        if (WIFSIGNALED(status)) FAIL("the child died of signal %d", WTERMSIG(status));
        if (WEXITSTATUS(status)) FAIL("the child lost live objects");
    }
    return NULL;
}

int main(void) {
    pthread_t busy, forker;
    GC_INIT();
    if (pthread_create(&busy, NULL, allocate, NULL)) FAIL("no thread");
    while (!begun) continue; /* or a child may inherit a lock of ASan's */
    fork_children(NULL);
    if (pthread_create(&forker, NULL, fork_children, NULL)) FAIL("no thread");
    pthread_join(forker, NULL);
    stop = 1;
    pthread_join(busy, NULL);
    return 0;
}
