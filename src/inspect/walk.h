/* A plain breadth-first walk from the roots, in a stop. It shares no state with
 * the marker and changes nothing, so it can check a collection or describe a heap. */
#pragma once

#include "runtime/heap.h"

struct walk {
    loam_tracer tracer; /* says how strong the slot is, and which root it belongs to */
    loam_heap *heap;
    /* Called for each reference into the heap. `cell` is where a cell would start there, and may
     * not be allocated. Returns whether to go on to it. */
    bool (*edge)(struct walk *walk, loam_word_ *slot, char *cell);
    /* NULL, or called for each weak slot that refers to a cell. Returns whether to take it for
     * strong. */
    bool (*weak_edge)(struct walk *walk, struct weak_slot slot, char *key);
    /* NULL, or visits roots that only the caller knows of, after all the others. */
    void (*visit_more_roots)(struct walk *walk);
    char *source; /* the cell that holds the slot; NULL for a root */
    char *owner;  /* for a root on a fiber: the cell that was reached and owns it, or NULL */
    uint64_t *seen;
    struct vec queue; /* char *: the cells reached, in order */
    size_t scanned;
    struct vec fibers; /* loam_fiber *: their owners have not been reached */
    bool failed;
};

/* Set `heap` and the functions, and zero the rest. Uncollectable cells are reached first, by no
 * edge. Returns false if it could not finish for want of memory. */
bool walk_heap(struct walk *walk);

/* After walk_heap(): goes on from one more allocated cell. */
bool walk_on(struct walk *walk, char *cell);

void walk_destroy(struct walk *walk);

/* Names the root being visited, as in "a stack". */
const char *walk_root_name(const struct walk *walk);
