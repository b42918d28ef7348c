/* A list of two million nodes, each with a side branch, is traced completely
 * from a thread with a 128 KiB stack, whichever field comes first. */
#include "cells.h"

#include <pthread.h>

enum { LENGTH = 1000000 };
struct node {
    struct node *link[2];
    long id;
};

static struct node *make(long id) {
    struct node *n = GC_NEW(struct node);
    n->id = id;
    return n;
}

static void *build_and_check(void *unused) {
    (void)unused;
    struct node *head = NULL;
    for (long i = 0; i < 2 * LENGTH; i++) {
        struct node *n = make(i);
        n->link[i / LENGTH] = head;
        n->link[1 - i / LENGTH] = make(-i);
        head = n;
    }
    GC_gcollect();
    for (long i = 0; i < LENGTH; i++) make(3 * LENGTH);
    for (long i = 2 * LENGTH - 1; i >= 0; i--) {
        struct node *side = head && head->id == i ? head->link[1 - i / LENGTH] : NULL;
        if (!side || side->id != -i) FAIL("node %ld or its branch was freed early", i);
        head = head->link[i / LENGTH];
    }
    return NULL;
}

int main(void) {
    pthread_attr_t attr;
    pthread_t t;
    GC_INIT();
    pthread_attr_init(&attr);
    pthread_attr_setstacksize(&attr, 128 << 10);
    if (pthread_create(&t, &attr, build_and_check, NULL)) FAIL("no thread");
    pthread_join(t, NULL);
    return 0;
}
