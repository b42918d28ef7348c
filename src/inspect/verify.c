/* The `verify` option: the heap's invariants, executed.
 *
 * Before a collection it checks the blocks, and looks for the program's mistakes. After each trace
 * it walks the heap afresh, and finds any reachable cell that the collector is about to free. */
#include "heap/check.h"
#include "inspect/inspector.h"
#include "inspect/walk.h"

struct check {
    struct walk walk;
    const struct inspector *inspector;
    const struct marker *marker;
    struct registry called_back; /* struct entry: slots with young targets, from root callbacks */
};

static void report_edge(const struct check *check, const loam_word_ *slot, const char *problem) {
    const struct walk *walk = &check->walk;
    void *target = (void *)read_slot(slot);
    if (!walk->source) {
        report_fault(check->inspector, "%s: %s at %p refers to %p", problem, walk_root_name(walk),
                     (const void *)slot, target);
        return;
    }
    const struct kind *kind = block_of(&walk->heap->space, walk->source)->kind;
    size_t offset = (size_t)((const char *)slot - walk->source);
    char field[64];
    kind_field_name(kind, walk->source, offset, field, sizeof field);
    report_fault(check->inspector,
                 "%s: in object %p of kind '%s', field %s%sat offset %zd refers to %p", problem,
                 (void *)walk->source, kind->name, field, *field ? " " : "", offset, target);
}

/* ---- Before a collection ---- */

static void check_blocks(const struct inspector *inspector) {
    const struct space *space = &inspector->heap->space;
    const char *problem = space_problem(space);
    if (problem) report_fault(inspector, "corrupt heap: it %s", problem);
    FOR_EACH_BLOCK (block, space)
        if ((problem = block_problem(space, block)))
            report_fault(inspector, "corrupt heap: the block at %p of kind '%s' %s",
                         (void *)block->start, block->kind->name, problem);
}

struct search {
    loam_tracer tracer;
    const struct space *space;
    const char *cell;
    bool found;
};

static void search_slots(loam_tracer *tracer, loam_word_ *slot, loam_word_ *end) {
    struct search *search = (struct search *)tracer;
    for (; slot < end; slot++)
        search->found |= cell_referred_to(search->space, read_slot(slot), ON_STACK) == search->cell;
}

/* A thread that was stopped between a store and its barrier still holds what it stored. */
static bool may_be_mid_store(const loam_heap *heap, const char *cell) {
    struct search search = {{.visit = search_slots}, &heap->space, cell, false};
    loam_thread *thread;
    LIST_FOREACH (thread, &heap->world.threads, link)
        if (thread->signalled && thread->interrupted && !thread->gone)
            thread_visit_stacks(thread, &search.tracer);
    return search.found;
}

/* A callback's cell is logged whole, and needs no loam_touch() yet for a slot that is a root. */
static bool is_unlogged(const struct check *check, const loam_word_ *slot) {
    const struct space *space = &check->walk.heap->space;
    const char *source = check->walk.source;
    if (block_of(space, source)->kind->trace)
        return bit_test(space->unlogged, granule_of(space, source)) &&
               !registry_find(&check->called_back, slot);
    return space_holds(space, slot) && bit_test(space->unlogged, granule_of(space, slot));
}

static bool skipped_barrier(const struct walk *walk, const loam_word_ *slot, const char *cell) {
    const loam_heap *heap = walk->heap;
    const struct space *space = &heap->space;
    return walk->source && !heap->world.log_lost && !walk->failed &&
           is_unlogged((struct check *)walk, slot) &&
           bit_test(space->old, granule_of(space, walk->source)) &&
           !bit_test(space->old, granule_of(space, cell)) &&
           !registry_find(&heap->incoming.were_initialising, walk->source) &&
           !may_be_mid_store(heap, cell);
}

static bool check_program_edge(struct walk *walk, loam_word_ *slot, char *cell) {
    struct check *check = (struct check *)walk;
    const struct space *space = &walk->heap->space;
    if (!walk->source && walk->tracer.root == ROOT_CALLBACK &&
        !bit_test(space->old, granule_of(space, cell)) && !registry_find(&check->called_back, slot))
        walk->failed |= !registry_add(&check->called_back, slot);
    if (!bit_test(space->allocated, granule_of(space, cell))) {
        if (walk->tracer.strength == EXACT)
            report_edge(check, slot, "stale pointer to an object that moved or died");
        return false;
    }
    const struct block *holder = walk->source ? block_of(space, walk->source) : NULL;
    if (holder && holder->kind->trace_part &&
        (size_t)((char *)slot - walk->source) >= holder->cell_size)
        report_edge(check, slot,
                    "a callback of loam_kind_new_ranged() reported a slot outside its object");
    if (walk->tracer.strength == EXACT && skipped_barrier(walk, slot, cell)) {
        report_edge(check, slot, "a store skipped the barrier");
        walk->heap->world.log_lost = true; /* in case the program goes on */
    }
    return !cycle_found_dead(&walk->heap->cycle, cell);
}

/* ---- Private stacks ---- */

struct digester {
    loam_tracer tracer;
    const struct space *space;
    uint64_t digest;
};

/* The heap may grow meanwhile, so it is the reserved range that counts. */
static void digest_slots(loam_tracer *tracer, loam_word_ *slot, loam_word_ *end) {
    struct digester *digester = (struct digester *)tracer;
    for (; slot < end; slot++) {
        char *address = decode(digester->space, read_slot(slot), tracer->strength);
        if (offset_of(digester->space, address) < digester->space->reserved)
            digester->digest = (digester->digest + (uintptr_t)address) * UINT64_C(0x100000001b3);
    }
}

/* `thread` is NULL unless this is its own stack. */
static void check_stack(const struct inspector *inspector, loam_fiber *fiber,
                        const loam_thread *thread, bool compares) {
    loam_heap *heap = inspector->heap;
    struct digester digester = {{.visit = digest_slots}, &heap->space, 0};
    if (!fiber_is_settled(fiber)) return;
    for (int exact = 0; exact <= 1; exact++) {
        if (thread)
            thread_visit(&heap->roots, thread, &digester.tracer, exact ? EXACT : ON_STACK);
        else
            fiber_visit(&heap->world, fiber, &digester.tracer, exact ? EXACT : ON_STACK);
    }
    if (compares && fiber->digest != digester.digest) {
        report_fault(inspector, "a reference was changed on the private stack at %p, of a %s",
                     (void *)fiber->stack.low, thread ? "blocked thread" : "suspended fiber");
        heap->world.log_lost = true; /* in case the program goes on */
    }
    fiber->digest = digester.digest;
}

static void check_stacks(const struct inspector *inspector, bool compares) {
    const struct world *world = &inspector->heap->world;
    loam_thread *thread;
    VEC_FOREACH (loam_fiber *, fiber, &world->fibers.all)
        check_stack(inspector, *fiber, NULL, compares);
    LIST_FOREACH (thread, &world->threads, link)
        if (!thread->gone) check_stack(inspector, &thread->home, thread, compares);
}

/* ---- After a trace ---- */

static bool may_have_been_skipped(const struct walk *walk) {
    return walk->source || walk->tracer.settled ||
           (walk->heap->roots.watches.skipped && root_may_be_watched(walk->tracer.root));
}

/* An integer in an old cell or in a settled root may come to look like a pointer with no store. */
static bool check_traced_edge(struct walk *walk, loam_word_ *slot, char *cell) {
    const struct check *check = (struct check *)walk;
    const struct space *space = &walk->heap->space;
    if (!bit_test(space->allocated, granule_of(space, cell)) ||
        cycle_found_dead(&walk->heap->cycle, cell))
        return false;
    if (!bit_test(space->white, granule_of(space, cell))) return true;
    if (walk->tracer.strength == EXACT || !may_have_been_skipped(walk) ||
        walk->heap->collection.scope == WHOLE_HEAP)
        report_edge(check, slot,
                    marker_has_moved(check->marker, cell) ? "stale pointer to a moved object"
                                                          : "a reachable object was not marked");
    return false;
}

/* Weak cells have not been cleared yet. */
static bool check_cycle_edge(struct walk *walk, loam_word_ *slot, char *cell) {
    const struct check *check = (struct check *)walk;
    const struct space *space = &walk->heap->space;
    if (walk->source && (block_of(space, walk->source)->kind->flags & KIND_IS_WEAK) &&
        marker_dead_key(check->marker, (loam_weak *)walk->source))
        return false;
    if (!marker_is_dead(check->marker, cell)) return true;
    report_edge(check, slot, "a reachable object was not marked by the cycle");
    return false;
}

/* A slot whose key a cycle has not reached is yet to be cleared. */
static bool is_strong_by_now(struct walk *walk, struct weak_slot slot, char *key) {
    const struct marker *marker = ((struct check *)walk)->marker;
    (void)slot;
    return !cycle_found_dead(&walk->heap->cycle, key) &&
           !(marker && marker->role == MARKER_OF_CYCLE && marker_is_dead(marker, key));
}

static void check_edges(const struct inspector *inspector, const struct marker *marker,
                        bool (*edge)(struct walk *, loam_word_ *, char *)) {
    struct check check = {{.heap = inspector->heap, .edge = edge, .weak_edge = is_strong_by_now},
                          inspector,
                          marker,
                          {.entry_size = sizeof(struct entry)}};
    walk_heap(&check.walk);
    walk_destroy(&check.walk);
    registry_free(&check.called_back);
}

void verifier_notice(struct observer *observer, enum phase phase, struct marker *marker) {
    const struct inspector *inspector =
        (struct inspector *)((char *)observer - offsetof(struct inspector, verifier));
    if (phase == PHASE_STOPPED) {
        check_blocks(inspector);
        check_stacks(inspector, true);
        world_clear_logged(&inspector->heap->world);
        check_edges(inspector, NULL, check_program_edge);
    } else if (phase == PHASE_TRACED && marker->role == MARKER_OF_STOP) {
        check_edges(inspector, marker, check_traced_edge);
    } else if (phase == PHASE_SWEPT) {
        check_stacks(inspector, false);
    } else if (phase == PHASE_CYCLE_MARKED) {
        check_edges(inspector, marker, check_cycle_edge);
    }
}
