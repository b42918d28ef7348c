/* What the copying collectors share: the room that they leave for copies, and the collection of
 * some increments without the rest. */
#pragma once

#include "collect/phases.h"

/* How the state of each of them begins. */
struct copying {
    /* The blocks that are in no increment are marked in place while they are dense, unless the
     * program asks for the collection. So they need no reserve, and survivors fill their holes. */
    bool marks_top;
};

/* Usable memory is what is left beside the copy reserve, which has to hold a full nursery. These
 * give a percentage of it: for an increment, and for the nursery unless the options set its size.
 */
size_t copying_share(const loam_heap *heap, unsigned percent, unsigned nursery_percent);
size_t copying_nursery(const loam_heap *heap, unsigned percent);

/* Whether there is too little room for it to be worth allocating before more is collected. */
bool copying_is_full(const loam_heap *heap, size_t nursery);

/* How much to allocate before the next collection. */
size_t copying_room(const loam_heap *heap, size_t nursery);

/* Garbage in cycles that span increments waits for a full collection, so one comes now and then. */
bool copying_full_is_overdue(const loam_heap *heap, uint64_t clock_at_last);

/* Stands in for sizing_after_full(). As a last resort, it first slides what found no room. */
void copying_after_full(loam_heap *heap, loam_thread *self, struct result result,
                        enum demand demand);

/* Says where an increment's survivors go; NULL is no increment. It may make one. */
typedef struct increment *destination_fn(loam_heap *heap, const struct increment *condemned);

/* Collects every increment up to and including `last`; with NULL, the whole heap. */
struct result copy_through(loam_heap *heap, loam_thread *self, const struct increment *last,
                           destination_fn *destination);

/* Collects the whole heap because it is full. */
struct result copy_when_full(loam_heap *heap, loam_thread *self, destination_fn *destination);

/* Like copy_through() for a nursery, but its blocks join their destination as they are. */
struct result promote_in_place(loam_heap *heap, loam_thread *self, const struct increment *last,
                               destination_fn *destination);
