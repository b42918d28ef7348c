/* The public functions for weak references, ephemerons and finalizers. */
#include "api/api.h"

static loam_weak *make_weak(loam_thread *self, loam_kind kind, void *key, void *value,
                            const char *call) {
    const struct space *space = &self->heap->space;
    if (cell_of(self->heap, key) && !decode(space, (uintptr_t)key, EXACT)) {
        heap_misuse(self->heap, "%s: %p is not tagged as a reference", call, key);
        return NULL;
    }
    LOAM_LOCAL(self, key);
    LOAM_LOCAL(self, value);
    bool linked = heap_counts(self->heap);
    loam_weak *weak = loam_alloc(self, kind, linked ? sizeof(struct weak_link) : sizeof *weak);
    if (!weak) return NULL;
    if (linked)
        return refcount_link(self, weak, (loam_weak){key, value}) || out_of_memory(call) ? weak
                                                                                         : NULL;
    thread_enter(self);
    *weak = (loam_weak){key, value};
    char *cell = cell_of(self->heap, key);
    if (cell) cell_annotate(space, space->attached, cell);
    thread_leave(self);
    return weak;
}

loam_weak *loam_weak_new(loam_thread *self, void *target) {
    return make_weak(self, KIND_WEAK, target, NULL, __func__);
}

loam_weak *loam_ephemeron_new(loam_thread *self, void *key, void *value) {
    return make_weak(self, KIND_EPHEMERON, key, value, __func__);
}

static loam_weak read_weak(const loam_heap *heap, const loam_weak *weak, bool in_doubt) {
    const struct space *space = &heap->space;
    char *cell = cell_of(heap, weak->key);
    bool dead = cell && ((PEEK(block_of(space, cell)->annotated) &&
                          bit_test(space->freed, granule_of(space, cell))) ||
                         (in_doubt && cell_is_doomed(space, cell)));
    return dead ? (loam_weak){0} : *weak;
}

/* A cycle has finished marking, and is clearing weak cells while the program runs. Whether an
 * ephemeron's key lives is known only once finalizers have resurrected what they will. */
static NOINLINE loam_weak read_weak_in_doubt(loam_thread *self, loam_weak *weak) {
    loam_heap *heap = self->heap;
    struct cycle *cycle = &heap->trace.cycle;
    world_lock(&heap->world, NULL);
    if (block_of(&heap->space, weak)->kind->id == KIND_EPHEMERON &&
        registry_count(&heap->trace.finalizers)) {
        cycle_lock(cycle);
        while (cycle->stage == CYCLE_CLEARING && weak_is_resurrecting(&cycle->weak))
            cycle_step(&heap->trace, os_now() + 20 * MICROSECOND);
        cycle_unlock(cycle);
    }
    loam_weak read = read_weak(heap, weak, true);
    world_unlock(&heap->world);
    return read;
}

void *loam_weak_get(loam_thread *self, loam_weak *weak, void **value) {
    loam_weak read = {0};
    if (UNLIKELY(counts_at_once(&self->heap->config))) {
        if (heap_admits(self, __func__)) read = refcount_read_weak(self, weak, false);
        if (value) *value = read.value;
        return read.key;
    }
    thread_enter(self);
    /* Set only in a stop. Pairs with the store that ends the clearing. */
    bool in_doubt = __atomic_load_n(&self->heap->space.marked, __ATOMIC_ACQUIRE);
    if (!in_doubt) read = read_weak(self->heap, weak, false);
    thread_leave(self);
    if (UNLIKELY(in_doubt)) read = read_weak_in_doubt(self, weak);
    if (value) *value = read.value;
    return read.key;
}

/* ---- Finalizers ---- */

bool loam_set_finalizer(loam_thread *self, void *object, loam_finalizer_fn *fn, void *data,
                        unsigned order) {
    char *cell = expect_object(self, object, __func__);
    bool counting = counts_at_once(&self->heap->config);
    if (!fn) data = NULL;
    if (!cell || !heap_admits(self, __func__) || (counting && !refcount_hold_data(self, data)))
        return false;
    world_lock(self->world, NULL);
    struct finalizer previous = {0};
    struct finalizer finalizer = {
        {.extra = order == LOAM_ORDERED ? ORDERED : UNORDERED}, (void (*)(void))fn, data};
    bool set = finalizer_set(&self->heap->trace, cell, finalizer, &previous);
    world_unlock(self->world);
    if (counting) refcount_drop_data(self, set ? previous.data : data);
    return set || out_of_memory(__func__);
}

size_t loam_run_finalizers(loam_thread *self) {
    loam_heap *heap = self->heap;
    size_t count = 0;
    while (PEEK(heap->trace.due_count) && lock_for(self, __func__, self)) {
        struct finalizer finalizer;
        bool taken = finalizer_take(&heap->trace, &finalizer), nested = self->finalizing;
        world_unlock(&heap->world);
        if (!taken) break;
        if (counts_at_once(&heap->config)) {
            count += refcount_finalize(self, &finalizer);
            continue;
        }
        self->finalizing = true;
        ((loam_finalizer_fn *)finalizer.fn)(self, finalizer.entry.key, finalizer.data);
        self->finalizing = nested;
        count++;
    }
    return count;
}
