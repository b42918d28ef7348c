/* Retaining, releasing, and disposing of cells while the world runs.
 *
 * A thread keeps the cells that it has declared DEAD on its own list, which is a root. A cell there
 * is whole, or has had some slots emptied, so the counts agree with it whenever a stop comes. One
 * that has been taken off the list is in the thread's registers, and a thread that stops anywhere
 * in this file has those scanned. */
#include "collectors/refcount/counts.h"

enum {
    CHUNK = 4096, /* bytes of a large cell that are emptied at a time */
    AHEAD = 2048, /* bytes; the heap's first page has no cells */
};

/* ---- Dying ---- */

ALWAYS_INLINE bool is_attached(const struct space *space, const struct block *block,
                               const char *cell) {
    return (PEEK(block->annotated) && bit_test(space->attached, granule_of(space, cell))) ||
           cell_awaits_destructor(space, block, cell);
}

/* Returns whether the cell is still to be disposed of. */
static bool settle_attachments(loam_thread *self, char *cell) {
    loam_heap *heap = self->heap;
    struct finalizer finalizer = {0};
    world_lock(&heap->world, NULL);
    /* Between the last release's look at `uncounted` and its swap, another thread may have upgraded
     * a weak reference, left it in the heap's first uncounted slot, and released it again. */
    bool doubtful = PEEK(refcount_of(heap)->uncounted);
    if (!doubtful && destructor_is_next(&heap->attachments, block_of(&heap->space, cell), cell))
        doubtful = !destructor_attach(&heap->attachments, cell);
    bool is_due = !doubtful && !detach(heap, cell, &self->dying, OUTSIDE_STOP);
    if (doubtful) {
        POKE(*count_of(heap, cell), 0);
        suspect(heap, cell);
    } else if (is_due) {
        finalizer_set(&heap->attachments, NULL, cell, (struct finalizer){0}, &finalizer);
        POKE(*count_of(heap, cell), DUE);
    }
    world_unlock(&heap->world);
    if (is_due) refcount_finalize(self, &finalizer);
    return !doubtful && !is_due;
}

/* Inside thread_enter(), for a cell whose slots are empty. Whatever the allocator does with it, the
 * next stop has to look there: it may be waiting for one, or be a new cell that is never counted.
 */
static void forget_count(const loam_heap *heap, char *cell) {
    const struct space *space = &heap->space;
    RULE(10, !(PEEK(*count_of(heap, cell)) & REFERENCES));
    if (heap->config.verify && !cell_is_freed(space, cell))
        memset(cell, 0, block_of(space, cell)->cell_size);
    POKE(*count_of(heap, cell), 0);
    suspect(heap, cell);
}

/* `rest` is the cell, or the part of it that is still to be emptied. */
static NOINLINE void dispose_slowly(loam_thread *self, char *rest) {
    const loam_heap *heap = self->heap;
    const struct space *space = &heap->space;
    char *cell = cell_at(space, rest);
    const struct block *block = block_of(space, cell);
    if (is_attached(space, block, cell) && !settle_attachments(self, cell)) return;
    thread_enter(self);
    if (space->checker) os_allow(cell, block->cell_size); /* it may have been freed */
    size_t from = (size_t)(rest - cell);
    bool freed = cell_is_freed(space, cell);
    bool more = !freed && (block->kind->flags & KIND_COUNTED) && from + CHUNK < block->cell_size &&
                VEC_PUSH(&self->dying, char *, rest + CHUNK);
    if (!freed)
        drop_range(heap, cell, from, more ? from + CHUNK : SIZE_MAX, &self->dying, OUTSIDE_STOP);
    if (!more) forget_count(heap, cell);
    if (space->checker && cell_is_freed(space, cell)) cell_forbid_freed(block, cell);
    thread_leave(self);
    if (!more && !freed) heap_free(self, cell);
}

/* drop_slots() on a thread that is alone, for a block whose cells die as soon as they lose their
 * last count. A word that has a count belongs to a cell, so its neighbours need no lookup. */
ALWAYS_INLINE void drop_slots_alone(const loam_heap *heap, char *cell, unsigned mask,
                                    struct extent block, struct vec *dying) {
    do {
        loam_word_ *slot = (loam_word_ *)cell + __builtin_ctz(mask);
        char *target = (char *)*slot;
        if (!target) continue;
        *slot = 0;
        __atomic_signal_fence(__ATOMIC_SEQ_CST); /* a forked child never finds a count too low */
        if (extent_holds(block, target) && (uintptr_t)target % GRANULE == 0 &&
            PEEK(*count_of(heap, target)) == ONE_REFERENCE) {
            POKE(*count_of(heap, target), DEAD);
            (void)VEC_PUSH(dying, char *, target);
        } else {
            drop_word(heap, (uintptr_t)target, dying, OUTSIDE_STOP);
        }
    } while (mask &= mask - 1);
}

/* Disposes of the cell, and of those after it on the list for as long as they lie in the same block
 * and have nothing attached. Returns how many that was: from 1 to `most`. */
ALWAYS_INLINE size_t dispose_quickly(loam_thread *self, char *cell, const struct block *block,
                                     run *cells, size_t most) {
    const loam_heap *heap = self->heap;
    const struct space *space = &heap->space;
    struct vec *dying = &self->dying;
    struct page page = page_at(space->pages, offset_of(space, cell));
    struct extent extent = block_extent(block);
    bool alone = refcount_of(heap)->solo && refcount_of(heap)->plain &&
                 !PEEK(refcount_of(heap)->uncounted) &&
                 (page.flags & (PAGE_COUNTED | PAGE_ROOTED)) == PAGE_COUNTED && page.slot_mask;
    size_t done = 0;
    suspect(heap, cell);
    for (;; dying->count--) {
        if (alone)
            drop_slots_alone(heap, cell, page.slot_mask, extent, dying);
        else
            drop_slots(heap, cell, page, dying, OUTSIDE_STOP);
        /* What was built in one go mostly dies downwards. */
        __builtin_prefetch(cell - AHEAD);
        __builtin_prefetch(count_of(heap, cell) - AHEAD / GRANULE);
        POKE(*count_of(heap, cell), 0);
        suspect_in_marked_block(heap, cell);
        allocator_give(&self->allocator, cells, block, cell);
        if (++done == most || !dying->count) return done;
        cell = VEC_AT(dying, char *, dying->count - 1);
        if (!extent_holds(extent, cell) || is_attached(space, block, cell)) return done;
    }
}

/* A release inside a finalizer only adds to the list, so that a chain of them needs no stack. */
MAKES_CALLOUT void reap(loam_thread *self) {
    const loam_heap *heap = self->heap;
    const struct space *space = &heap->space;
    struct vec *dying = &self->dying;
    volatile uintptr_t word;
    if (UNLIKELY(self->reaping.word != NULL)) {
        thread_leave(self);
        bool is_nested = callout_is_open(&self->reaping, thread_active_home(self));
        thread_enter(self);
        if (is_nested) return;
    }
    struct callout outer = callout_begin(&self->reaping, thread_active_home(self), &word);
    size_t left = heap->config.release_limit ? heap->config.release_limit : SIZE_MAX;
    while (dying->count && left) {
        char *cell = VEC_AT(dying, char *, --dying->count);
        const struct block *block = block_of(space, cell);
        run *cells = allocator_run(&self->allocator, block->kind->id, block->size_class);
        if (LIKELY(cells && block->cell_size <= CHUNK && block->size_class != LARGE &&
                   !space->poisons && !is_attached(space, block, cell))) {
            left -= dispose_quickly(self, cell, block, cells, left);
        } else {
            thread_leave(self);
            dispose_slowly(self, cell);
            thread_enter(self);
            left--;
        }
        if (UNLIKELY(self->deferred || PEEK(self->fast.stop_wanted))) {
            thread_leave(self);
            thread_yield(NULL);
            thread_enter(self);
        }
    }
    if (!dying->count) vec_clear(dying);
    self->reaping = outer;
}

/* ---- Retaining ---- */

static bool retain_in(loam_heap *heap, struct registry *pins, char *cell) {
    uint32_t *count = count_of(heap, cell), was = count_read(count);
    bool full;
    do {
        if (was & DEAD) return false;
        full = (was & RETAINS) == RETAINS;
        if (full && !registry_reserve(pins, registry_count(pins) + 1)) return false;
    } while (
        !count_replace(heap, count, &was, full ? was | SPILLED : was + ONE_RETAIN, OUTSIDE_STOP));
    return !full || roots_pin(&heap->roots, pins, cell);
}

bool retain_with_lock(loam_heap *heap, char *cell) {
    struct registry *pins = shards_lock(&heap->roots.pins, cell);
    bool retained = retain_in(heap, pins, cell);
    shard_unlock(pins);
    return retained;
}

bool refcount_is_released(const loam_heap *heap, const char *cell) {
    return cell_is_freed(&heap->space, cell) || (count_read(count_of(heap, cell)) & DEAD);
}

static char *expect_cell(loam_thread *self, const void *object, const char *call) {
    if (!heap_admits(self, call)) return NULL;
    char *cell = target_of(&self->heap->space, (uintptr_t)object, AMBIGUOUS);
    if (!cell) heap_misuse(self->heap, "%s: %p is not an object of this heap", call, object);
    return cell;
}

static NOINLINE void *retain_slowly(loam_thread *self, const void *object, const char *call) {
    loam_heap *heap = self->heap;
    char *cell = expect_cell(self, object, call);
    if (!cell) return NULL;
    if (refcount_is_released(heap, cell)) {
        heap_misuse(heap, "%s: use after release of object %p of kind '%s'", call, object,
                    block_of(&heap->space, cell)->kind->name);
        return NULL;
    }
    struct registry *pins = shard_enter(self, &heap->roots.pins, cell);
    bool retained = retain_in(heap, pins, cell);
    shard_leave(self, pins);
    if (!retained) set_error("%s: out of memory", call);
    return retained ? (void *)object : NULL;
}

/* Yielding in a tail call spares the fast paths from saving registers. */
static NOINLINE void *yield_and_return(void *result) {
    thread_yield(NULL);
    return result;
}

/* Inside thread_enter(). False if the word is full of retains, or has a flag. */
ALWAYS_INLINE bool try_to_retain(const loam_heap *heap, const char *cell) {
    uint32_t *count = count_of(heap, cell), was = count_read(count);
    while (LIKELY(was < RETAINS))
        if (count_replace(heap, count, &was, was + ONE_RETAIN, OUTSIDE_STOP)) return true;
    return false;
}

/* Inside thread_enter(). */
static NOINLINE void *retain_any(loam_thread *self, const void *object, const char *call) {
    const loam_heap *heap = self->heap;
    char *cell = target_of(&heap->space, (uintptr_t)object, AMBIGUOUS);
    bool retained = cell && !heap->config.verify && try_to_retain(heap, cell);
    thread_leave(self);
    return retained ? (void *)object : retain_slowly(self, object, call);
}

void *refcount_retain(loam_thread *self, const void *object, const char *call) {
    const loam_heap *heap = self->heap;
    thread_enter(self);
    if (LIKELY(refcount_of(heap)->plain && is_cell_start(&heap->space, object) &&
               try_to_retain(heap, object)))
        return thread_leave_late(self) ? yield_and_return((void *)object) : (void *)object;
    return retain_any(self, object, call);
}

/* ---- Releasing ---- */

ALWAYS_INLINE bool take_from(loam_thread *self, char *cell, uint32_t field) {
    thread_enter(self);
    bool taken = count_down(self->heap, cell, field, &self->dying, OUTSIDE_STOP);
    reap_and_leave(self);
    return taken;
}

/* The word had no retain, so all who hold one are in the table, and the caller's is still there. */
static bool release_spilled(loam_thread *self, char *cell) {
    loam_heap *heap = self->heap;
    struct registry *pins = shard_enter(self, &heap->roots.pins, cell);
    bool released = roots_unpin(pins, cell);
    if (released && !registry_find(pins, cell))
        count_down(heap, cell, SPILLED, &self->dying, OUTSIDE_STOP);
    shard_leave(self, pins);
    thread_enter(self);
    reap_and_leave(self);
    return released;
}

static NOINLINE bool release_slowly(loam_thread *self, const void *object, const char *call) {
    loam_heap *heap = self->heap;
    char *cell = expect_cell(self, object, call);
    if (!cell) return false;
    const char *kind = block_of(&heap->space, cell)->kind->name;
    return release_spilled(self, cell) ||
           heap_misuse(heap, "%s: double release: %p of kind '%s' is not pinned or retained", call,
                       object, kind);
}

/* Inside thread_enter(). */
static NOINLINE bool release_any(loam_thread *self, const void *object, const char *call) {
    char *cell = target_of(&self->heap->space, (uintptr_t)object, AMBIGUOUS);
    bool released = cell && count_down(self->heap, cell, RETAINS, &self->dying, OUTSIDE_STOP);
    reap_and_leave(self);
    return released || release_slowly(self, object, call);
}

static NOINLINE bool yield_and_succeed(void) {
    thread_yield(NULL);
    return true;
}

/* A word that has a retain belongs to a cell, so no other table is needed unless that may die. */
bool refcount_release(loam_thread *self, const void *object, const char *call) {
    const loam_heap *heap = self->heap;
    thread_enter(self);
    if (LIKELY(space_holds(&heap->space, object))) {
        uint32_t *count = count_of(heap, object), was = count_read(count);
        if (LIKELY((was & RETAINS) && was != ONE_RETAIN &&
                   count_replace(heap, count, &was, was - ONE_RETAIN, OUTSIDE_STOP)))
            return !thread_leave_late(self) || yield_and_succeed();
    }
    return release_any(self, object, call);
}

/* ---- Finalizers: in a `counted` program, each holds counts on its cell and its data ---- */

/* Freeing the data drops this retain too, so its cell must not be reused while it is named here. */
static bool hold_data(loam_thread *self, void *data) {
    const struct space *space = &self->heap->space;
    char *cell = target_of(space, (uintptr_t)data, AMBIGUOUS);
    if (!cell) return true;
    if (!refcount_retain(self, data, "loam_set_finalizer")) return false;
    cell_annotate(space, space->attached, cell);
    return true;
}

static void drop_data(loam_thread *self, void *data) {
    char *cell = target_of(&self->heap->space, (uintptr_t)data, AMBIGUOUS);
    if (cell && !take_from(self, cell, RETAINS)) release_spilled(self, cell);
}

bool refcount_set_finalizer(loam_thread *self, char *cell, struct finalizer finalizer) {
    struct finalizer previous = {0};
    if (!self->heap->config.counted) return traced_operations.set_finalizer(self, cell, finalizer);
    if (!hold_data(self, finalizer.data)) return false;
    bool set = heap_set_finalizer(self, cell, finalizer, &previous);
    drop_data(self, set ? previous.data : finalizer.data);
    return set || out_of_memory("loam_set_finalizer");
}

bool refcount_hold_due(loam_heap *heap, char *cell) {
    uint32_t *count = count_of(heap, cell), was = count_read(count);
    while (heap->config.counted && !(was & (DEAD | DUE)) &&
           !count_replace(heap, count, &was, was | DUE, OUTSIDE_STOP))
        continue;
    return !(was & (DEAD | DUE));
}

/* DUE keeps the cell from being reused, even if the program frees it, and a local the data. */
bool refcount_finalize(loam_thread *self, const struct finalizer *finalizer) {
    if (!self->heap->config.counted) return traced_operations.finalize(self, finalizer);
    const struct space *space = &self->heap->space;
    char *cell = finalizer->entry.key;
    char *data = target_of(space, (uintptr_t)finalizer->data, AMBIGUOUS);
    void *reference = data ? encode(space, data) : NULL;
    OWN_LOCAL(self, reference);
    bool wanted = traced_operations.finalize(self, finalizer);
    reference = NULL;
    drop_data(self, finalizer->data);
    take_from(self, cell, DUE);
    return wanted;
}

/* ---- Freeing ---- */

/* Returns the data of the finalizer that it cancels. The cell stays `attached`, so that it is not
 * reused before a stop: it may be in the queue of those due, or be another finalizer's data. */
static void *cancel_attachments(loam_thread *self, char *cell) {
    loam_heap *heap = self->heap;
    struct finalizer previous = {0};
    world_lock(&heap->world, NULL);
    finalizer_set(&heap->attachments, NULL, cell, (struct finalizer){0}, &previous);
    detach(heap, cell, &self->dying, OUTSIDE_STOP);
    cell_annotate(&heap->space, heap->space.attached, cell);
    world_unlock(&heap->world);
    return previous.data;
}

/* A slot that still refers to the cell will take a count from it one day, so until then the cell is
 * only emptied. One retain, in place of all the program's, keeps it from dying meanwhile. */
enum free_result refcount_free(loam_thread *self, char *cell) {
    const loam_heap *heap = self->heap;
    const struct space *space = &heap->space;
    enum free_result result = heap_check_freeable(space, cell);
    if (result != FREED) return result;
    const struct block *block = block_of(space, cell);
    thread_enter(self);
    uint32_t *count = count_of(heap, cell), was = count_read(count);
    while (!(was & DEAD) &&
           !count_replace(heap, count, &was, (was & (REFERENCES | DUE)) | ONE_RETAIN, OUTSIDE_STOP))
        continue;
    thread_leave(self);
    if (was & DEAD) return FREED_BEFORE;
    void *data = is_attached(space, block, cell) ? cancel_attachments(self, cell) : NULL;

    thread_enter(self);
    drop_range(heap, cell, 0, SIZE_MAX, &self->dying, OUTSIDE_STOP);
    bool unnamed = count_read(count) == ONE_RETAIN;
    if (unnamed) {
        forget_count(heap, cell);
    } else {
        memset(cell, 0, block->cell_size);
        cell_annotate(space, space->freed, cell);
        if (space->checker) cell_forbid_freed(block, cell);
        cell_annotate(space, space->attached, cell); /* so that it dies slowly */
        count_down(heap, cell, RETAINS, &self->dying, OUTSIDE_STOP);
    }
    thread_leave(self);
    if (unnamed) heap_free(self, cell);
    if (heap->config.counted) drop_data(self, data);
    thread_enter(self);
    reap_and_leave(self);
    return FREED;
}
