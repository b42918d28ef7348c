#include "inspect/walk.h"

static size_t seen_size(const struct walk *walk) {
    return walk->heap->space.extent / GRANULE / 8 + 8;
}

static void reach(struct walk *walk, char *cell) {
    size_t granule = granule_of(&walk->heap->space, cell);
    if (bit_test(walk->seen, granule)) return;
    bit_set(walk->seen, granule);
    if (!VEC_PUSH(&walk->queue, char *, cell)) walk->failed = true;
}

static void visit(loam_tracer *tracer, loam_word_ *slot, loam_word_ *end) {
    struct walk *walk = (struct walk *)tracer;
    const struct space *space = &walk->heap->space;
    for (; slot < end; slot++) {
        char *address = decode_slot(space, read_slot(slot), tracer->strength);
        if (!space_holds(space, address)) continue;
        size_t offset = offset_of(space, address);
        char *cell = space->start + cell_start(space, page_at(space->pages, offset), offset);
        if (displacement_is_valid(space, (size_t)(address - cell), tracer->strength) &&
            walk->edge(walk, slot, cell) && bit_test(space->allocated, granule_of(space, cell)))
            reach(walk, cell);
    }
}

static bool visit_weak(loam_tracer *tracer, struct weak_slot slot) {
    struct walk *walk = (struct walk *)tracer;
    char *key = cell_referred_to(&walk->heap->space, read_slot(slot.key), EXACT);
    if (!key || !walk->weak_edge || walk->weak_edge(walk, slot, key))
        tracer_visit_strongly(tracer, slot);
    return false;
}

static void scan_queue(struct walk *walk) {
    while (walk->scanned < walk->queue.count) {
        walk->source = VEC_AT(&walk->queue, char *, walk->scanned++);
        const struct block *block = block_of(&walk->heap->space, walk->source);
        size_t size = cell_size_at(&walk->heap->space, block, walk->source);
        kind_trace(block->kind, walk->source, size, 0, size, &walk->tracer);
    }
    walk->source = NULL;
}

static bool drain(struct walk *walk) {
    const struct world *world = &walk->heap->world;
    scan_queue(walk);
    for (size_t before = SIZE_MAX; walk->fibers.count < before;) {
        before = walk->fibers.count;
        for (size_t index = before; index-- > 0;) {
            loam_fiber **place = &VEC_AT(&walk->fibers, loam_fiber *, index), *fiber = *place;
            const char *owner = decode(world->space, (uintptr_t)fiber->owner, EXACT);
            bool reached = bit_test(walk->seen, granule_of(world->space, owner));
            if (!reached && !fiber_is_running(world, fiber)) continue;
            walk->owner = reached ? cell_at(world->space, owner) : NULL;
            *place = VEC_AT(&walk->fibers, loam_fiber *, --walk->fibers.count);
            fiber_visit(world, fiber, &walk->tracer, ON_STACK);
            fiber_visit(world, fiber, &walk->tracer, EXACT);
            walk->owner = NULL;
            scan_queue(walk);
        }
    }
    return !walk->failed;
}

bool walk_heap(struct walk *walk) {
    loam_heap *heap = walk->heap;
    const struct space *space = &heap->space;
    walk->tracer.visit = visit;
    walk->tracer.visit_weak = visit_weak;
    walk->seen = os_map(seen_size(walk));
    if (!walk->seen) return false;
    FOR_EACH_BLOCK (block, space) {
        if (!(block->kind->flags & KIND_ROOTED)) continue;
        FOR_EACH_CELL (granule, space->allocated, space, block)
            if (!bit_test(space->freed, granule)) reach(walk, granule_address(space, granule));
    }
    roots_visit_exact(&heap->roots, &walk->tracer, false);
    roots_visit_ambiguous(&heap->roots, &walk->tracer, false);
    finalizers_visit(&heap->attachments, &walk->tracer, false);
    VEC_FOREACH (loam_fiber *, fiber, &heap->world.fibers.all)
        if ((*fiber)->owner && !VEC_PUSH(&walk->fibers, loam_fiber *, *fiber)) walk->failed = true;
    if (walk->visit_more_roots) walk->visit_more_roots(walk);
    return drain(walk);
}

bool walk_on(struct walk *walk, char *cell) {
    reach(walk, cell);
    return drain(walk);
}

void walk_destroy(struct walk *walk) {
    os_unmap(walk->seen, seen_size(walk));
    vec_free(&walk->queue);
    vec_free(&walk->fibers);
}

const char *walk_root_name(const struct walk *walk) {
    static const char *const names[] = {
        [ROOT_STACK] = "a stack",
        [ROOT_LOCAL] = "a local root",
        [ROOT_THREAD_DATA] = "thread-local data",
        [ROOT_STATIC] = "static data",
        [ROOT_FIBER] = "a fiber",
        [ROOT_RANGE] = "a root range",
        [ROOT_CALLBACK] = "a root callback",
        [ROOT_PIN] = "a pin",
        [ROOT_FINALIZER] = "a finalizer",
    };
    return names[walk->tracer.root];
}
