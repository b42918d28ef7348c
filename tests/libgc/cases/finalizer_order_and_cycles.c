/* Ordered finalizers run owner first, unordered ones run even in a cycle, each
 * runs at most once, and an object that its finalizer revives stays whole. */
#include "cells.h"

#include <string.h>

enum { PAIRS = 500 };
struct node {
    struct node *peer;
    long *payload;
    long id;
};

static int runs[4 * PAIRS], out_of_order;
static struct node *volatile revived[PAIRS];

static void finalize(void *object, void *unused) {
    (void)unused;
    struct node *n = object;
    if (n->id < 0 || n->id >= 4 * PAIRS || *n->payload != n->id)
        FAIL("a finalizer saw freed memory");
    if (runs[n->id]++) FAIL("finalizer %ld ran twice", n->id);
    if (n->id % 4 == 1 && !runs[n->id - 1]) out_of_order++;
    if (n->id % 4 == 2) revived[n->id / 4] = n;
}

static struct node *make(long id) {
    struct node *n = GC_NEW(struct node);
    n->payload = GC_MALLOC(sizeof *n);
    n->id = *n->payload = id;
    if (id % 4 < 2)
        GC_REGISTER_FINALIZER(n, finalize, NULL, NULL, NULL);
    else
        GC_REGISTER_FINALIZER_NO_ORDER(n, finalize, NULL, NULL, NULL);
    return n;
}

/* Ids 4i and 4i+1 are an owner and its part; 4i+2 and 4i+3 form a cycle. */
static NOINLINE void make_garbage(long i) {
    struct node *owner = make(4 * i), *a = make(4 * i + 2), *b = make(4 * i + 3);
    owner->peer = make(4 * i + 1);
    a->peer = b, b->peer = a;
}

int main(void) {
    int ran[4] = {0};
    GC_set_java_finalization(1);
    GC_INIT();
    for (int i = 0; i < PAIRS; i++) make_garbage(i);
    for (int round = 0; round < 4; round++) {
        GC_gcollect();
        GC_invoke_finalizers();
        for (int i = 0; i < 100000; i++) memset(GC_NEW(struct node), 0xff, sizeof(struct node));
    }
    if (out_of_order) FAIL("%d parts were finalized before their owners", out_of_order);
    for (int id = 0; id < 4 * PAIRS; id++) ran[id % 4] += runs[id];
    for (int k = 0; k < 4; k++)
        if (ran[k] < PAIRS * 9 / 10) FAIL("role %d: only %d of %d finalized", k, ran[k], PAIRS);
    for (long i = 0; i < PAIRS; i++) {
        struct node *n = revived[i];
        if (n && (n->id != 4 * i + 2 || *n->payload != n->id || n->peer->id != n->id + 1))
            FAIL("revived object %ld was freed", i);
    }
    return 0;
}
