/* Zeroing and copying large cells a piece at a time, so that a stop waits for one piece at most.
 * The caller holds no lock. */
#pragma once

#include "runtime/heap.h"

/* Takes some tens of microseconds: about as long as stopping a thread does. */
#define BULK_PIECE (256 * KIB)

/* A callback may make no sense of a cell that is half written. */
static inline bool kind_bears_pieces(const struct kind *kind) {
    return !kind->trace && !kind->trace_part;
}

/* With the heap lock held: a large young cell ceases to exist, but the caller keeps its block. So
 * no stop reads it or frees it until it is revealed, which takes the lock and returns with it held.
 */
void cell_hide(struct space *space, char *cell);
void cell_reveal(loam_thread *self, loam_thread *at_point, char *cell);

/* `at_point` is the caller's handle if this is a collection point, and otherwise NULL. */
void bulk_zero(loam_thread *self, loam_thread *at_point, char *start, size_t size);

/* Fills the cell that the caller has just made from a large one of its kind. Returns inside
 * thread_enter(). */
void bulk_fill(loam_thread *self, char *cell, const char *from, size_t size);
