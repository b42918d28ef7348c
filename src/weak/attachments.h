/* What a program attaches to cells: finalizers, with the queue of those due, and identities. The
 * heap lock guards the queue, and is held for every call that is not given a locked shard. */
#pragma once

#include "mutator/roots.h"

enum finalizer_order {
    UNORDERED,
    ORDERED,          /* references from the cell to itself do not count */
    STRICTLY_ORDERED, /* they do */
    UNREACHABLE,      /* strictly ordered, and after the unordered ones that reach it too */
    DESTRUCTOR,       /* unordered, but after all the others that reach it */
};

static inline bool is_ordered(enum finalizer_order order) {
    return order != UNORDERED && order != DESTRUCTOR;
}

/* Keyed by cell; `extra` is its order. */
struct finalizer {
    struct entry entry;
    void (*fn)(void);
    void *data;
    uint64_t serial; /* rises by two with each that is set; odd if the newest is to run first */
};

/* Keyed by cell. */
struct identity {
    struct entry entry;
    uint64_t hash;
    uint32_t number, site; /* for snapshots; 0 until they are set */
};

struct attachments { // NOLINT(clang-analyzer-optin.performance.Padding): grouped by writer
    struct space *space;
    struct shards *pins;
    struct shards finalizers;                  /* struct finalizer */
    struct shards identities;                  /* struct identity */
    uint64_t finalizers_made, identities_made; /* atomic */
    _Alignas(64) struct vec due;               /* struct finalizer, from `first_due` on */
    size_t first_due, settled_due;
    struct registry places;   /* struct entry: `extra` is where a cell's destructor is in `due` */
    size_t placed;            /* how far that goes; it is filled only on demand */
    size_t due_bytes;         /* kept only for the queue, shared evenly among its entries */
    size_t resurrected_bytes; /* that, at the end of the last trace */
    bool unsorted;            /* the queue has some that are to run newest first */
    bool has_destructors;     /* some kind has */
    size_t due_count;         /* for those who only look */
};

/* ---- weak/attachments.c ---- */

void attachments_init(struct attachments *attachments, struct roots *roots);
void attachments_destroy(struct attachments *attachments);

/* Drops the finalizer, identity and pins of a cell that is being freed. */
void attachments_forget(struct attachments *attachments, char *cell);

/* After a sweep: moves what has become tenured out of the way of minor collections. */
void attachments_settle(struct attachments *attachments);

/* In a stop with no cycle going through the tables: tries again to move any strays. */
void attachments_rehome(struct attachments *attachments);

/* Around a fork; and after one that took no locks, whether a table was left half changed. */
void attachments_lock(struct attachments *attachments);
void attachments_unlock(struct attachments *attachments);
bool attachments_are_locked(const struct attachments *attachments);

/* Adds an identity for a cell that has none, or returns NULL. */
struct identity *identity_add(struct attachments *attachments, struct registry *shard, char *cell);

/* For a running thread that has no lock. Returns 0 for want of memory. */
uint64_t identity_of(struct attachments *attachments, loam_thread *self, char *cell);

/* ---- weak/finalizers.c ---- */

/* Sets or, with a NULL `fn`, cancels a cell's finalizer. `previous` may be NULL. `self` is a
 * running thread that has no lock, or NULL with the heap lock held. */
bool finalizer_set(struct attachments *attachments, loam_thread *self, char *cell,
                   struct finalizer finalizer, struct finalizer *previous);

/* Moves a finalizer from its shard to the queue of those that are due. */
bool finalizer_make_due(struct attachments *attachments, struct registry *shard,
                        struct finalizer *finalizer);

/* The same for a cell's, if it has one. */
bool finalizer_make_due_for(struct attachments *attachments, const char *cell, bool in_stop);

/* After a trace that has kept so much for the sake of finalizers. */
void finalizers_note_resurrected(struct attachments *attachments, size_t bytes);

/* Whether a dead cell is to have its kind's destructor queued, and doing that. */
bool destructor_is_next(struct attachments *attachments, const struct block *block,
                        const char *cell);
bool destructor_make_due(struct attachments *attachments, char *cell);

/* The same two for some cells of one word of a bitmap. The first returns those that are. */
uint64_t destructors_next_among(struct attachments *attachments, const struct block *block,
                                size_t word, uint64_t cells);
bool destructors_make_due(struct attachments *attachments, size_t word, uint64_t cells);

/* Or else: makes it the cell's own finalizer. */
bool destructor_attach(struct attachments *attachments, char *cell);

/* Cancels the destructor of a cell that is about to be freed, if that has been queued and has not
 * begun. Returns whether it had. */
bool destructor_withdraw(struct attachments *attachments, const char *cell);

static inline bool attachments_may_resurrect(const struct attachments *attachments) {
    return attachments->has_destructors || shards_count(&attachments->finalizers);
}

/* Takes the next one that is due. Another finalizer may have freed its cell. */
bool finalizer_take(struct attachments *attachments, struct finalizer *finalizer);

/* Visits ambiguous roots: the cells and data of the finalizers that are due, and the data of those
 * that are set. With `nursery_only`, what is tenured is left out. */
void finalizers_visit(struct attachments *attachments, loam_tracer *tracer, bool nursery_only);

/* Whether only a collection beyond the nursery can move or free its cell or its data. */
bool finalizer_is_tenured(void *space, void *finalizer);
