/* The public functions for weak references, ephemerons and finalizers. */
#include "api/api.h"

static loam_weak *make_weak(loam_thread *self, loam_kind kind, void *key, void *value,
                            const char *call) {
    const struct space *space = &self->heap->space;
    if (cell_of(self->heap, key) && !decode(space, (uintptr_t)key, EXACT)) {
        heap_misuse(self->heap, "%s: %p is not tagged as a reference", call, key);
        return NULL;
    }
    const struct operations *operations = &self->heap->operations;
    loam_weak contents = {key, value};
    OWN_LOCAL(self, contents.key);
    OWN_LOCAL(self, contents.value);
    loam_weak *weak = loam_alloc(self, kind, operations->weak_size);
    return weak && (operations->fill_weak(self, weak, &contents) || out_of_memory(call)) ? weak
                                                                                         : NULL;
}

loam_weak *loam_weak_new(loam_thread *self, void *target) {
    return make_weak(self, KIND_WEAK, target, NULL, __func__);
}

loam_weak *loam_ephemeron_new(loam_thread *self, void *key, void *value) {
    return make_weak(self, KIND_EPHEMERON, key, value, __func__);
}

void *loam_weak_get(loam_thread *self, loam_weak *weak, void **value) {
    loam_weak contents = self->heap->operations.read_weak(self, weak, __func__);
    if (value) *value = contents.value;
    return contents.key;
}

bool loam_ephemeron_set(loam_thread *self, loam_weak *ephemeron, void *value) {
    if (!heap_admits(self, __func__)) return false;
    if (loam_kind_of(self->heap, ephemeron) != KIND_EPHEMERON ||
        cell_of(self->heap, ephemeron) != (char *)ephemeron)
        return heap_misuse(self->heap, "%s: %p is not an ephemeron", __func__, (void *)ephemeron);
    if (self->heap->operations.set_ephemeron(self, ephemeron, value)) return true;
    set_error("%s: it has been cleared", __func__);
    return false;
}

/* ---- Weak slots ---- */

bool loam_trace_weak(loam_tracer *tracer, void *slot) {
    return tracer_visit_weak(tracer, (struct weak_slot){.key = slot});
}

bool loam_trace_ephemeron(loam_tracer *tracer, void *key_slot, void *value_slot) {
    return tracer_visit_weak(tracer, (struct weak_slot){key_slot, value_slot, true});
}

static bool refers_to_dead(const loam_heap *heap, uintptr_t word) {
    char *cell = cell_referred_to(&heap->space, word, EXACT);
    return cell && cycle_found_dead(&heap->cycle, cell);
}

/* Whether a key has died is known only once finalizers have resurrected what they will. And one
 * that they have reached must be marked with all that it leads to, since no barrier would show the
 * cycle what the program then did there. */
static NOINLINE uintptr_t load_in_doubt(loam_thread *self, const loam_word_ *slot) {
    loam_heap *heap = self->heap;
    bool in_callback = world_is_locked_by_caller(self->world);
    if (!in_callback) {
        if (!lock_for(self, "loam_weak_load", NULL)) return 0;
        if (cycle_is_clearing(&heap->cycle) && attachments_may_resurrect(&heap->attachments) &&
            (weak_may_have_resurrected(&heap->cycle.weak) || refers_to_dead(heap, read_slot(slot))))
            cycle_finish_resurrecting(heap);
    }
    uintptr_t word = read_slot(slot);
    if (refers_to_dead(heap, word)) word = 0;
    if (!in_callback) world_unlock(self->world);
    return word;
}

/* Clearing begins only in a stop, which must not find a dead target in a register. */
void *loam_weak_load(loam_thread *self, const void *slot) {
    if (UNLIKELY(!slot)) {
        heap_misuse(self->heap, "%s: the slot is NULL", __func__);
        return NULL;
    }
    thread_enter(self);
    bool in_doubt = cycle_is_clearing(&self->heap->cycle);
    uintptr_t word = LIKELY(!in_doubt) ? read_slot(slot) : 0;
    thread_leave(self);
    return (void *)(LIKELY(!in_doubt) ? word : load_in_doubt(self, slot));
}

/* ---- Finalizers ---- */

bool loam_set_finalizer(loam_thread *self, void *object, loam_finalizer_fn *fn, void *data,
                        unsigned order) {
    if (order > LOAM_NEWEST_FIRST)
        return heap_misuse(self->heap, "%s: %u is no order", __func__, order);
    char *cell = expect_object(self, object, __func__);
    struct finalizer finalizer = {{.extra = order == LOAM_ORDERED ? ORDERED : UNORDERED},
                                  (void (*)(void))fn,
                                  fn ? data : NULL,
                                  order == LOAM_NEWEST_FIRST};
    return cell && heap_admits(self, __func__) &&
           self->heap->operations.set_finalizer(self, cell, finalizer);
}

bool loam_set_destructor(loam_heap *heap, loam_kind kind, loam_finalizer_fn *fn, void *data) {
    if (!is_outside_callbacks(heap, __func__)) return false;
    world_lock(&heap->world, NULL);
    struct kind *found = kind >= BUILT_IN_KINDS ? space_kind(&heap->space, kind) : NULL;
    const char *problem = !found              ? "is not a kind that the program made"
                          : !fn               ? "cannot have a destructor that is NULL"
                          : found->destructor ? "has a destructor already"
                                              : NULL;
    if (!problem) {
        found->destructor_data = data;
        __atomic_store_n(&found->destructor, fn,
                         __ATOMIC_RELEASE); /* pairs with run_destructor() */
        heap->attachments.has_destructors = true;
    }
    world_unlock(&heap->world);
    return !problem || heap_misuse(heap, "%s: %u %s", __func__, kind, problem);
}

static size_t run_finalizers(loam_thread *self) {
    loam_heap *heap = self->heap;
    size_t count = 0;
    while (PEEK(heap->attachments.due_count) && lock_for(self, "loam_run_finalizers", self)) {
        struct finalizer finalizer;
        bool taken = finalizer_take(&heap->attachments, &finalizer);
        world_unlock(&heap->world);
        count += taken && heap->operations.finalize(self, &finalizer);
    }
    return count;
}

size_t loam_run_finalizers(loam_thread *self) {
    return PEEK(self->heap->attachments.due_count) ? CALL_WIPED(run_finalizers, self) : 0;
}
