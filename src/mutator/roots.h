/* Where tracing starts: stacks, fibers, static and per-thread data, and what the program registers.
 * Changed under the heap lock, and visited in a stop. */
#pragma once

#include "heap/registry.h"
#include "mutator/world.h"
#include "os/segments.h"

/* Keyed by its start; `extra` is its strength. */
struct root_range {
    struct entry entry;
    char *end;
};

struct root_callback {
    loam_roots_fn *report;
    void *data;
    enum strength strength;
};

struct roots {
    struct world *world;
    struct segments segments;
    struct registry ranges; /* struct root_range */
    struct vec callbacks;   /* struct root_callback */
    struct registry pins;   /* struct entry, keyed by cell; `extra` counts */
    /* What the stacks and ranges cost the last stop, as bytes scanned. Every stop pays it. */
    size_t cost;
    /* If set, it stands in for tracer_visit() on static data, and on ranges, which have no object.
     */
    void (*visit_segment)(loam_tracer *tracer, const struct segment *segment);
};

void roots_init(struct roots *roots, struct world *world);
void roots_destroy(struct roots *roots);

bool roots_add_range(struct roots *roots, void *start, void *end, enum strength strength);
bool roots_remove_range(struct roots *roots, void *start);
bool roots_remove_callback(struct roots *roots, loam_roots_fn *report, void *data);

bool roots_pin(struct roots *roots, char *cell);
bool roots_unpin(struct roots *roots, char *cell);

/* Runs `fn`, which may stop the world and visit ambiguous roots, while no library can be unloaded.
 * Returns false, without running it, for want of memory. */
bool roots_hold(struct roots *roots, void (*fn)(void *), void *arg);

/* Ambiguous roots pin, so they are visited before anything moves. With `nursery_only`, pins of
 * tenured cells are left out. */
void roots_visit_ambiguous(struct roots *roots, loam_tracer *tracer, bool nursery_only);
void roots_visit_exact(struct roots *roots, loam_tracer *tracer);

/* ---- mutator/stacks.c ---- */

/* Visits the stack that a stopped thread is on, and its own if that is another. */
void thread_visit_stacks(const loam_thread *thread, loam_tracer *tracer);
void fiber_visit_stack(const loam_fiber *fiber, loam_tracer *tracer);

/* Calls `swap` with the fiber suspended. */
void fiber_suspend(loam_thread *self, loam_fiber *fiber, void (*swap)(void *), void *arg);
