/* The inner loops of plain marking.
 *
 * Whether a word is a reference, and whether its cell is white, cannot be predicted. So neither is
 * a branch: a batch of cells is first sifted for the words that point into the heap, and then each
 * of those is looked up and claimed by arithmetic. Memory latency overlaps across the batch. */
#pragma once

#include "heap/space.h"

enum {
    BATCH = 32,                 /* cells between a prefetch and its use */
    MASK_SLOTS = 16,            /* that a slot mask can name */
    FOUND = BATCH * MASK_SLOTS, /* the most that one sifting finds */
    TRAIL = 128,                /* the most cells that are followed at a time */
    FEW = 6,                    /* cells that are not worth a batch */
};

/* What the loops keep in registers. */
struct view {
    uintptr_t start;
    size_t extent;
    uint64_t *white;
    const uint64_t *allocated;
    const struct page *pages;
    const uint8_t *displacements; /* NULL if all are valid */
    bool shared;                  /* others mark from the same white set */
};

/* An item of work is an address, with its page's slot mask in the top 16 bits. */
ALWAYS_INLINE char *item_address(uintptr_t item) {
    return (char *)(item & ADDRESS_MASK);
}

ALWAYS_INLINE uintptr_t item_for(uintptr_t cell, struct page page) {
    return cell | (uintptr_t)page.slot_mask << BOX_SHIFT;
}

/* A cell may straddle cache lines, so both its first slot and its last are fetched. */
ALWAYS_INLINE void prefetch_item(uintptr_t item) {
    char *cell = item_address(item);
    __builtin_prefetch(cell);
    __builtin_prefetch(cell + (63 - BOX_SHIFT - __builtin_clzll(item | (ADDRESS_MASK + 1))) * 8L);
}

struct batch {
    size_t count, unmasked_count;
    uintptr_t items[BATCH];    /* prefetched */
    uintptr_t unmasked[BATCH]; /* those of the last batch that had no slot mask */
};

struct trail {
    uintptr_t *bottom, *top; /* of the stack */
    size_t cells, found;
};

/* Sifting writes offsets into the heap to `found`, and returns how many. Claiming takes the white
 * cells among those out of the white set, and pushes the ones that have slots. */
struct loops {
    /* Sifts the batch, while it prefetches `next` and makes that the batch. */
    size_t (*sift_batch)(const struct view *view, struct batch *batch, const uintptr_t *next,
                         size_t next_count, size_t *found);
    size_t (*sift_words)(const struct view *view, const loam_word_ *words, size_t count,
                         size_t *found);
    uintptr_t *(*claim)(const struct view *view, size_t *found, size_t count, uintptr_t *top);
    /* Scans depth first from the top of the stack, which has a slot mask, for as long as the cells
     * have the same mask and lie close together or are the only work there is. That runs through a
     * list, or a structure that was allocated in one go, in order of address. It sifts out the
     * other references, and may push TRAIL * MASK_SLOTS items. */
    void (*follow)(const struct view *view, struct trail *trail, size_t *found);
};

/* The fastest that this processor can run. */
const struct loops *best_loops(void);
