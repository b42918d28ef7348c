/* An increment is a set of blocks that can be collected without the rest of the heap.
 *
 * Increments are collected in order of rank, each along with all of lower rank. So only a reference
 * from a higher rank to a lower one has to be remembered. Blocks in no increment rank highest. */
#pragma once

#include "heap/allocator.h"

struct increment {
    uint64_t rank;
    size_t bytes;                  /* of its blocks */
    struct vec remembered;         /* char *: granules elsewhere that may refer into it */
    bool nursery;                  /* minor collections condemn it */
    bool closed;                   /* nothing is allocated in it */
    bool condemned;                /* by the collector, for the next stop, which frees it */
    struct increment *destination; /* of its survivors, once condemned */
    TAILQ_ENTRY(increment) link;
};

static inline uint64_t block_rank(const struct block *block) {
    return block->increment ? block->increment->rank : UINT64_MAX;
}

/* Returns NULL for want of memory. */
struct increment *increment_new(struct space *space, uint64_t rank);

/* No block may be left in it. */
void increment_free(struct space *space, struct increment *increment);

/* Frees every increment, and leaves their blocks to be collected only with the whole heap. */
void increments_dissolve(struct space *space);

void block_set_increment(struct block *block, struct increment *increment);

/* Whether only a collection beyond the nursery can move or free what is at an address. */
bool is_tenured(const struct space *space, const void *address);
