/* The allocator of one thread, or of the collector's copies.
 *
 * For each kind and size class it owns a block, and bumps a pointer through a run of free cells in
 * it. A run is zeroed and marked allocated as a whole, a few KB at a time. Where free cells lie too
 * scattered for runs, a bit mask names the holes in a window of them. Cells that its thread frees
 * wait on a list beside the run, still marked allocated, until they are used or the world stops.
 * What needs no lock is safe only while the thread cannot be stopped. */
#pragma once

#include "heap/block.h"

#include <string.h>

enum { CACHE_LINE = 64 };

/* Blocks for a run: taking the lock then costs under a thousandth of filling them. */
enum { MOST_OWNED = 8 };

typedef struct loam_run_ run;

struct allocator {
    struct space *space;
    struct vec runs; /* run, LOAM_RUNS_PER_KIND_ for each kind */
    struct block_list owned;
    /* A run that has filled many blocks gets several at once, up to this, and goes through them
     * with no lock. A stop puts it back to one. */
    unsigned most_blocks;
    bool starts_small; /* after a stop each run's new blocks double from one page */
    bool has_freed;
    bool copying;
    struct increment *into; /* where copies go */
};

/* How a cell on a free list starts; the rest is zero. The seal shows a double free. */
struct freed_cell {
    struct freed_cell *next;
    uintptr_t seal;
};

static inline uintptr_t freed_seal(const void *cell) {
    return (uintptr_t)cell ^ UINT64_C(0xf4eed0c3115ea1ed);
}

/* The run for a kind and class, or NULL if the table does not reach it yet. A copier's runs are
 * all empty between stops, so they can lie by class, and many kinds then touch few pages. */
ALWAYS_INLINE run *allocator_run(const struct allocator *allocator, loam_kind kind,
                                 unsigned size_class) {
    size_t index = allocator->copying ? size_class * allocator->space->kinds.count + kind
                                      : (size_t)kind * LOAM_RUNS_PER_KIND_ + size_class;
    return index < allocator->runs.count ? &VEC_AT(&allocator->runs, run, index) : NULL;
}

static inline bool run_is_empty(const run *cells) {
    return cells->next == cells->end && !cells->holes;
}

/* The block that a run owns, or NULL. */
static inline struct block *run_block(const struct space *space, const run *cells) {
    return cells->block ? &space->blocks[cells->block] : NULL;
}

/* Just past the last cell that a run gave, or NULL. */
char *run_frontier(const struct space *space, const run *cells);

/* Makes the table reach a kind. It may move. */
bool allocator_reach(struct allocator *allocator, loam_kind kind);

/* Gives an empty run the next free cells of its block, if any. Needs no lock. */
bool allocator_refill(struct allocator *allocator, run *cells);

/* Gives the cells of a run from `end` on back to its block. Needs no lock. */
void allocator_cut_run(const struct space *space, run *cells, char *end);

/* Takes a cell from a free list that has one. Needs no lock. */
ALWAYS_INLINE void *run_take_freed(run *cells) {
    struct freed_cell *cell = cells->freed;
    cells->freed = cell->next;
    *cell = (struct freed_cell){0};
    return cell;
}

/* Takes a cell from a run, its free list or its block, or returns NULL. Needs no lock. */
ALWAYS_INLINE void *allocator_take(struct allocator *allocator, run *cells, size_t cell_size) {
    if (run_is_empty(cells) && !cells->freed && !allocator_refill(allocator, cells)) return NULL;
    if (cells->next != cells->end) return loam_bump_(cells, cell_size);
    return cells->freed ? run_take_freed(cells) : loam_take_hole_(cells, cell_size);
}

enum { MOST_ZEROED_INLINE = 8 * GRANULE };

/* Zeroes all but the first granule. Most cells are too small for memset() to pay. */
ALWAYS_INLINE void zero_rest(void *cell, size_t cell_size) {
    if (cell_size > MOST_ZEROED_INLINE) {
        memset((char *)cell + GRANULE, 0, cell_size - GRANULE);
        return;
    }
    for (char *part = (char *)cell + cell_size - GRANULE; part != cell; part -= GRANULE) {
        memset(part, 0, GRANULE);
        __asm__("" : "+r"(part)); /* or the compiler would call it after all */
    }
}

/* Likewise for memcpy(). */
ALWAYS_INLINE void copy_cell(char *copy, const char *cell, size_t size) {
    if (size > 16 * (size_t)GRANULE) {
        memcpy(copy, cell, size);
        return;
    }
    size_t done = 0;
    do {
        memcpy(copy + done, cell + done, GRANULE);
        __asm__("" : "+r"(done)); /* or the compiler would call it after all */
    } while ((done += GRANULE) < size);
}

/* Puts a cell that is as clean as its kind needs on a free list. Needs no lock. */
ALWAYS_INLINE void allocator_list(struct allocator *allocator, run *cells, void *cell) {
    *(struct freed_cell *)cell = (struct freed_cell){cells->freed, freed_seal(cell)};
    __atomic_signal_fence(__ATOMIC_SEQ_CST); /* a forked child finds the list whole */
    cells->freed = cell;
    allocator->has_freed = true;
}

/* The same for any cell of a block. */
ALWAYS_INLINE void allocator_give(struct allocator *allocator, run *cells,
                                  const struct block *block, void *cell) {
    if (!(block->kind->flags & LOAM_UNZEROED))
        zero_rest(cell, cell_size_at(allocator->space, block, cell));
    allocator_list(allocator, cells, cell);
}

enum placement { IN_HOLES_FIRST, IN_EMPTY_BLOCKS };

/* Like allocator_take(), but moves on to another block if need be. NULL means no room. */
void *allocator_take_anew(struct allocator *allocator, struct kind *kind, unsigned size_class,
                          enum placement placement);

/* Makes a large cell. The caller zeroes the dirty part of `pages` before the world can stop. */
void *allocate_large(struct space *space, struct kind *kind, size_t size, size_t alignment,
                     struct page_run *pages);

/* At the start of a stop: unused and freed cells stop counting as allocated, and the allocator
 * gives up its blocks. Each run is left empty, and keeps its frontier. */
void allocator_suspend(struct allocator *allocator);

/* Before that: if the inline allocator could be using a word to take a cell from one of the runs,
 * moves that run's block to `kept`. */
void allocator_set_aside(struct allocator *allocator, uintptr_t word, struct block_list *kept);

/* After it: owns those blocks again. Their unused cells too stop counting as allocated. */
void allocator_keep(struct allocator *allocator, struct block_list *kept);

/* At the end of a stop, for the runs that were kept. */
void allocator_resume(struct allocator *allocator);
