/* Small objects and the checks on them that the behaviour tests share. */
#pragma once

#include "harness.h"

#include <pthread.h>

typedef struct node {
    struct node *next, *other;
    intptr_t value;
} node;

typedef struct array {
    size_t length;
    void *at[];
} array;

#define NODES_IN(bytes) ((long)((bytes) / 32))

/* Each of these is a collection point, and fails the test if the heap is exhausted. */
node *new_node_of(struct fixture *f, loam_kind kind, intptr_t value);
node *new_node(struct fixture *f, intptr_t value);
array *new_array(struct fixture *f, size_t length);

/* A list along `next` with the values `length` down to 1. */
node *new_list_of(struct fixture *f, loam_kind kind, long length);
node *new_list(struct fixture *f, long length);
bool list_is_whole(const node *list, long length);

/* Also asks the heap, since a lost object looks whole until its cell is reused. */
void assert_list(struct fixture *f, const node *list, long length);
void assert_node(struct fixture *f, const node *object, intptr_t value);

/* Leaves the next cells of a kind and size to come from holes between pinned ones. */
void make_holes(struct fixture *f, loam_kind kind, size_t size);

/* Allocates and drops this many bytes of nodes, which overwrite any that were wrongly freed. */
void churn(struct fixture *f, size_t bytes);

loam_stats stats_of(struct fixture *f);

/* The number of objects that a full collection leaves. */
uint64_t survivors(struct fixture *f);

/* Minor collections and garbage until what is live is old, then a full collection and garbage. */
void collect_every_way(struct fixture *f);

/* A barriered, movable kind of node that adds one to `*count` for each object traced. */
loam_kind counting_kind(struct fixture *f, unsigned flags, size_t *count);
void trace_node(loam_tracer *tracer, void *object, size_t size, void *data);

/* A finalizer that adds one to the size_t at `data`. */
void count_finalized(loam_thread *self, void *object, void *data);

/* An address in a form that no conservative scan recognises, and back. */
uintptr_t hide(const void *object);
void *reveal(uintptr_t hidden);

/* Overwrites what earlier calls left on the stack below the caller. */
void scrub_stack(void);

/* A copy of the fixture for the calling thread, which it attaches. */
struct fixture attach_to(const struct fixture *f);

pthread_t start_thread(void *(*fn)(void *), void *arg);

/* These wait inside a blocking region. */
void *join_thread(loam_thread *self, pthread_t thread);
void meet(loam_thread *self, pthread_barrier_t *barrier);

/* A counter by which threads take turns. Waiting spins and tells Loam nothing, so a collection has
 * to stop the waiting thread with a signal. */
static inline void pass_turn(int *turn, int next) {
    __atomic_store_n(turn, next, __ATOMIC_RELEASE); /* pairs with await_turn() */
}

static inline void await_turn(const int *turn, int mine) {
    while (__atomic_load_n(turn, __ATOMIC_ACQUIRE) != mine) continue; /* pairs with pass_turn() */
}

/* Makes garbage that has grown old, which is what brings on a marking cycle. */
void churn_old(struct fixture *f, size_t bytes);

/* Makes such garbage until a cycle is under way, and takes steps until none is. */
void start_cycle(struct fixture *f);
void finish_cycle(struct fixture *f);
