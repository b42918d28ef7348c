/* What objects hold outside the heap, which only a collection can give back: memory that the
 * program reports, and whatever its finalizers release. All of this is called with the heap lock
 * held. */
#pragma once

#include "collectors/collector.h"

struct pressure {
    bool wanted; /* a collection, at the next allocation that may start one */
    enum demand demand;

    uint64_t clock;        /* the reported memory's part of heap_clock() */
    size_t recent;         /* of that, since the last collection */
    ptrdiff_t balance;     /* of all reports; threads' batches may bring those of freeing first */
    size_t external;       /* that, or 0 */
    size_t least_external; /* since the last full trace */

    size_t bytes_per_finalizer; /* what one is taken to release */
    size_t least_finalizers;    /* in the table since the last collection */
    size_t next_look;           /* at this many in the table */
    size_t gap;                 /* between the last look and that */
    uint64_t next_count;        /* which cannot be before this many have ever been set */
    unsigned patience;          /* doubles while the collections that they bring find few dead */
    unsigned file_level;        /* halvings of the files that were left to open, at the last look */
};

void pressure_init(struct pressure *pressure);

/* With no lock: whether the next call has anything to do. */
bool pressure_wants_count(const loam_heap *heap);

/* After the table of finalizers has changed, and after memory was reported. Either may send the
 * next allocation of `self`, unless that is NULL, to the collector. */
void pressure_note_finalizers(loam_heap *heap, loam_thread *self);
void pressure_note_external(loam_heap *heap, loam_thread *self, ptrdiff_t bytes);

/* Likewise, for any reason. */
void pressure_want(loam_heap *heap, loam_thread *self, enum demand demand);

/* Runs the collection that is wanted. */
void pressure_relieve(loam_heap *heap, loam_thread *self);

/* A cycle meets only DEMAND_TRACE: it misses what has died since it began. */
void pressure_after_collection(loam_heap *heap, enum demand met);
