/* libgc's mark bits. Between collections an object is marked if it survived the last one, unless
 * the program has said otherwise; as with libgc, what it says lasts until the next begins. */
#include "libgc/adaptor.h"
#include "runtime/resize.h"

/* Keyed by cell; `extra` is the mark. */
static struct registry overrides = {.entry_size = sizeof(struct entry)};

static void override(char *cell, bool marked) {
    if (!cell || gc.collecting) return;
    struct entry *entry = registry_find(&overrides, cell);
    if (!entry) entry = registry_add(&overrides, cell);
    if (entry) entry->extra = marked;
}

void gc_forget_marks(void) {
    if (registry_count(&overrides)) registry_clear(&overrides);
}

void GC_set_mark_bit(const void *object) {
    if (gc_push_cell(object)) return;
    LOCK_SCOPE();
    override(gc_cell(object), true);
}

/* In a collection this does nothing, since it could free a live object. */
void GC_clear_mark_bit(const void *object) {
    if (gc_tracer) return;
    LOCK_SCOPE();
    override(gc_cell(object), false);
}

int GC_is_marked(const void *object) {
    char *cell = gc_cell(object);
    if (!cell) return false;
    const struct space *space = &gc.heap->space;
    size_t granule = granule_of(space, cell);
    if (gc.marker) return !marker_is_dead(gc.marker, cell);
    if (gc.collecting) return !bit_test(space->white, granule);
    const struct entry *entry = registry_find(&overrides, cell);
    if (entry) return (int)entry->extra;
    if (gc_is_freed(cell) || ((struct freed_cell *)cell)->seal == freed_seal(cell)) return false;
    if (gc_block(cell)->kind->flags & KIND_ROOTED) return true;
    return bit_test(space->old, granule) && !cycle_found_dead(&gc.heap->cycle, cell);
}

void GC_enumerate_reachable_objects_inner(GC_reachable_object_proc proc, void *data) {
    const struct space *space = &gc_heap()->space;
    LOCK_SCOPE();
    FOR_EACH_BLOCK (block, space) {
        FOR_EACH_CELL (granule, space->allocated, space, block) {
            char *cell = granule_address(space, granule);
            if (GC_is_marked(cell)) proc(cell, usable_size(space, cell), data);
        }
    }
}

void gc_each_dead_cell(struct marker *marker, const struct kind *kind,
                       void (*fn)(struct marker *marker, char *cell)) {
    const struct space *space = marker->space;
    struct block *block;
    LIST_FOREACH (block, &kind->blocks, kind_link) {
        FOR_EACH_CELL (granule, marker->view.white, space, block)
            if (!bit_test(space->freed, granule)) fn(marker, granule_address(space, granule));
    }
}
