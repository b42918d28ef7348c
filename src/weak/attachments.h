/* What a program attaches to cells: finalizers, with the queue of those due, and identities. The
 * heap lock guards them. */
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

struct attachments {
    struct space *space;
    struct registry *pins;
    struct registry finalizers; /* struct finalizer */
    struct vec due;             /* struct finalizer, from `first_due` on */
    size_t first_due, settled_due;
    uint64_t finalizers_made;
    size_t due_bytes;           /* kept only for the queue, shared evenly among its entries */
    size_t resurrected_bytes;   /* that, at the end of the last trace */
    bool unsorted;              /* the queue has some that are to run newest first */
    bool has_destructors;       /* some kind has */
    size_t due_count;           /* for those who only look */
    struct registry identities; /* struct identity */
    uint64_t identities_made;
};

/* ---- weak/attachments.c ---- */

void attachments_init(struct attachments *attachments, struct roots *roots);
void attachments_destroy(struct attachments *attachments);

/* Drops the finalizer, identity and pins of a cell that is being freed. */
void attachments_forget(struct attachments *attachments, char *cell);

/* After a sweep: moves what has become tenured out of the way of minor collections. */
void attachments_settle(struct attachments *attachments);

/* Adds an identity for a cell that has none, or returns NULL. */
struct identity *identity_add(struct attachments *attachments, char *cell);

/* Returns 0 for want of memory. */
uint64_t identity_of(struct attachments *attachments, char *cell);

/* ---- weak/finalizers.c ---- */

/* Sets or, with a NULL `fn`, cancels a cell's finalizer. `previous` may be NULL. */
bool finalizer_set(struct attachments *attachments, char *cell, struct finalizer finalizer,
                   struct finalizer *previous);

/* Moves a finalizer from the table to the queue of those that are due. */
bool finalizer_make_due(struct attachments *attachments, struct finalizer *finalizer);

/* After a trace that has kept so much for the sake of finalizers. */
void finalizers_note_resurrected(struct attachments *attachments, size_t bytes);

/* Whether a dead cell is to have its kind's destructor queued, and doing that. */
bool destructor_is_next(const struct attachments *attachments, const struct block *block,
                        const char *cell);
bool destructor_make_due(struct attachments *attachments, char *cell);

/* The same two for some cells of one word of a bitmap. The first returns those that are. */
uint64_t destructors_next_among(const struct attachments *attachments, const struct block *block,
                                size_t word, uint64_t cells);
bool destructors_make_due(struct attachments *attachments, size_t word, uint64_t cells);

/* Or else: makes it the cell's own finalizer. */
bool destructor_attach(struct attachments *attachments, char *cell);

static inline bool attachments_may_resurrect(const struct attachments *attachments) {
    return registry_count(&attachments->finalizers) || attachments->has_destructors;
}

/* Takes the next one that is due. Another finalizer may have freed its cell. */
bool finalizer_take(struct attachments *attachments, struct finalizer *finalizer);

/* Visits ambiguous roots: the cells and data of the finalizers that are due, and the data of those
 * that are set. With `nursery_only`, what is tenured is left out. */
void finalizers_visit(struct attachments *attachments, loam_tracer *tracer, bool nursery_only);

/* Whether only a collection beyond the nursery can move or free its cell or its data. */
bool finalizer_is_tenured(void *space, void *finalizer);
