/* The public functions that tell a runtime what a collection has left. */
#include "api/api.h"
#include "collect/phases.h"
#include "runtime/resize.h"

/* ---- The hook after marking ---- */

static void notice(struct observer *observer, enum phase phase, struct marker *marker) {
    struct marked_hook *hook = (struct marked_hook *)observer;
    loam_heap *heap = hook->heap;
    const struct collection *c = &heap->collection;
    /* A cycle that is clearing beside the program found its dead before the hook was set. */
    if ((phase != PHASE_TRACED && phase != PHASE_MOVED) || !hook->fn || !heap->world.stopped)
        return;
    bool minor = marker == &c->marker && c->scope != WHOLE_HEAP && !c->result.condemned_bytes;
    hook->running = true;
    hook->marker = marker;
    hook->fn(heap, minor ? LOAM_MINOR : LOAM_FULL, hook->data);
    hook->running = false;
}

void loam_on_marked(loam_heap *heap, loam_marked_fn *fn, void *data) {
    struct marked_hook *hook = &heap->marked_hook;
    if (!is_outside_callbacks(heap, __func__)) return;
    world_lock(&heap->world, NULL);
    if (!hook->heap) {
        *hook = (struct marked_hook){{.notice = notice}, .heap = heap};
        SLIST_INSERT_HEAD(&heap->observers, &hook->observer, link);
        heap->observers_clear_links = true;
        heap_note_unbarriered(heap);
    }
    hook->fn = fn;
    hook->data = data;
    world_unlock(&heap->world);
}

static char *survivor_of(const loam_heap *heap, const struct marker *marker, char *cell) {
    const struct space *space = &heap->space;
    if (!marker)
        return bit_test(space->old, granule_of(space, cell)) ? slid_to(&heap->collection, cell)
                                                             : NULL;
    if (!bit_test(space->allocated, granule_of(space, cell)) || marker_is_dead(marker, cell) ||
        cell_is_freed(space, cell))
        return NULL;
    return marker_has_moved(marker, cell) ? forwarded(cell) : cell;
}

void *loam_survivor(loam_heap *heap, const void *object) {
    const struct space *space = &heap->space;
    if (!world_is_locked_by_caller(&heap->world) || !heap->marked_hook.running) {
        heap_misuse(heap, "%s: called outside the hook of loam_on_marked()", __func__);
        return (void *)object;
    }
    char *address = decode(space, (uintptr_t)object, AMBIGUOUS);
    if (!space_holds(space, address)) return (void *)object;
    size_t offset = offset_of(space, address);
    char *cell = space->start + cell_start(space, page_at(space->pages, offset), offset);
    char *survivor = survivor_of(heap, heap->marked_hook.marker, cell);
    return survivor ? (void *)((uintptr_t)object + (uintptr_t)(survivor - cell)) : NULL;
}

/* ---- Every object ---- */

/* The program may have freed it since the collection. */
static bool is_object(const struct space *space, const char *cell) {
    enum free_result state = heap_check_freeable(space, cell);
    return state == FREED || state == IMMORTAL;
}

/* With the lock held, after a full collection. */
static bool list_survivors(const loam_heap *heap, struct vec *cells) {
    const struct space *space = &heap->space;
    FOR_EACH_BLOCK (block, space) {
        FOR_EACH_CELL (granule, space->old, space, block) {
            char *cell = granule_address(space, granule);
            bool dying = heap->operations.is_dying && heap->operations.is_dying(heap, cell);
            if (!dying && !VEC_PUSH(cells, char *, cell)) return false;
        }
    }
    return true;
}

static uintptr_t walk(loam_thread *self, loam_walk_fn *fn, void *data) {
    loam_heap *heap = self->heap;
    struct vec cells = {0};
    if (!lock_for(self, "loam_walk", self)) return false;
    POKE(heap->walks, heap->walks + 1);
    heap_note_unbarriered(heap);
    heap->collector->collect(heap, self, DEMAND_FULL);
    bool listed = list_survivors(heap, &cells) &&
                  roots_add_range(&heap->roots, cells.items,
                                  (void *)((uintptr_t)cells.items + cells.mapped), AMBIGUOUS);
    world_unlock(&heap->world);
    bool goes_on = listed || out_of_memory("loam_walk");
    for (size_t index = 0; goes_on && index < cells.count; index++) {
        char *cell = VEC_AT(&cells, char *, index);
        if (!is_object(&heap->space, cell)) continue;
        const struct block *block = block_of(&heap->space, cell);
        goes_on = fn(cell, block->kind->id, usable_size(&heap->space, cell), data);
    }
    world_lock(&heap->world, NULL);
    if (listed) roots_remove_range(&heap->roots, cells.items);
    POKE(heap->walks, heap->walks - 1);
    world_unlock(&heap->world);
    vec_free(&cells);
    return goes_on;
}

bool loam_walk(loam_thread *self, loam_walk_fn *fn, void *data) {
    if (!fn) return heap_misuse(self->heap, "%s: the function is NULL", __func__);
    return CALL_WIPED(walk, self, fn, data);
}

/* ---- Finalizing them all ---- */

static bool may_queue(loam_heap *heap, char *cell) {
    return !heap->operations.hold_due || heap->operations.hold_due(heap, cell);
}

static bool queue_finalizer(void *arg, struct registry *shard, void *finalizer) {
    loam_heap *heap = arg;
    return !may_queue(heap, ((struct entry *)finalizer)->key) ||
           finalizer_make_due(&heap->attachments, shard, finalizer);
}

static bool queue_finalizers(loam_heap *heap) {
    if (!shards_walk(&heap->attachments.finalizers, BOTH_PARTS, &(size_t){SIZE_MAX},
                     queue_finalizer, heap))
        return false;
    heap->attachments.unsorted = heap->attachments.due_count != 0;
    return true;
}

static bool queue_destructors(loam_heap *heap) {
    const struct space *space = &heap->space;
    FOR_EACH_BLOCK (block, space) {
        if (!block->kind->destructor) continue;
        FOR_EACH_CELL (granule, space->old, space, block) {
            char *cell = granule_address(space, granule);
            if (cell_awaits_destructor(space, block, cell) && is_object(space, cell) &&
                may_queue(heap, cell) && !destructor_make_due(&heap->attachments, cell))
                return false;
        }
    }
    return true;
}

static size_t collect_and_run(loam_thread *self, bool (*queue)(loam_heap *)) {
    loam_heap *heap = self->heap;
    world_lock(&heap->world, self);
    heap->collector->collect(heap, self, DEMAND_FULL);
    bool queued = queue(heap);
    world_unlock(&heap->world);
    size_t count = loam_run_finalizers(self);
    if (!queued) out_of_memory("loam_finalize_all");
    return count;
}

/* An object's own finalizer comes before its destructor. */
static size_t finalize_all(loam_thread *self) {
    size_t count = collect_and_run(self, queue_finalizers);
    return count + (PEEK(self->heap->attachments.has_destructors)
                        ? collect_and_run(self, queue_destructors)
                        : 0);
}

size_t loam_finalize_all(loam_thread *self) {
    return heap_admits(self, __func__) ? CALL_WIPED(finalize_all, self) : 0;
}
