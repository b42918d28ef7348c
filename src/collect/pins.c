/* The cells that must not move: those that a conservative cell refers to, since its word may be an
 * integer, and those that a thread may still be initialising, which are known by their addresses.
 */
#include "runtime/heap.h"

/* ---- Cells that may still be initialised with plain stores ---- */

struct initialising_finder {
    loam_tracer tracer;
    loam_heap *heap;
    const loam_thread *thread;
};

static void note_initialising(loam_tracer *tracer, loam_word_ *slot, loam_word_ *end) {
    const struct initialising_finder *finder = (struct initialising_finder *)tracer;
    loam_heap *heap = finder->heap;
    struct incoming *incoming = &heap->incoming;
    const struct space *space = &heap->space;
    unsigned barriered = KIND_SCANNED | LOAM_BARRIERED;
    for (; slot < end; slot++) {
        char *cell = cell_referred_to(space, read_slot(slot), ON_STACK);
        const struct block *block = cell ? block_of(space, cell) : NULL;
        if (!block || (block->kind->flags & barriered) != barriered ||
            (block->size_class == LARGE && !finder->thread->made_large))
            continue;
        /* While marks are not sticky, nothing records which of the old cells are new. */
        bool recent = !heap->sticky_marks || !bit_test(space->old, granule_of(space, cell)) ||
                      registry_find(&incoming->were_initialising, cell);
        if (recent && !registry_find(&incoming->initialising, cell) &&
            !registry_add(&incoming->initialising, cell))
            heap->world.log_lost = true;
    }
}

/* The thread may have put its new cell in a root or a field, to fetch it from there. */
void find_initialising(loam_heap *heap, const loam_thread *thread) {
    struct initialising_finder finder = {{.visit = note_initialising}, heap, thread};
    const struct vec *runs = &thread->allocator.runs;
    size_t count = min_size(heap->space.kinds.count * LOAM_RUNS_PER_KIND_, runs->count);
    thread_visit_stacks(thread, &finder.tracer);
    tracer_visit(&finder.tracer, &thread->latest, &thread->latest + 1);
    for (size_t index = 0; index < count; index++) {
        uintptr_t next = (uintptr_t)run_frontier(&heap->space, &VEC_AT(runs, run, index)),
                  last = next - 1;
        if (next) tracer_visit(&finder.tracer, &last, &last + 1);
    }
}

/* ---- Pinning ---- */

struct pinner {
    loam_tracer tracer;
    struct space *space;
};

/* Evacuation leaves the one cell behind, and sliding its whole block. */
static void pin_targets(loam_tracer *tracer, loam_word_ *slot, loam_word_ *end) {
    struct space *space = ((struct pinner *)tracer)->space;
    for (; slot < end; slot++) {
        char *cell = cell_referred_to(space, read_slot(slot), tracer->strength);
        if (!cell) continue;
        block_of(space, cell)->pinned = true;
        if (block_of(space, cell)->evacuating) bit_set(space->pinned, granule_of(space, cell));
    }
}

static void pin_from_heap(struct pinner *pinner, loam_heap *heap,
                          const struct registry *initialising) {
    const struct space *space = pinner->space;
    struct block *block;
    roots_visit_owned_fibers(&heap->roots, &pinner->tracer, ON_STACK,
                             heap->collection.scope == NURSERY);
    pinner->tracer.strength = AMBIGUOUS;
    for (size_t index = 0; index < registry_count(initialising); index++) {
        struct entry *entry = registry_at(initialising, index);
        tracer_visit(&pinner->tracer, &entry->key, &entry->key + 1);
    }
    VEC_FOREACH (struct kind *, kind, &space->kinds) {
        if (!*kind || !((*kind)->flags & LOAM_CONSERVATIVE)) continue;
        LIST_FOREACH (block, &(*kind)->blocks, kind_link)
            FOR_EACH_CELL (granule, space->allocated, space, block) {
                char *cell = granule_address(space, granule);
                size_t size = cell_size_at(space, block, cell);
                kind_trace(*kind, cell, size, 0, size, &pinner->tracer);
            }
    }
}

void pin_for_evacuation(loam_heap *heap) {
    pin_from_heap(&(struct pinner){{.visit = pin_targets}, &heap->space}, heap,
                  &heap->incoming.initialising);
}

void pin_for_sliding(loam_heap *heap) {
    struct pinner pinner = {{.visit = pin_targets}, &heap->space};
    roots_visit_ambiguous(&heap->roots, &pinner.tracer, false);
    finalizers_visit(&heap->attachments, &pinner.tracer, false);
    pin_from_heap(&pinner, heap, &heap->incoming.were_initialising);
}
