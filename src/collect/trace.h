/* Collections: what a collector may ask for, and the state that lasts between them.
 *
 * A collection in a stop condemns blocks, traces from the roots and from whatever may point into
 * the condemned part, settles weak references, and sweeps. A cycle (cycle.c) traces all old cells
 * between and during minor collections. The heap lock guards everything here. */
#pragma once

#include "mutator/roots.h"
#include "os/written.h"
#include "trace/crew.h"

/* One stop's collection. It condemns the young cells and the increments marked `condemned`.
 *
 * With a `limit` it may become `untraced`, and the collector then has to dissolve all increments,
 * whose remembered sets are incomplete. Or it may cease to be `evacuating`, and spare them. */
struct plan {
    const char *name;
    bool whole;       /* condemn everything */
    bool evacuating;  /* movable cells leave the blocks that are condemned with their old cells */
    bool sliding;     /* after a whole trace, movable cells slide together */
    bool untraced;    /* promote all the young cells without looking at them */
    bool aging;       /* from this whole collection on, young cells may be collected alone */
    bool begin_cycle; /* with this minor collection */
    uint64_t limit;   /* nanoseconds that a minor collection may trace, or 0 */
    uint64_t budget;  /* nanoseconds that the stop may spend on ending a cycle */
};

/* Those from STOPPED to SWEPT come with the world stopped, but see `weak_in_stop`. */
enum phase {
    PHASE_START,         /* a collection is about to stop the world */
    PHASE_CANCELLED,     /* instead of all the rest: it could not */
    PHASE_STOPPED,       /* nothing is condemned yet */
    PHASE_ROOTS_SCANNED, /* and what points into the condemned part */
    PHASE_GAVE_UP,       /* instead of the next three: the plan has become `untraced` */
    PHASE_MARKED,        /* with a marker: all that the program can reach is marked */
    PHASE_RESURRECTED,   /* with a marker: so is all that finalizers can; more may be kept */
    PHASE_TRACED,        /* with a marker: what is white now will be freed */
    PHASE_FREED,         /* it has been; sliding and the end of a cycle's marking may follow */
    PHASE_CYCLE_MARKED,  /* with the cycle's marker, in the stop that ends its marking */
    PHASE_SWEPT,
    PHASE_END, /* the world runs again */
};

struct observer {
    void (*notice)(struct observer *observer, enum phase phase, struct marker *marker);
    struct observer *next;
};

enum finalizer_order {
    UNORDERED,
    ORDERED,          /* references from the cell to itself do not count */
    STRICTLY_ORDERED, /* they do */
    UNREACHABLE,      /* strictly ordered, and after the unordered ones that reach it too */
};

/* Keyed by cell; `extra` is its order. */
struct finalizer {
    struct entry entry;
    void (*fn)(void);
    void *data;
};

/* Keyed by cell. */
struct identity {
    struct entry entry;
    uint64_t hash;
    uint32_t number, site; /* for snapshots; 0 until they are set */
};

/* How far the clearing of weak references after one trace has come. Zeroed, it is at the start. */
struct weak_pass {
    unsigned step;
    bool begun;
    size_t cursor;
    struct vec references, ephemerons; /* loam_weak *: their keys may be dead */
    struct vec candidates;             /* for finalization */
};

enum cycle_stage { CYCLE_IDLE, CYCLE_ROOTS, CYCLE_MARKING, CYCLE_CLEARING, CYCLE_SWEEPING };

struct cycle {
    enum cycle_stage stage;
    /* Guards the marker, and is only ever acquired under the heap lock. */
    struct lock lock;
    bool wanted;  /* somebody waits for that lock */
    bool drained; /* the marker has run out of work, so a stop may be able to end its marking */
    uint64_t deadline;
    size_t block_cursor, finalizer_cursor;
    struct marker marker;
    struct vec unseen; /* struct extent, each in one block: black cells that are to be scanned */
    struct weak_pass weak;
};

struct trace {
    struct space *space;
    struct world *world;
    struct roots *roots;
    struct observer *observers;

    struct plan plan;  /* of the stop under way, or of the last */
    bool nursery_only; /* it condemns no tenured cell */
    struct allowance allowance;
    struct marker marker;
    struct weak_pass weak;
    struct crew crew;
    struct allocator copier;
    size_t condemned_bytes, survived_bytes; /* old ones condemned; all that survived */

    uint64_t resurrection_work; /* of the marker, on what only finalizers could reach */

    struct cycle cycle;
    bool weak_in_stop; /* observers clear links, so a cycle clears all in its last stop */

    struct registry finalizers; /* struct finalizer */
    struct vec due;             /* struct finalizer, from `first_due` on */
    size_t first_due, settled_due;
    size_t due_count;           /* for those who only look */
    struct registry identities; /* struct identity */
    uint64_t identities_made;

    struct registry initialising[2]; /* struct entry: cells that LOAM_INIT may still write; next */
    struct write_record record;
    struct vec written; /* struct extent */
    bool written_known;
};

bool trace_init(struct trace *trace, struct roots *roots);
void trace_destroy(struct trace *trace);

static inline void trace_notify(struct trace *trace, enum phase phase, struct marker *marker) {
    for (struct observer *observer = trace->observers; observer; observer = observer->next)
        observer->notice(observer, phase, marker);
}

/* One collection, in a stop, with the cycle locked. The first half may
 * turn the plan into a whole one, and the second half into an untraced one. */
void trace_begin(struct trace *trace, const struct plan *plan);
void trace_complete(struct trace *trace);

/* ---- collect/incoming.c: references into the condemned part from the rest of the heap ---- */

/* Whether the logs and the large young cells may be too much for a short pause. */
bool incoming_is_much(const struct trace *trace);

/* Before anything is condemned: rearms the barrier, and asks the kernel what was written. */
void incoming_prepare(struct trace *trace);

/* Pins the cells that LOAM_INIT may still write, and every cell of an evacuating block that a
 * conservative cell refers to. */
void incoming_pin(struct trace *trace);

/* Visits the cells that the next stop will have to scan too, whether or not they are written. */
void incoming_visit_untracked(struct trace *trace);

/* Visits what was written since the last stop. Returns false if the allowance ran out. */
bool incoming_visit_written(struct trace *trace);

/* Leaves that to the cycle instead. */
void incoming_pass_on(struct trace *trace);

/* After the sweep: forgets the stores that have been dealt with. */
void incoming_forget(struct trace *trace);

/* ---- weak/weak.c ---- */

/* Drains the marker, and keeps the values of the ephemerons whose keys it reaches. Like the next
 * function, it returns false if the marker's `proceed` paused it, and may then be called again. */
bool weak_close(struct marker *marker, struct weak_pass *pass);

/* Clears weak references, queues finalizers, and clears ephemerons, in that order. */
bool weak_finish(struct trace *trace, struct marker *marker, struct weak_pass *pass);

void weak_reset(struct weak_pass *pass);
void weak_destroy(struct weak_pass *pass);

/* Whether ephemerons' keys may yet be resurrected. */
bool weak_is_resurrecting(const struct weak_pass *pass);

/* ---- weak/finalizers.c ---- */

/* Sets or, with a NULL `fn`, cancels a cell's finalizer. `previous` may be NULL. */
bool finalizer_set(struct trace *trace, char *cell, struct finalizer finalizer,
                   struct finalizer *previous);

/* Moves a finalizer from the table to the queue of those that are due. */
bool finalizer_make_due(struct trace *trace, struct finalizer *finalizer);

/* Takes the next one that is due. */
bool finalizer_take(struct trace *trace, struct finalizer *finalizer);

/* Visits, as ambiguous roots, the data of finalizers and the cells of those that are due. */
void finalizers_visit(struct trace *trace, loam_tracer *tracer, bool nursery_only);

/* Adds an identity for a cell that has none, or returns NULL. */
struct identity *identity_add(struct trace *trace, char *cell);

/* Returns 0 for want of memory. */
uint64_t identity_of(struct trace *trace, char *cell);

/* Drops the finalizer, identity and pins of a cell that is being freed. */
void forget_attachments(struct trace *trace, char *cell);

/* After a sweep: moves what has become tenured out of the way of minor collections. */
void attachments_settle(struct trace *trace);

/* ---- trace/slide.c ---- */

/* After a whole trace that noted pins, and its sweep. Without memory it does nothing. */
void slide(struct trace *trace);

/* ---- collect/cycle.c ---- */

bool cycle_prepare(struct trace *trace);

/* Takes the cycle from a thread that is marking with no heap lock. */
void cycle_lock(struct cycle *cycle);
void cycle_unlock(struct cycle *cycle);

/* With both locks held: works until the deadline, until a stop is needed, or until the end. */
void cycle_step(struct trace *trace, uint64_t deadline);

/* With only the cycle's lock held, in CYCLE_MARKING: marks until that is wanted or all is done. */
void cycle_mark(struct trace *trace);

static inline bool cycle_needs_stop(const struct cycle *cycle) {
    return cycle->stage == CYCLE_MARKING && PEEK(cycle->drained);
}

/* In a stop. */
void cycle_begin(struct trace *trace);
void cycle_scan_later(struct trace *trace, struct extent part); /* of a block that will stay */
void cycle_try_to_end_marking(struct trace *trace, uint64_t budget);
void cycle_abandon(struct trace *trace);
