/* The phases of a collection. A collector calls them in order, with the heap lock held:
 *
 *     collection_begin
 *     condemn_all, condemn_increments or condemn_young
 *     mark_from_roots or evacuate_from_roots
 *     process_weak_references, or else promote_young
 *     sweep
 *     collection_end
 *
 * and it may put the others where their comments say. */
#pragma once

#include "runtime/heap.h"

/* Blocks whose bitmaps take about as long to go through as a helper takes to wake. */
enum { BITMAPS_AT_A_TIME = 128 };

/* ---- collect/collection.c ---- */

/* Between these two, which one function calls, the world may be stopped. `self` is the caller's
 * handle if this is a collection point, and otherwise NULL. */
ALWAYS_INLINE void pause_begin(loam_heap *heap, loam_thread *self) {
    cycle_lock(&heap->cycle);
    os_mute_checker(); /* stacks have gaps that Memcheck allows nobody to read */
    stopper_begin(&heap->world, self);
}

ALWAYS_INLINE void pause_end(loam_heap *heap) {
    stopper_end(&heap->world);
    os_unmute_checker();
    cycle_unlock(&heap->cycle);
}

bool collection_stop_world(struct collection *c, const struct request *request, uint64_t start);
void collection_restart_world(struct collection *c);
void collection_report(struct collection *c);

/* Stops the world. If it returns NULL, the result is NOT_BEGUN and there is nothing to end. */
ALWAYS_INLINE struct collection *collection_begin(loam_heap *heap, loam_thread *self,
                                                  const struct request *request) {
    uint64_t start = os_now();
    pause_begin(heap, self);
    if (collection_stop_world(&heap->collection, request, start)) return &heap->collection;
    pause_end(heap);
    return NULL;
}

/* Restarts the world. The function that began the collection ends it. */
ALWAYS_INLINE struct result collection_end(struct collection *c) {
    collection_restart_world(c);
    pause_end(c->heap);
    collection_report(c);
    return c->result;
}

/* ---- collect/condemn.c: each makes some cells white ---- */

/* Every cell. It abandons a cycle. */
void condemn_all(struct collection *c);

/* The young cells, and the old ones of each increment that is marked `condemned`. Like the next, it
 * condemns all if marks are not sticky, or a log or a remembered set is incomplete. */
void condemn_increments(struct collection *c);

void condemn_young(struct collection *c);

/* Like that, in place of an evacuation. */
void postpone_evacuation(struct collection *c);

/* ---- collect/phases.c ---- */

/* Marks what can be reached. Returns false if it has passed the request's limit. */
bool mark_from_roots(struct collection *c);

/* The same with no limit, but copies the movable cells of blocks that are condemned whole. */
void evacuate_from_roots(struct collection *c);

void process_weak_references(struct collection *c);

/* Instead of tracing, or of finishing a trace: lets every young cell survive. Unless a trace has
 * seen the roots, no cycle may be marking. */
void promote_young(struct collection *c);

/* Instead of tracing, while a cycle marks or to begin one: makes every young cell old, but white to
 * the cycle, which will free those that it does not reach. */
void hand_over_young(struct collection *c, bool begins_cycle);

/* Frees the white cells and the condemned increments. What is left is old. */
void sweep(struct collection *c);

/* The part of that which deals with the blocks. */
void sweep_young_blocks(struct collection *c);

/* ---- collect/ambiguous.c ---- */

/* The first step of a trace. */
void visit_ambiguous_roots(struct collection *c);

/* ---- collect/slide.c ---- */

/* After a full collection's sweep: slides the movable cells together. Without memory it does
 * nothing. */
void slide(struct collection *c);

/* In PHASE_MOVED: where a survivor has gone. */
char *slid_to(const struct collection *c, char *cell);

/* ---- collect/cycle.c ---- */

/* Before a minor collection marks: has it grey the roots of a new cycle. */
void begin_cycle(struct collection *c);

/* After a minor collection's sweep: spends about `budget` nanoseconds on what the cycle can do only
 * in a stop, if it waits for one. */
void advance_cycle(struct collection *c, uint64_t budget);

/* ---- collect/check.c ---- */

/* Asserts the invariants, as a stop begins or ends. */
void check_heap(const loam_heap *heap);
