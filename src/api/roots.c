/* The public functions for roots, identities and fibers. */
#include "api/api.h"

#include <stdlib.h>

static enum strength strength_of(unsigned flags) {
    return flags & LOAM_CONSERVATIVE ? AMBIGUOUS : EXACT;
}

bool loam_add_roots(loam_thread *self, void *start, size_t size, unsigned flags) {
    if (!lock_for(self, __func__, NULL)) return false;
    bool added =
        roots_add_range(&self->heap->roots, start, (char *)start + size, strength_of(flags));
    heap_note_unbarriered(self->heap);
    world_unlock(self->world);
    return added || out_of_memory(__func__);
}

bool loam_remove_roots(loam_thread *self, void *start) {
    if (!lock_for(self, __func__, NULL)) return false;
    bool removed = roots_remove_range(&self->heap->roots, start);
    world_unlock(self->world);
    return removed || heap_misuse(self->heap, "%s: no root range starts at %p", __func__, start);
}

bool loam_add_root_callback(loam_thread *self, loam_roots_fn *report, void *data, unsigned flags) {
    os_excuse_leak(data);
    if (!lock_for(self, __func__, NULL)) return false;
    bool added = roots_add_callback(&self->heap->roots, report, data, strength_of(flags));
    heap_note_unbarriered(self->heap);
    world_unlock(self->world);
    return added || out_of_memory(__func__);
}

bool loam_remove_root_callback(loam_thread *self, loam_roots_fn *report, void *data) {
    if (!lock_for(self, __func__, NULL)) return false;
    bool removed = roots_remove_callback(&self->heap->roots, report, data);
    world_unlock(self->world);
    return removed || heap_misuse(self->heap, "%s: no such callback was added", __func__);
}

uint64_t loam_hash(loam_thread *self, const void *object) {
    char *cell = expect_object(self, object, __func__);
    if (!cell || !heap_admits(self, __func__)) return 0;
    uint64_t hash = identity_of(&self->heap->attachments, self, cell);
    return hash ? hash : out_of_memory(__func__);
}

/* ---- Fibers ---- */

loam_fiber *loam_fiber_new(loam_thread *self, void *stack, size_t size) {
    if (!heap_admits(self, __func__)) return NULL;
    loam_fiber *fiber = calloc(1, sizeof *fiber);
    if (!fiber) {
        out_of_memory(__func__);
        return NULL;
    }
    fiber->stack = (struct extent){stack, (char *)stack + size};
    os_excuse_leak(fiber);
    world_lock(self->world, NULL);
    bool added = fiber_add(&self->world->fibers, fiber);
    world_unlock(self->world);
    if (added) return fiber;
    free(fiber);
    out_of_memory(__func__);
    return NULL;
}

void loam_fiber_free(loam_thread *self, loam_fiber *fiber) {
    if (!fiber || !lock_for(self, __func__, NULL)) return;
    fiber_retire(&self->world->fibers, fiber);
    fibers_free_dead(&self->world->fibers);
    world_unlock(self->world);
}

/* The owner is `attached`, so that freeing it leaves the cell for a collection to find dead. */
bool loam_fiber_set_owner(loam_thread *self, loam_fiber *fiber, const void *owner) {
    const struct space *space = &self->heap->space;
    if (!fiber) return heap_misuse(self->heap, "%s: the fiber is NULL", __func__);
    char *cell = owner ? expect_object(self, owner, __func__) : NULL;
    if ((owner && !cell) || !lock_for(self, __func__, NULL)) return false;
    if (cell) cell_annotate(space, space->attached, cell);
    fiber_set_owner(&self->world->fibers, fiber, cell ? encode(space, cell) : NULL);
    heap_note_unbarriered(self->heap);
    world_unlock(self->world);
    return true;
}

bool loam_fiber_set_private(loam_thread *self, loam_fiber *fiber, bool is_private) {
    if (!heap_admits(self, __func__)) return false;
    thread_enter(self);
    if (fiber) fiber_wake(&self->world->fibers, fiber);
    if (fiber && !PEEK(self->world->fibers.any_private))
        POKE(self->world->fibers.any_private, true);
    POKE((fiber ? fiber : &self->home)->is_private, is_private);
    thread_leave(self);
    return true;
}

void loam_fiber_switch(loam_thread *self, loam_fiber *from, void (*swap)(void *), void *arg) {
    CALL_LIGHTLY_WIPED(fiber_suspend, self, from ? from : &self->home, swap, arg);
}
