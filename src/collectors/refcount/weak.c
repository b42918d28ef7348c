/* Weak cells under reference counting. No trace finds them when their key dies, so each key has a
 * list of them. The heap lock guards the lists and the cells' contents.
 *
 * A key is `attached`, so whoever disposes of it takes the lock first and clears its list. Under
 * the lock, then, a key that is not cleared is still a cell, and its word says whether it lives. */
#include "collectors/refcount/counts.h"

static char *key_of(const loam_heap *heap, const loam_weak *weak) {
    return target_of(&heap->space, (uintptr_t)weak->key, EXACT);
}

static bool enlist(loam_heap *heap, struct weak_link *link, char *key) {
    struct registry *lists = &refcount_of(heap)->weak_lists;
    struct weak_list *list = registry_find(lists, key);
    if (!list) list = registry_add(lists, key);
    if (!list) return false;
    link->previous = NULL;
    link->next = list->first;
    if (link->next) link->next->previous = link;
    list->first = link;
    return true;
}

static void delist(loam_heap *heap, const struct weak_link *link, const char *key) {
    struct registry *lists = &refcount_of(heap)->weak_lists;
    if (link->next) link->next->previous = link->previous;
    if (link->previous) {
        link->previous->next = link->next;
        return;
    }
    struct weak_list *list = registry_find(lists, key);
    list->first = link->next;
    if (!list->first) registry_remove(lists, list);
}

bool refcount_fill_weak(loam_thread *self, loam_weak *weak, const loam_weak *contents) {
    loam_heap *heap = self->heap;
    const struct space *space = &heap->space;
    world_lock(&heap->world, NULL);
    char *key = key_of(heap, contents);
    char *value = target_of(space, (uintptr_t)contents->value, EXACT);
    bool linked = !key || enlist(heap, (struct weak_link *)weak, key);
    if (linked) {
        if (key) cell_annotate(space, space->attached, key);
        if (value) count_up(heap, value, OUTSIDE_STOP);
        cell_annotate(space, space->attached, (char *)weak);
        *weak = *contents;
    }
    world_unlock(&heap->world);
    return linked;
}

static loam_weak read_with_lock(loam_thread *self, const loam_weak *weak, bool retain_key) {
    loam_heap *heap = self->heap;
    world_lock(&heap->world, NULL);
    loam_weak contents = *weak;
    char *key = key_of(heap, weak);
    if (key &&
        (cell_is_freed(&heap->space, key) ||
         (retain_key ? !retain_with_lock(heap, key) : count_read(count_of(heap, key)) & DEAD)))
        contents = (loam_weak){0};
    world_unlock(&heap->world);
    return contents;
}

/* Unless the program is `counted`, keys die only in stops. */
loam_weak refcount_read_weak(loam_thread *self, const loam_weak *weak, const char *call) {
    if (!self->heap->config.counted) return traced_operations.read_weak(self, weak, call);
    return heap_admits(self, call) ? read_with_lock(self, weak, false) : (loam_weak){0};
}

bool refcount_set_ephemeron(loam_thread *self, loam_weak *weak, void *value) {
    loam_heap *heap = self->heap;
    world_lock(&heap->world, NULL);
    char *key = key_of(heap, weak), *cell = target_of(&heap->space, (uintptr_t)value, EXACT);
    bool lives =
        weak->key &&
        !(key && (cell_is_freed(&heap->space, key) || (count_read(count_of(heap, key)) & DEAD)));
    if (lives) {
        uintptr_t old = (uintptr_t)weak->value;
        if (cell) count_up(heap, cell, OUTSIDE_STOP);
        weak->value = value;
        drop_word(heap, old, &self->dying, OUTSIDE_STOP);
    }
    world_unlock(&heap->world);
    thread_enter(self);
    reap_and_leave(self);
    return lives;
}

void *refcount_retain_weak(loam_thread *self, const loam_weak *weak, const char *call) {
    (void)call;
    return read_with_lock(self, weak, true).key;
}

static void clear(loam_heap *heap, struct weak_link *link, struct vec *dying,
                  enum context context) {
    uintptr_t value = (uintptr_t)link->weak.value;
    char *key = key_of(heap, &link->weak);
    if (key) delist(heap, link, key);
    *link = (struct weak_link){0};
    drop_word(heap, value, dying, context);
}

void clear_weak_cells(loam_heap *heap, const char *key, bool ephemerons, struct vec *dying,
                      enum context context) {
    const struct weak_list *list = registry_find(&refcount_of(heap)->weak_lists, key);
    for (struct weak_link *link = list ? list->first : NULL, *next; link; link = next) {
        next = link->next;
        if (ephemerons || block_of(&heap->space, link)->kind->id == KIND_WEAK)
            clear(heap, link, dying, context);
    }
}

bool detach(loam_heap *heap, char *cell, struct vec *dying, enum context context) {
    const struct space *space = &heap->space;
    bool has_finalizer = shards_has(&heap->attachments.finalizers, cell);
    clear_weak_cells(heap, cell, !has_finalizer, dying, context);
    if (has_finalizer) return false;
    if (block_of(space, cell)->kind->flags & KIND_IS_WEAK)
        clear(heap, (struct weak_link *)cell, dying, context);
    attachments_forget(&heap->attachments, cell);
    /* The cell may be reused with no sweep. */
    if (block_of(space, cell)->kind->destructor)
        bit_clear_shared(space->finalized, granule_of(space, cell));
    bit_clear_shared(space->attached, granule_of(space, cell));
    return true;
}

/* Every key that is left had a list before, so nothing is allocated. */
void relink_weak_cells(loam_heap *heap) {
    const struct space *space = &heap->space;
    struct registry *lists = &refcount_of(heap)->weak_lists;
    struct block *block;
    for (size_t index = 0; index < registry_count(lists); index++)
        ((struct weak_list *)registry_at(lists, index))->first = NULL;
    for (loam_kind id = KIND_WEAK; id <= KIND_EPHEMERON; id++) {
        LIST_FOREACH (block, &space_kind(space, id)->blocks, kind_link) {
            FOR_EACH_CELL (granule, space->allocated, space, block) {
                struct weak_link *link = (struct weak_link *)granule_address(space, granule);
                char *key = bit_test(space->white, granule) ? NULL : key_of(heap, &link->weak);
                if (key) enlist(heap, link, key);
            }
        }
    }
    for (size_t index = registry_count(lists); index-- > 0;) {
        struct weak_list *list = registry_at(lists, index);
        if (!list->first) registry_remove(lists, list);
    }
}
