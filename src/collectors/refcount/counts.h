/* The counts: one word beside the heap for each cell, and what may change it.
 *
 * A word holds the references from counted slots, the retains, and three flags. It is zero for a
 * cell that is new or free. A slot is counted if its kind is KIND_COUNTED; so is an ephemeron's
 * value. Roots and all other kinds hold uncounted references.
 *
 * 1. A word changes only inside thread_enter(), under the heap lock, or in a stop. A slot and its
 *    counts change in one such section, so a stop finds them in agreement.
 * 2. A count rises before its reference is stored, and falls after that is erased. So it is never
 *    too low, even in a child forked at any moment. One that is too high waits for a backup trace.
 * 3. The step that takes the last count away either sets DEAD, and then that thread alone disposes
 *    of the cell, or makes the cell a suspect, which a stop frees if nothing uncounted holds it.
 * 4. Every cell whose word is zero is young, a suspect, or rooted. */
#pragma once

#include "runtime/misuse.h"

/* References stick at their largest value until a backup trace counts them again. */
#define ONE_REFERENCE UINT32_C(1)
#define REFERENCES ((UINT32_C(1) << 21) - 1)
#define ONE_RETAIN (UINT32_C(1) << 21)
#define RETAINS (UINT32_C(255) << 21)
#define SPILLED (UINT32_C(1) << 29) /* it has further retains in the table of pins */
#define DUE (UINT32_C(1) << 30)     /* in a `counted` program: its finalizer is queued or running */
#define DEAD (UINT32_C(1) << 31)    /* only weak cells lead to it, and they read as cleared */

/* A weak cell here, in the list of those that share its key. */
struct weak_link {
    loam_weak weak;
    struct weak_link *next, *previous;
};

/* Keyed by the cell that they refer to. */
struct weak_list {
    struct entry entry;
    struct weak_link *first;
};

struct refcount {
    uint32_t *counts;   /* by granule */
    uint64_t *suspects; /* its word may be zero; its block is marked too */
    uint64_t *held;     /* in a short stop: an uncounted reference leads to it */
    bool solo;          /* one thread is attached, and needs no atomic operations; set in stops */
    bool uncounted;     /* a kind or a registered root may hold references that have no count */
    bool plain;         /* references are not encoded, and `verify` is off */
    bool weak_slots_in_roots;   /* in a short stop: a root callback reports some */
    bool short_stop;            /* one is looking for uncounted references */
    struct registry weak_lists; /* struct weak_list; guarded by the heap lock */
    struct vec held_cells;      /* char * */
    struct vec weak_holders;    /* char *: in a short stop, the cells that have weak slots */
    struct vec dying;           /* char *: the short stop's own list */
    struct vec attached;        /* char *: those that it has condemned and that are `attached` */
};

ALWAYS_INLINE struct refcount *refcount_of(const loam_heap *heap) {
    return (struct refcount *)(heap + 1); /* heap->state, without the load */
}

ALWAYS_INLINE uint32_t *count_of(const loam_heap *heap, const char *cell) {
    return &refcount_of(heap)->counts[granule_of(&heap->space, cell)];
}

/* Whether an address lies in the first granule of a cell, as nearly all references do. */
ALWAYS_INLINE bool is_cell_start(const struct space *space, const void *address) {
    return space_holds(space, address) && bit_test(space->allocated, granule_of(space, address));
}

/* The cell that a word refers to, or NULL. */
ALWAYS_INLINE char *target_of(const struct space *space, uintptr_t word, enum strength strength) {
    char *address = decode_slot(space, word, strength);
    if (UNLIKELY(!is_cell_start(space, address))) return cell_at(space, address);
    return (char *)round_down((uintptr_t)address, GRANULE);
}

/* Who is changing a count. */
enum context {
    OUTSIDE_STOP,
    IN_STOP,
    UNDOING, /* takes back a count that was never used, so the cell must not die of it */
};

/* Pairs with count_replace() in other threads: whoever takes the last count sees all that earlier
 * holders wrote. */
ALWAYS_INLINE uint32_t count_read(const uint32_t *count) {
    return __atomic_load_n(count, __ATOMIC_ACQUIRE);
}

/* On failure, `was` is read again. Pairs with count_read() and with itself. */
ALWAYS_INLINE bool count_replace(const loam_heap *heap, uint32_t *count, uint32_t *was,
                                 uint32_t now, enum context context) {
    if (context != IN_STOP && UNLIKELY(!refcount_of(heap)->solo))
        return __atomic_compare_exchange_n(count, was, now, true, __ATOMIC_ACQ_REL,
                                           __ATOMIC_ACQUIRE);
    POKE(*count, now);
    return true;
}

ALWAYS_INLINE void suspect_in_marked_block(const loam_heap *heap, const char *cell) {
    uint64_t *suspects = refcount_of(heap)->suspects;
    size_t granule = granule_of(&heap->space, cell);
    if (!bit_test(suspects, granule)) bit_set_shared(suspects, granule);
}

ALWAYS_INLINE void suspect(const loam_heap *heap, const char *cell) {
    suspect_in_marked_block(heap, cell);
    struct block *block = block_of(&heap->space, cell);
    if (!PEEK(block->suspected)) POKE(block->suspected, true);
}

/* Whether a cell that has no count can be declared dead on the spot. */
ALWAYS_INLINE bool may_die(const loam_heap *heap, const char *cell, enum context context) {
    const struct space *space = &heap->space;
    if (context == IN_STOP ? bit_test(refcount_of(heap)->held, granule_of(space, cell))
                           : context == UNDOING || PEEK(refcount_of(heap)->uncounted))
        return false;
    return !(page_at(space->pages, offset_of(space, cell)).flags & PAGE_ROOTED) ||
           cell_is_freed(space, cell);
}

ALWAYS_INLINE void count_up(const loam_heap *heap, const char *cell, enum context context) {
    uint32_t *count = count_of(heap, cell), was = count_read(count);
    while ((was & REFERENCES) != REFERENCES &&
           !count_replace(heap, count, &was, was + ONE_REFERENCE, context))
        continue;
}

/* Takes one from a field of the word, or returns false if that is zero. A cell that dies goes on
 * the list; without memory for that, it is left to a backup trace. */
ALWAYS_INLINE bool count_down(const loam_heap *heap, char *cell, uint32_t field, struct vec *dying,
                              enum context context) {
    uint32_t *count = count_of(heap, cell), was = count_read(count), now;
    do {
        if (UNLIKELY(!(was & field))) return false;
        if (UNLIKELY(field == REFERENCES && (was & field) == field)) return true;
        now = was - (field & -field);
        if (!now && may_die(heap, cell, context)) now = DEAD;
    } while (!count_replace(heap, count, &was, now, context));
    if (!now)
        suspect(heap, cell);
    else if (now == DEAD)
        (void)VEC_PUSH(dying, char *, cell);
    return true;
}

/* Takes away the count of a word that was in a counted slot. */
ALWAYS_INLINE void drop_word(const loam_heap *heap, uintptr_t word, struct vec *dying,
                             enum context context) {
    char *cell = target_of(&heap->space, word, EXACT);
    if (cell) count_down(heap, cell, REFERENCES, dying, context);
}

/* ---- collectors/refcount/store.c ---- */

/* The functions that are named for the collector are its struct operations. */
void refcount_store(loam_thread *self, void *slot, const void *value);
bool refcount_compare_and_swap(loam_thread *self, void *slot, const void *expected,
                               const void *value);
void refcount_copy(loam_thread *self, void *to, const void *from, size_t size);
void refcount_adopt(loam_thread *self, char *cell);
void refcount_truncate(loam_thread *self, char *cell, size_t from, size_t to);

/* Visits each of a cell's counted slots once, if it has any, from byte `from` up to `to`. */
void visit_counted(const struct block *block, char *cell, size_t from, size_t to,
                   loam_tracer *tracer);

/* Takes the counts of those slots away. Outside a stop it also empties them. */
void drop_range(const loam_heap *heap, char *cell, size_t from, size_t to, struct vec *dying,
                enum context context);

ALWAYS_INLINE void drop_slot(const loam_heap *heap, loam_word_ *slot, struct vec *dying,
                             enum context context) {
    uintptr_t word = *slot;
    if (!word) return;
    if (context != IN_STOP) *slot = 0;
    __atomic_signal_fence(__ATOMIC_SEQ_CST); /* a forked child never finds a count too low */
    drop_word(heap, word, dying, context);
}

/* drop_range() for a whole cell. */
ALWAYS_INLINE void drop_slots(const loam_heap *heap, char *cell, struct page page,
                              struct vec *dying, enum context context) {
    if (!(page.flags & PAGE_COUNTED)) return;
    if (!page.slot_mask) drop_range(heap, cell, 0, SIZE_MAX, dying, context);
    for (unsigned mask = page.slot_mask; mask; mask &= mask - 1)
        drop_slot(heap, (loam_word_ *)cell + __builtin_ctz(mask), dying, context);
}

/* ---- collectors/refcount/release.c ---- */

void *refcount_retain(loam_thread *self, const void *object, const char *call);
bool refcount_release(loam_thread *self, const void *object, const char *call);
bool refcount_is_released(const loam_heap *heap, const char *cell);
enum free_result refcount_free(loam_thread *self, char *cell);
bool refcount_set_finalizer(loam_thread *self, char *cell, struct finalizer finalizer);
bool refcount_hold_due(loam_heap *heap, char *cell);
bool refcount_finalize(loam_thread *self, const struct finalizer *finalizer);

/* Inside thread_enter(): disposes of the thread's dying cells, as many as one release may. It
 * leaves and enters again meanwhile. */
void reap(loam_thread *self);

ALWAYS_INLINE void reap_and_leave(loam_thread *self) {
    if (self->dying.count) reap(self);
    thread_leave(self);
}

/* With the lock held. False if the cell is DEAD, or for want of memory. */
bool retain_with_lock(loam_heap *heap, char *cell);

/* ---- collectors/refcount/weak.c ---- */

bool refcount_fill_weak(loam_thread *self, loam_weak *weak, const loam_weak *contents);
loam_weak refcount_read_weak(loam_thread *self, const loam_weak *weak, const char *call);
bool refcount_set_ephemeron(loam_thread *self, loam_weak *weak, void *value);
void *refcount_retain_weak(loam_thread *self, const loam_weak *weak, const char *call);

/* The rest need the lock held. */

/* Clears the weak references to a cell, and the ephemerons too if asked. Only those need the list.
 */
void clear_weak_cells(loam_heap *heap, const char *key, bool ephemerons, struct vec *dying,
                      enum context context);

/* Clears the weak references to a cell that is dead. If it has a finalizer, returns false and
 * leaves the rest; otherwise removes everything that is attached to the cell. */
bool detach(loam_heap *heap, char *cell, struct vec *dying, enum context context);

/* After a trace has cleared and condemned weak cells: lists those that are left. */
void relink_weak_cells(loam_heap *heap);

/* ---- collectors/refcount/stop.c ---- */

/* In a stop: frees each cell that has no count and is not held. */
void sweep_suspects(loam_heap *heap);

/* ---- collectors/refcount/trace.c: in a stop ---- */

/* A root callback: reports the cells that are retained, due or dying. */
void report_retained(loam_tracer *tracer, void *data);

/* After a trace: counts the references from the cells that are not white afresh. */
void recount(loam_heap *heap);

/* Under `verify`: reports counts that differ from the slots, and writes to released cells. */
void check_counts(loam_heap *heap);
