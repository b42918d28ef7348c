/* The tracer's inner loops.
 *
 * Whether a word is a reference, and whether its cell is white, cannot be predicted. So neither is
 * a branch: a batch of cells is first sifted for the words that point into the heap, and then each
 * of those is looked up and claimed by arithmetic. Memory latency overlaps across the batch.
 *
 * A trace has one mode and one decoding. Each loop is written once, and compiled for every pair. */
#pragma once

#include "heap/space.h"

enum {
    BATCH = 32,                 /* cells between a prefetch and its use */
    MASK_SLOTS = 16,            /* that a slot mask can name */
    FOUND = BATCH * MASK_SLOTS, /* the most that one sifting finds */
    TRAIL = 128,                /* the most cells that are followed at a time */
    FEW = 6,                    /* cells that are not worth a batch */
};

/* A mode is a sum of these. */
enum {
    SHARED = 1,      /* others trace from the same white set */
    REMEMBERING = 2, /* the references into increments of lower rank */
    COPYING = 4,     /* the cells of evacuating blocks; the others are marked */
};

enum trace_mode {
    MARK = 0,
    MARK_IN_PARALLEL = SHARED,
    MARK_AND_REMEMBER = REMEMBERING,
    EVACUATE = COPYING,
    EVACUATE_AND_REMEMBER = COPYING | REMEMBERING,
};

ALWAYS_INLINE bool mode_is_shared(enum trace_mode mode) {
    return (mode & SHARED) != 0;
}

ALWAYS_INLINE bool mode_remembers(enum trace_mode mode) {
    return (mode & REMEMBERING) != 0;
}

ALWAYS_INLINE bool mode_evacuates(enum trace_mode mode) {
    return (mode & COPYING) != 0;
}

/* Whether it matters where a reference was found. */
ALWAYS_INLINE bool mode_needs_slots(enum trace_mode mode) {
    return mode >= MARK_AND_REMEMBER;
}

#define CACHED_HEAP (96 * MIB) /* whose two bitmaps, of 768 KiB each, stay in the cache */

/* How a slot's word gives an address. */
enum decoding {
    DECODE_PLAIN,   /* it is one */
    DECODE_TAGGED,  /* by the heap's tags and boxes */
    DECODE_CHECKED, /* the same, once Memcheck has been told that the word is initialised, and
                       with libgc's pointer mask */
};

/* What the loops keep in registers. */
struct view {
    uintptr_t start;
    size_t extent;
    uint64_t *white;
    const uint64_t *allocated;
    const struct space *space; /* only for mixed pages */
    const struct page *pages;
    const uint8_t *displacements; /* NULL if all are valid */
    uintptr_t address_bits;       /* of a word, leaving out its tag and box */
    struct encoding encoding;
    struct masking masking;
    enum trace_mode mode;
    enum decoding decoding;
};

/* References that have been sifted out, as offsets into the heap. */
struct found {
    size_t offsets[FOUND + 1];
    size_t scratch[FOUND + 1], claimed[FOUND + 1];
    uintptr_t slots[FOUND + 1]; /* where the mode needs them; plus one for an ambiguous slot */
};

ALWAYS_INLINE loam_word_ *found_slot(const struct found *found, size_t index) {
    return (loam_word_ *)(found->slots[index] & ~(uintptr_t)1);
}

/* Moves an offset to the start of its cell, and returns 1 if it is a valid reference to that. */
ALWAYS_INLINE uint64_t resolve(const struct view *view, struct page page, size_t *offset) {
    const uint8_t *displacements = view->displacements;
    size_t start = cell_start(view->space, page, *offset), displacement = *offset - start;
    *offset = start;
    if (!displacements) return 1;
    return (displacement == 0) |
           ((displacement < PAGE) & (displacements[displacement % PAGE] != 0));
}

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

/* Sifting fills `found`, and returns its new count. Claiming takes the white cells among those out
 * of the white set, and pushes the ones that have slots. */
struct loops {
    /* Sifts the batch, while it prefetches `next` and makes that the batch. */
    size_t (*sift_batch)(const struct view *view, struct batch *batch, const uintptr_t *next,
                         size_t next_count, struct found *found);
    /* Adds to the `had` that are there. */
    size_t (*sift_words)(const struct view *view, const loam_word_ *words, size_t count,
                         bool ambiguous, struct found *found, size_t had);
    uintptr_t *(*claim)(const struct view *view, struct found *found, size_t count, uintptr_t *top);
    /* Scans depth first from the top of the stack, which has a slot mask, for as long as the cells
     * have the same mask and lie close together or are the only work there is. That runs through a
     * list, or a structure that was allocated in one go, in order of address. It sifts out the
     * other references, and may push TRAIL * MASK_SLOTS items. Not for modes that need slots. */
    void (*follow)(const struct view *view, struct trail *trail, struct found *found);
};

/* The fastest that this processor can run. */
const struct loops *best_loops(void);
