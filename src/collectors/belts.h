/* Belts, which the Beltway collector and its two classic configurations are made of.
 *
 * A belt is a first-in-first-out queue of increments, each a percentage of usable memory. Cells are
 * born on belt 0. A collection takes the oldest increment of the lowest belt that has one; its
 * survivors go to the youngest increment of the next belt, and the top belt copies onto itself.
 * A top belt of 100% is the blocks that are in no increment, so nothing is remembered for it. */
#pragma once

#include "collectors/copying.h"

/* A collector's state. Its `start` fills in the first part, and calls belts_start(). */
struct belts {
    struct copying copying;
    unsigned count, percent[MAX_BELTS];
    /* If set, each belt is one increment that is collected when it is full, and then given to this.
     */
    void (*resize)(struct belts *belts, unsigned belt, size_t bytes, size_t survived);

    uint64_t serial;
    unsigned bypassing, last_bypass; /* nurseries whose survivors go straight to the top */
    bool has_paid;                   /* a belt below the top has, since the last full collection */
    uint64_t last_full;
    double survival; /* in the nursery, when it was last collected alone */
};

bool belts_start(loam_heap *heap);
void belts_advance(loam_heap *heap, loam_thread *self);
void belts_collect(loam_heap *heap, loam_thread *self, enum demand demand);
void belts_stress(loam_heap *heap, loam_thread *self);

#define COLLECTOR_OF_BELTS(start_fn)                                                               \
    {                                                                                              \
        .barrier = true, .copy_reserve = 1, .state_size = sizeof(struct belts),                    \
        .start = (start_fn), .advance = belts_advance, .collect = belts_collect,                   \
        .stress = belts_stress,                                                                    \
    }
