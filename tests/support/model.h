/* The random mutator's model: a record in malloc memory for each object in the heap.
 *
 * Records do not know where movable objects are. An address is found by following the same path
 * through heap and model, so the model never has to be told of a collection. Each byte of an object
 * is part of a slot, of its type word, or of a pattern that no scan takes for a reference. */
#pragma once

#include "mutator.h"
#include "random.h"

#include <pthread.h>

#define WORD sizeof(void *)

/* A kind, and which words of its objects are slots. */
struct sort {
    const char *name;
    loam_kind kind;
    unsigned flags;
    size_t first, stride, most; /* in words; `most` slots at most */
    size_t least_size;
    const loam_layout *type; /* the first word of a typed object */
    bool tagged;             /* the word before each slot starts with a tag */
    bool destructible;       /* its kind has a destructor, and the first word is the record */
};

enum { MAX_SORTS = 144, MAX_WEAK_SORTS = 6 };

struct sorts {
    struct sort all[MAX_SORTS];
    size_t count;
    /* Of objects that are just a weak slot, and of those that are just an ephemeron's two slots. */
    struct sort weak[2][MAX_WEAK_SORTS];
    size_t weak_count;
    struct sort generator; /* its slots are local variables on a fiber that it owns */
    size_t immortal_types; /* objects in the heap that belong to no graph */
};

/* What a slot holds: `bits` added to the address of `target`, or to nothing. */
struct edge {
    struct record *target;
    uintptr_t bits;
};

enum role { ORDINARY, WEAK, EPHEMERON };
enum finalizer { NO_FINALIZER, UNORDERED_FINALIZER, ORDERED_FINALIZER };

/* Why a check keeps a record, strongest first. */
enum reason { UNREACHED, STRONG, BEHIND_ORDERED, FINALIZABLE, WEAKLY };

enum { CACHE_LINE = 64 };
enum { NEAR_EDGES = 9 }; /* as many as all but the rarer sizes have */

/* A word of an object that is no slot, and what it holds. The mask is 0 if there is none. */
struct seal {
    uint64_t bits, mask;
    size_t word;
};

/* What a walk reads comes first. */
struct record {
    const struct sort *sort;
    struct edge *edges;
    size_t slot_count, alignment;
    uintptr_t fixed_at; /* its address, while it may not move */
    struct generator *generator;
    enum role role;
    enum reason reason;
    size_t referrers; /* dead ones too, since the heap may still trace them */
    struct seal seal;
    size_t size;
    size_t place; /* in the check's queue */
    enum finalizer finalizer;
    unsigned pins;
    bool freed;
    bool weakly_held;  /* a weak reference was made to it */
    bool in_weak_slot; /* or in a table of the hook's, which freeing it would leave dangling */
    bool doubted;      /* was once not strongly reachable, so may have been declared dead */
    char **watched_at; /* its entry in that table */
    uint64_t id, hash;
    struct graph *graph;
    struct record *key, *value; /* of a weak reference */
    char *finalized_at;
    struct record *next_finalized;
    struct edge near_edges[]; /* NEAR_EDGES of them */
};

static inline void record_prefetch(const struct record *record) {
    for (size_t at = 0; at < sizeof *record; at += CACHE_LINE)
        __builtin_prefetch((const char *)record + at);
}

/* An object and its record. The address is good until the next collection point. */
struct ref {
    struct record *record;
    char *address;
};

struct records {
    struct record **at;
    size_t count, capacity;
};

/* Root 0 holds the spine, a long-lived array. The others are a mixture of every sort of root. */
enum { ROOTS_OF_A_SORT = 4, ROOT_SORTS = 5, ROOTS = ROOT_SORTS * ROOTS_OF_A_SORT };
enum { MAX_WATCHED = 32, MAX_GENERATORS = 24 };

struct graph {
    void **root_slots[ROOTS];
    bool root_is_conservative[ROOTS];
    struct edge roots[ROOTS];
    void *root_words[ROOTS];
    struct records all, spare;
    struct records anchors; /* one entry for each pin, uncollectable and immortal object */
    uint64_t next_id;
    size_t population; /* strongly reachable at the last check */
    size_t immortals;
    size_t steps_since_check;
    uint64_t collections_checked;
    char *watched[MAX_WATCHED]; /* no roots: the hook after marking keeps them right */
    bool watching[MAX_WATCHED];
    struct generator *generators[MAX_GENERATORS];
    size_t generator_count;
    bool shared;

    /* Exact roots: what a check has reached, and what finalizers have handed back. */
    struct ref *queue;
    size_t queued;
    struct record *finalized;
    pthread_mutex_t finalized_lock; /* never held at a collection point */
};

/* One thread's view of the run. */
struct actor {
    const struct mutator_plan *plan;
    const struct sorts *sorts;
    loam_heap *heap;
    loam_thread *self;
    uint64_t random;
    size_t step;
    bool changed; /* heap and model, in this operation */
    struct mutator_tally tally;
    size_t disabled_until; /* the step at which it calls loam_enable(), or 0 */
    size_t external;
};

__attribute__((noreturn, format(printf, 3, 4))) void
diverged(const struct actor *actor, const struct record *record, const char *format, ...);

/* A step draws some twenty numbers, so these take the top of one step of a congruential generator,
 * and do not divide. `limit` is below 2^32. */
static inline size_t draw(struct actor *actor, size_t limit) {
    actor->random = actor->random * 0xd1342543de82ef95 + 1;
    return (actor->random >> 32) * limit >> 32;
}

static inline bool by_chance(struct actor *actor, size_t one_time_in) {
    return draw(actor, one_time_in) == 0;
}

/* sorts.c */
void sorts_make(struct sorts *sorts, const struct actor *actor);
const struct sort *sort_pick(struct actor *actor);
size_t sort_slot_count(const struct sort *sort, size_t size);
void pattern_write(struct ref object);
void pattern_begin(const struct actor *actor,
                   struct ref object); /* for one that should be zeroed */
void pattern_check(const struct actor *actor, struct ref object, size_t size);

/* model.c */
void *must(void *memory);
void records_grow(struct records *records);
void graph_open(struct graph *graph, struct actor *actor, void **stack_words);
void graph_close(struct graph *graph);
struct record *record_new(struct graph *graph, const struct sort *sort, size_t size);
void record_resize(struct record *record, size_t size);
void record_set_slot_count(struct record *record, size_t count);
void record_delete(struct graph *graph, struct record *record);
void hand_back(loam_thread *self, void *object, void *data);
void hand_back_destroyed(loam_thread *self, void *object, void *data);

/* Reads a weak reference or a weak slot. Returns the key, or NULL if it has been cleared. */
void *read_weak(const struct actor *actor, struct ref weak, void **value);

static inline void records_add(struct records *records, struct record *record) {
    if (records->count == records->capacity) records_grow(records);
    records->at[records->count++] = record;
}

__attribute__((noreturn)) void slot_diverged(const struct actor *actor, const struct record *holder,
                                             void **slot, const char *word, struct edge edge);

/* Reads a slot, which has to agree with its edge. */
static inline struct ref follow(const struct actor *actor, const struct record *holder, void **slot,
                                struct edge edge) {
    char *word = *slot;
    uintptr_t address = (uintptr_t)word - edge.bits, wrong = address;
    if (edge.target) {
        uintptr_t fixed_at = edge.target->fixed_at;
        wrong = (address == 0) | (address & (edge.target->alignment - 1)) | address >> 48 |
                ((fixed_at != 0) & (fixed_at != address));
    }
    if (wrong) slot_diverged(actor, holder, slot, word, edge);
    return (struct ref){edge.target, (char *)address};
}

/* generators.c */
enum { GENERATOR_SLOTS = 2 };
void generator_start(struct graph *graph, struct actor *actor, struct ref owner);
void **generator_slot(struct generator *generator, size_t index);
void generator_write(struct actor *actor, struct ref owner, size_t index, void *word);
void generators_free(struct graph *graph);

static inline void **slot_of(struct ref object, size_t index) {
    const struct sort *sort = object.record->sort;
    if (object.record->generator) return generator_slot(object.record->generator, index);
    return (void **)(void *)object.address + sort->first + index * sort->stride;
}

/* check.c */
enum rigour {
    INTACT,  /* what is reachable is whole; objects that finalizers handed back may be revived */
    SETTLED, /* and, after a full collection that left no finalizer due, what is dead is gone */
};

/* Drops dead records, and returns the number of objects that a full collection must keep. */
size_t graph_check(struct graph *graph, struct actor *actor, enum rigour rigour);

/* operations.c */
void graph_populate(struct graph *graph, struct actor *actor);
void graph_mutate(struct graph *graph, struct actor *actor);
void graph_set_root(struct graph *graph, struct actor *actor, struct ref object);

/* exchange.c: slots that threads swap parcels through with no lock, and so with no model. */
struct exchange {
    void **board; /* a global handle */
    loam_kind parcels;
};

void exchange_open(struct exchange *exchange, struct actor *actor);
void exchange_trade(struct exchange *exchange, struct actor *actor);

/* While no thread trades: checks every parcel and returns the number of objects. */
size_t exchange_check(struct exchange *exchange, struct actor *actor);
