/* Where tracing starts: stacks, fibers, static and per-thread data, and what the program registers.
 * Changed under the heap lock, and visited in a stop. */
#pragma once

#include "heap/registry.h"
#include "heap/shards.h"
#include "mutator/watches.h"
#include "mutator/world.h"
#include "os/os.h"

/* Keyed by its start; `extra` is its strength. */
struct root_range {
    struct entry entry;
    char *end;
};

/* Keyed by a mixture of `report` and `data`; `extra` counts how often it has been added. */
struct root_callback {
    struct entry entry;
    loam_roots_fn *report;
    void *data;
    enum strength strength;
};

/* How a stop reads the static data of libraries, which a thread that is not stopped may unload. */
enum library_access {
    IN_PLACE,  /* the loader's lock is held */
    FROM_COPY, /* which was made under that lock */
    BY_PEEKING /* through the kernel, which is slow but needs no memory */
};

struct roots {
    struct world *world;
    struct segments segments;
    enum library_access library_access;
    struct vec library_words;  /* uintptr_t: the copy, of those words that point into the heap */
    struct registry ranges;    /* struct root_range */
    struct registry callbacks; /* struct root_callback */
    struct shards pins;        /* struct entry, keyed by cell; `extra` counts */
    struct watches watches;
    /* What the stacks, locals, ranges and callbacks cost the last stop, as bytes scanned. Every
     * stop pays it, so private stacks are left out. */
    size_t cost;
    size_t exact_cost;   /* the part of that which is known only once the exact roots are visited */
    size_t changed_cost; /* of the private stacks that had run, which fewer do in a shorter time */
    size_t private_threads, private_fibers; /* at the last stop */

    /* The drop-in's filters, or NULL. The first is asked under the loader's lock. The second stands
     * in for tracer_visit() on static data and on ranges. */
    bool (*is_scanned)(const struct segment *segment);
    void (*visit_range)(loam_tracer *tracer, struct extent range);

    uintptr_t peeked[2048]; /* enough that copying takes longer than the system call */
};

bool roots_init(struct roots *roots, struct world *world);
void roots_destroy(struct roots *roots);

bool roots_add_range(struct roots *roots, void *start, void *end, enum strength strength);
bool roots_remove_range(struct roots *roots, void *start);
bool roots_add_callback(struct roots *roots, loam_roots_fn *report, void *data,
                        enum strength strength);
bool roots_remove_callback(struct roots *roots, loam_roots_fn *report, void *data);

/* Between these a running thread has a cell's shard. It takes the heap lock only to wait. */
ALWAYS_INLINE struct registry *shard_enter(loam_thread *self, struct shards *table,
                                           const char *cell) {
    thread_enter(self);
    struct registry *shard = shards_try(table, cell);
    if (LIKELY(shard)) return shard;
    thread_leave(self);
    world_lock(self->world, NULL);
    return shards_lock(table, cell);
}

ALWAYS_INLINE void shard_leave(loam_thread *self, struct registry *shard) {
    shard_unlock(shard);
    if (LIKELY(self->busy))
        thread_leave(self);
    else
        world_unlock(self->world);
}

/* `shard` is the cell's among the pins, and is locked. */
bool roots_pin(const struct roots *roots, struct registry *shard, char *cell);
bool roots_unpin(struct registry *shard, char *cell);

/* ---- mutator/statics.c: each of the first two fails only for want of memory ---- */

/* Stops the world, so that the roots can be visited until it restarts. The loader's lock is shared
 * by all heaps and may be wanted by the program's callbacks, so it is not held on return. */
bool roots_stop_world(struct roots *roots);

/* Runs `fn` under the loader's lock instead. It may stop the world, and visit the roots in place.
 */
bool roots_hold(struct roots *roots, void (*fn)(void *), void *arg);

/* In a stop: static data may have been written since the world stopped. */
void roots_drop_copy(struct roots *roots);

/* In a stop: it has to see every page, whether or not that has been written. */
void roots_stop_skipping(struct roots *roots);

void roots_visit_statics(struct roots *roots, loam_tracer *tracer);

static inline void roots_visit_range(const struct roots *roots, loam_tracer *tracer,
                                     struct extent range) {
    if (roots->visit_range)
        roots->visit_range(tracer, range);
    else
        tracer_visit(tracer, range.low, range.high);
}

/* ---- mutator/roots.c: in a stop ---- */

/* Ambiguous roots pin, so they are visited before anything moves. With `nursery_only`, settled
 * pins, fibers and threads are left out. */
void roots_visit_ambiguous(struct roots *roots, loam_tracer *tracer, bool nursery_only);
void roots_visit_exact(struct roots *roots, loam_tracer *tracer, bool nursery_only);
void roots_visit_callbacks(struct roots *roots, loam_tracer *tracer); /* of both sorts */

/* What a stop costs beyond `cost` if it cannot skip what is settled, in the same unit. */
size_t roots_settled_cost(const struct roots *roots);

/* In a minor collection that has visited the roots: the share of that work which was for what had
 * changed since the last stop. */
double roots_changed_share(const struct roots *roots);

/* With EXACT this visits a thread's locals, and with ON_STACK its stacks and its data. */
void thread_visit(const struct roots *roots, const loam_thread *thread, loam_tracer *tracer,
                  enum strength strength);

/* A fiber that has an owner is in none of those. With EXACT these visit its owner and its locals,
 * and with ON_STACK its stack. */
void fiber_visit(const struct world *world, loam_fiber *fiber, loam_tracer *tracer,
                 enum strength strength);
void roots_visit_owned_fibers(struct roots *roots, loam_tracer *tracer, enum strength strength,
                              bool nursery_only);
bool fiber_is_running(const struct world *world, const loam_fiber *fiber);

/* ---- mutator/stacks.c ---- */

/* Visits the stack that a stopped thread is on, and its own if that is another. */
void thread_visit_stacks(const loam_thread *thread, loam_tracer *tracer);

/* Where an interrupted thread has its registers and its latest frames. Not all may be mapped. */
struct extent thread_latest_frames(const loam_thread *thread);

void fiber_visit_stack(const struct world *world, const loam_fiber *fiber, loam_tracer *tracer);

/* Whether all that a suspended fiber uses of any stack is one range of its own, and if so sets
 * `settled_from`. Only such a one can settle. */
bool fiber_fix_extent(const struct world *world, loam_fiber *fiber);

/* The same for a stopped thread, whose range has to begin at its stack pointer. */
bool thread_is_plain(const loam_thread *thread);

/* Calls `swap` with the fiber suspended. */
void fiber_suspend(loam_thread *self, loam_fiber *fiber, void (*swap)(void *), void *arg);
