/* The operations of every collector that finds the dead by tracing. A retain is a pin. */
#include "runtime/bulk.h"
#include "runtime/misuse.h"

static void *retain(loam_thread *self, const void *object, const char *call) {
    char *cell = expect_object(self, object, call);
    if (!cell || !heap_admits(self, call)) return NULL;
    struct registry *shard = shard_enter(self, &self->heap->roots.pins, cell);
    bool pinned = roots_pin(&self->heap->roots, shard, cell);
    shard_leave(self, shard);
    return pinned || out_of_memory(call) ? (void *)object : NULL;
}

static bool release(loam_thread *self, const void *object, const char *call) {
    char *cell = expect_object(self, object, call);
    if (!cell || !heap_admits(self, call)) return false;
    const char *kind = block_of(&self->heap->space, cell)->kind->name;
    struct registry *shard = shard_enter(self, &self->heap->roots.pins, cell);
    bool unpinned = roots_unpin(shard, cell);
    shard_leave(self, shard);
    return unpinned ||
           heap_misuse(self->heap, "%s: double release: %p of kind '%s' is not pinned or retained",
                       call, object, kind);
}

/* ---- Stores ---- */

static bool compare_and_swap(loam_thread *self, void *slot, const void *expected,
                             const void *value) {
    uintptr_t was = (uintptr_t)expected;
    /* It orders the program's own accesses, whatever they are. */
    if (!__atomic_compare_exchange_n((volatile loam_word_ *)slot, &was, (uintptr_t)value, false,
                                     __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
        return false;
    loam_barrier_(self, slot, value);
    return true;
}

/* No register holds what has been copied, so the thread may not stop before it is logged. */
static void copy_piece(loam_thread *self, void *to, const void *from, size_t size) {
    thread_enter(self);
    memmove(to, from, size);
    if (self->fast.barrier_granules && space_holds(self->allocator.space, to))
        thread_log(self, to, (char *)to + size);
    thread_leave(self);
}

/* Between pieces, each reference is in its old slot or its new one, as it would be in a loop. */
static void copy(loam_thread *self, void *to, const void *from, size_t size) {
    const struct space *space = self->allocator.space;
    bool in_pieces =
        size > BULK_PIECE && cell_at(space, to) && kind_bears_pieces(block_of(space, to)->kind);
    for (size_t done = 0, piece; done < size; done += piece) {
        piece = in_pieces ? min_size(size - done, BULK_PIECE) : size;
        size_t offset = (uintptr_t)to < (uintptr_t)from ? done : size - done - piece;
        copy_piece(self, (char *)to + offset, (const char *)from + offset, piece);
        if (in_pieces) thread_yield(NULL);
    }
}

/* ---- Weak cells ---- */

static bool fill_weak(loam_thread *self, loam_weak *weak, const loam_weak *contents) {
    const struct space *space = &self->heap->space;
    thread_enter(self);
    *weak = *contents;
    char *key = cell_of(self->heap, contents->key);
    if (key) cell_annotate(space, space->attached, key);
    thread_leave(self);
    return true;
}

static loam_weak contents_of(const loam_heap *heap, const loam_weak *weak, bool in_doubt) {
    char *key = cell_of(heap, weak->key);
    bool dead = key && (cell_is_freed(&heap->space, key) ||
                        (in_doubt && cycle_found_dead(&heap->cycle, key)));
    return dead ? (loam_weak){0} : *weak;
}

/* A cycle has finished marking, and is clearing weak cells while the program runs. Whether an
 * ephemeron's key lives is known only once finalizers have resurrected what they will. */
static NOINLINE loam_weak read_weak_in_doubt(loam_heap *heap, const loam_weak *weak) {
    world_lock(&heap->world, NULL);
    if (block_of(&heap->space, weak)->kind->id == KIND_EPHEMERON &&
        attachments_may_resurrect(&heap->attachments))
        cycle_finish_resurrecting(heap);
    loam_weak contents = contents_of(heap, weak, true);
    world_unlock(&heap->world);
    return contents;
}

/* Clearing begins only in a stop. */
static loam_weak read_weak(loam_thread *self, const loam_weak *weak, const char *call) {
    loam_weak contents = {0};
    (void)call;
    thread_enter(self);
    bool in_doubt = cycle_is_clearing(&self->heap->cycle);
    if (!in_doubt) contents = contents_of(self->heap, weak, false);
    thread_leave(self);
    return UNLIKELY(in_doubt) ? read_weak_in_doubt(self->heap, weak) : contents;
}

/* While the key is held, no cycle can come to clear the cell. */
static bool set_ephemeron(loam_thread *self, loam_weak *weak, void *value) {
    void *key = read_weak(self, weak, "loam_ephemeron_set").key;
    if (key) loam_store(self, &weak->value, value);
    loam_keep_alive(key);
    return key != NULL;
}

/* Nothing between the two steps is a collection point. */
static void *retain_weak(loam_thread *self, const loam_weak *weak, const char *call) {
    void *key = read_weak(self, weak, call).key;
    return !cell_of(self->heap, key) || retain(self, key, call) ? key : NULL;
}

/* ---- Finalizers ---- */

bool heap_set_finalizer(loam_thread *self, char *cell, struct finalizer finalizer,
                        struct finalizer *previous) {
    bool set = finalizer_set(&self->heap->attachments, self, cell, finalizer, previous);
    thread_help_finalize(self, self->heap->config.auto_finalize);
    if (UNLIKELY(pressure_wants_count(self->heap))) {
        world_lock(self->world, NULL);
        pressure_note_finalizers(self->heap, self);
        world_unlock(self->world);
    }
    return set;
}

static bool set_finalizer(loam_thread *self, char *cell, struct finalizer finalizer) {
    return heap_set_finalizer(self, cell, finalizer, NULL) || out_of_memory("loam_set_finalizer");
}

MAKES_CALLOUT static bool finalize(loam_thread *self, const struct finalizer *finalizer) {
    if (cell_is_freed(&self->heap->space, finalizer->entry.key)) return false;
    volatile uintptr_t word;
    struct callout outer = callout_begin(&self->finalizing, thread_active_home(self), &word);
    ((loam_finalizer_fn *)finalizer->fn)(self, finalizer->entry.key, finalizer->data);
    self->finalizing = outer;
    return true;
}

const struct operations traced_operations = {
    .retain = retain,
    .release = release,
    .compare_and_swap = compare_and_swap,
    .copy = copy,
    .free = heap_free,
    .weak_size = sizeof(loam_weak),
    .fill_weak = fill_weak,
    .read_weak = read_weak,
    .set_ephemeron = set_ephemeron,
    .retain_weak = retain_weak,
    .set_finalizer = set_finalizer,
    .finalize = finalize,
};
