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
    unsigned count, percent[MAX_BELTS];
    /* If set, each belt is one increment that is collected when it is full, and then given to this.
     */
    void (*resize)(struct belts *belts, unsigned belt, size_t bytes, size_t survived);
    unsigned grace_divisor; /* 0, or the newest share of the nursery that gets time to die */

    uint64_t serial;
    uint64_t nursery_full; /* the clock at which it is */
    uint64_t last_full;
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
