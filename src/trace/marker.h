/* The tracer proper. A marker takes cells out of a white set and scans them, from its own stack and
 * through a prefetch queue. It never recurses, cuts large cells into chunks, and needs no memory to
 * finish: what its stack cannot hold is found again from the bitmaps.
 *
 * What is not white is not condemned, or is already reached, and costs one lookup. A white cell
 * stays in place, or is copied if its block is evacuating. A copied cell stays white, for the sweep
 * to free, and its first word becomes a forwarding word. */
#pragma once

#include "heap/increment.h"
#include "heap/registry.h"
#include "trace/batch.h"

/* A marker counts its work in small cells scanned. This many bytes take as long to sift. */
enum { BYTES_OF_WORK = 128 };

enum marker_role { MARKER_OF_STOP = 1, MARKER_OF_CYCLE = 2 };

/* What waits for a key to be reached, chained from a registry entry's `extra`. */
struct waiter {
    char *key;
    void *what;    /* a weak cell, a fiber, or the word that was in a value's slot */
    uint32_t next; /* an index plus one */
    bool is_word;
};

/* Where weak slots were seen whose targets had not been reached. A slot may be gone, or be
 * something else, by the time that is settled. So its holder is traced again then. */
struct weak_holders {
    struct vec parts;      /* struct extent, each in one cell */
    struct registry whole; /* struct entry: among those, the cells that cannot be traced in part */
    struct vec unweighed;  /* struct extent: with ephemerons that could not wait yet */
    bool unweighed_roots;  /* likewise */
    bool any_plain;        /* not all are ephemerons */
    bool in_roots;         /* a root callback reports some */
    bool read_plainly;     /* the program could read one without loam_weak_load() */
};

/* Survivors go to one increment of each belt, or to none. */
enum { MOST_DESTINATIONS = MAX_BELTS + 1 };

/* A reference that has yet to be added to a remembered set. */
struct memo {
    struct increment *target;
    char *source;
};

struct marker {
    loam_tracer tracer; /* marks what it visits */
    struct space *space;
    struct view view; /* has its white set, and its mode */
    const struct loops *loops;
    struct vec stack;    /* uintptr_t: items */
    size_t trail_length; /* eight times the recent mean */
    unsigned resting;    /* batches until the next try at a trail */
    enum marker_role role;

    struct marker *greying; /* a cycle's marker, which gets every old cell that this one meets */

    struct allocator copiers[MOST_DESTINATIONS]; /* by a block's `destination` */
    struct lock *blocks_lock; /* in a shared mode: taken to give a copier a block */
    struct vec memos;         /* struct memo, likewise */

    /* Called every few microseconds. Returning false makes marker_drain() pause. */
    bool (*proceed)(struct marker *marker);
    void *context;

    char *holder;        /* the cell that marker_scan() is in */
    char *traced;        /* that, if its callback may report slots from anywhere */
    struct vec deferred; /* uintptr_t: cells whose callbacks have to wait for a stop */

    struct weak_holders holders;
    struct vec discovered;   /* loam_weak *: reached, with a key that was not */
    struct registry waiting; /* struct entry, by key */
    struct vec waiters;      /* struct waiter */
    size_t chained;          /* how many of those can be found through `waiting` */
    uint32_t woken;          /* a chain of waiters whose keys have been reached */

    bool may_wait;       /* no other marker can reach a key now, so none would be missed */
    bool beside_program; /* the world is running */
    bool overflowed;     /* its stack has dropped work */
    bool forgot;         /* a reference could not be remembered */
    bool postponing;     /* more may join those that are postponed, until marker_catch_up() */

    uint64_t work;
    uint64_t moved_bytes;

    /* Not on the stack, where a later scan would take them for roots. */
    struct batch batch;
    struct found found;
    size_t postponed; /* how many of those wait to be claimed together */
};

/* The marker is zeroed, and starts in the mode MARK. */
bool marker_init(struct marker *marker, struct space *space, enum marker_role role);
void marker_destroy(struct marker *marker);

/* Drops all its work, and trims its memory. */
void marker_reset(struct marker *marker);

/* Whether it has work that cannot be done beside the program. */
static inline bool marker_needs_stop(const struct marker *marker) {
    return marker->beside_program && (marker->deferred.count || marker->overflowed);
}

/* Whether a cell's slots cannot be found just now. */
static inline bool marker_must_defer(const struct marker *marker, const struct kind *kind) {
    return (kind->trace || kind->trace_part) && marker->beside_program &&
           !(kind->flags & LOAM_CONCURRENT);
}

/* Scans until nothing is left that it may scan, and returns true, or until `proceed` says to pause.
 */
bool marker_drain(struct marker *marker);

void marker_catch_up(struct marker *marker);

/* Queues work that was taken from some marker's stack. */
void marker_push(struct marker *marker, uintptr_t item);

/* Marks a cell in place, if it is white. */
void marker_keep(struct marker *marker, char *cell);

/* Wakes whatever waits for a key. */
void marker_wake(struct marker *marker, const char *key);

/* Scans part of a cell, by byte offsets, whatever its colour. */
void marker_scan(struct marker *marker, const struct block *block, char *cell, size_t from,
                 size_t to);

static inline void marker_visit(struct marker *marker, void *slot, enum strength strength) {
    marker->tracer.strength = strength;
    marker->tracer.visit(&marker->tracer, slot, (loam_word_ *)slot + 1);
}

static inline bool marker_has_moved(const struct marker *marker, const char *cell) {
    return mode_evacuates(marker->view.mode) &&
           bit_test(marker->space->moved, granule_of(marker->space, cell));
}

/* A forwarding word is the new address under a tag that data seldom has. */
#define FORWARDING_TAG ((uintptr_t)0xfa5e << BOX_SHIFT)

/* The new address of a cell that has moved. */
static inline char *forwarded(const char *cell) {
    return (char *)(*(const loam_word_ *)cell - FORWARDING_TAG);
}

/* Whether a cell is condemned and has not been reached so far. */
static inline bool marker_is_dead(const struct marker *marker, const char *cell) {
    return bit_test(marker->view.white, granule_of(marker->space, cell)) &&
           !marker_has_moved(marker, cell);
}

/* The cell that a weak slot refers to, or NULL. A pointer to a cell's start needs no search. */
ALWAYS_INLINE char *weak_target(const struct space *space, const loam_word_ *slot) {
    uintptr_t word = read_slot(slot);
    char *address = decode(space, word, EXACT);
    if (!space_holds(space, address)) return NULL;
    if ((uintptr_t)address % GRANULE == 0 && bit_test(space->allocated, granule_of(space, address)))
        return address;
    return cell_referred_to(space, word, EXACT);
}

/* The key of a weak cell if it is dead so far, or NULL. */
static inline char *marker_dead_key(const struct marker *marker, loam_weak *weak) {
    char *key = cell_referred_to(marker->space, (uintptr_t)PEEK(weak->key), EXACT);
    return key && marker_is_dead(marker, key) ? key : NULL;
}

/* ---- trace/evacuate.c ---- */

/* Chooses the blocks to evacuate among those that are condemned, and says if there are any. */
bool marker_plan_evacuation(struct marker *marker);

/* After a trace: gives up the blocks that it was copying into. */
void marker_end_evacuation(struct marker *marker);

/* Claims the first `count` of what the marker has found, as `claim` does, but copies those that may
 * move, and rewrites their slots. */
uintptr_t *evacuate_found(struct marker *marker, size_t count, uintptr_t *top);

/* Notes each of those that will be collected before its slot is. */
void remember_found(struct marker *marker, size_t count);

/* Adds to the remembered sets what another marker noted in a shared mode. */
void marker_take_memos(struct marker *marker, struct marker *other);

/* ---- trace/weak_slots.c ---- */

/* A marker's `visit_weak`. */
bool marker_visit_weak(loam_tracer *tracer, struct weak_slot slot);

/* Has the waiter woken when the marker reaches a key. False for want of memory. */
bool marker_await(struct marker *marker, char *key, struct waiter waiter);

/* Scans one of the parts that `holders` names. */
void marker_scan_part(struct marker *marker, struct extent part);
