/* References into the condemned part of the heap from the rest of it. All of this is for a stop. */
#pragma once

#include "collect/collection.h"
#include "os/os.h"

struct incoming {
    /* struct entry: the cells that LOAM_INIT could still write at the last stop, and at this one */
    struct registry were_initialising, initialising;
    struct write_record record;
    struct vec written; /* struct extent: what the kernel has recorded since the last stop */
    bool written_known;
};

/* ---- collect/incoming.c ---- */

void incoming_init(struct incoming *incoming);
void incoming_destroy(loam_heap *heap);

/* Whether the logs and the large young cells may be too much for a short pause. */
bool incoming_is_much(const loam_heap *heap);

/* Before anything is condemned: rearms the barrier, and asks the kernel what was written. */
void incoming_prepare(struct collection *c);

/* Visits the cells that the next stop will have to scan too, whether or not they are written. */
void incoming_visit_untracked(struct collection *c);

/* Visits what was written since the last stop. Returns false if the allowance ran out. */
bool incoming_visit_written(struct collection *c);

/* Leaves that to the cycle instead. What lies in young blocks may have been passed on already. */
void incoming_pass_on(struct collection *c, bool young_blocks_too);

/* After the sweep: forgets the stores that have been dealt with. */
void incoming_forget(loam_heap *heap);

/* ---- collect/pins.c: the cells that must stay where they are ---- */

/* Adds to `initialising` for a thread that was stopped away from a collection point. */
void find_initialising(loam_heap *heap, const loam_thread *thread);

/* Before anything is copied: pins those, and every cell that a conservative cell refers to. */
void pin_for_evacuation(loam_heap *heap);

/* After a full collection's sweep: pins the blocks of those, and of what ambiguous roots refer to.
 */
void pin_for_sliding(loam_heap *heap);
