/* The roots that minor collections skip, since they refer only to tenured cells and cannot change
 * unnoticed: uncollectable cells, pins, finalizers, private stacks that have not run, and watched
 * pages that have not been written.
 *
 * A cycle greys them in steps, going down each table while the program changes it. An entry that is
 * removed leaves its place to one from further up. One that is added or changed is not settled, so
 * the next minor collection greys what it refers to. */
#include "runtime/heap.h"

/* ---- Settling ---- */

/* This stop has greyed what the roots refer to, but perhaps not what an owned fiber does. */
static void settle_fibers(loam_heap *heap) {
    struct fibers *fibers = &heap->world.fibers;
    for (size_t index = fibers->settled; fibers->any_private && index < fibers->all.count;
         index++) {
        loam_fiber *fiber = fiber_numbered(fibers, index);
        if (!fiber->is_private || fiber_is_running(&heap->world, fiber) ||
            !fiber_fix_extent(&heap->world, fiber))
            continue;
        fiber_settle(fibers, fiber);
        if (fiber->owner && cycle_is_marking(&heap->cycle))
            fiber_show_settled(&heap->cycle.weak, fiber);
    }
}

/* Only a thread that is held has to come through unpark() to run again. */
static void settle_threads(loam_heap *heap) {
    loam_thread *thread;
    LIST_FOREACH (thread, &heap->world.awake, awake_link) {
        if (thread->home.is_private && !fiber_is_settled(&thread->home) && !thread->gone &&
            (PEEK(thread->state) & HELD) && !thread->interrupted && !thread->unwinding &&
            thread_is_plain(thread))
            POKE(thread->home.state, FIBER_SETTLED); /* the end of the stop publishes it */
    }
}

void settle_roots(loam_heap *heap) {
    attachments_settle(&heap->attachments);
    settle_fibers(heap);
    settle_threads(heap);
}

/* ---- Greying: each function returns about how many entries' worth of work it has done ---- */

/* They take a few microseconds. So may one stack. */
enum { ENTRIES_BETWEEN_CHECKS = 128 };

static size_t grey_rooted_block(loam_heap *heap, size_t index) {
    const struct space *space = &heap->space;
    const struct block *block = &space->blocks[index];
    if (!block->kind || !(block->kind->flags & KIND_ROOTED)) return 1;
    FOR_EACH_CELL (granule, space->cycle_white, space, block)
        if (!bit_test(space->freed, granule))
            marker_keep(&heap->cycle.marker, granule_address(space, granule));
    return block->cells;
}

struct greying {
    struct marker *marker;
    size_t count;
};

static bool may_grey_more(struct greying *greying) {
    return ++greying->count % ENTRIES_BETWEEN_CHECKS || greying->marker->proceed(greying->marker);
}

static bool grey_pin(void *greying, struct registry *shard, void *pin) {
    (void)shard;
    marker_keep(((struct greying *)greying)->marker, ((struct entry *)pin)->key);
    return may_grey_more(greying);
}

static bool grey_finalizer(void *greying, struct registry *shard, void *finalizer) {
    (void)shard;
    marker_visit(((struct greying *)greying)->marker, &((struct finalizer *)finalizer)->data,
                 ON_STACK);
    return may_grey_more(greying);
}

static size_t grey_due(loam_heap *heap, size_t index) {
    struct finalizer *finalizer = &VEC_AT(&heap->attachments.due, struct finalizer, index);
    if (index < heap->attachments.first_due) return 1;
    marker_visit(&heap->cycle.marker, &finalizer->entry.key, ON_STACK);
    marker_visit(&heap->cycle.marker, &finalizer->data, ON_STACK);
    return 2;
}

static size_t grey_fiber(loam_heap *heap, size_t index) {
    fiber_show_settled(&heap->cycle.weak, fiber_numbered(&heap->world.fibers, index));
    return ENTRIES_BETWEEN_CHECKS;
}

static size_t grey_thread(loam_heap *heap, size_t unused) {
    loam_thread *thread = heap->world.next_for_cycle;
    (void)unused;
    heap->world.next_for_cycle = LIST_NEXT(thread, link);
    if (!heap->world.next_for_cycle) heap->cycle.roots_left = 0;
    if (thread->gone || !fiber_claim(&thread->home)) return 1;
    os_mute_checker(); /* for the gaps in a stack */
    thread_visit(&heap->roots, thread, &heap->cycle.marker.tracer, ON_STACK);
    thread_visit(&heap->roots, thread, &heap->cycle.marker.tracer, EXACT);
    os_unmute_checker();
    fiber_unclaim(&thread->home);
    return ENTRIES_BETWEEN_CHECKS;
}

static size_t grey_pages(loam_heap *heap, size_t unused) {
    struct roots *roots = &heap->roots;
    struct extent buffer = {(char *)roots->peeked, (char *)roots->peeked + sizeof roots->peeked};
    (void)unused;
    if (!watches_read_some(&roots->watches, &heap->cycle.marker.tracer, buffer))
        heap->cycle.roots_left = 0;
    return ENTRIES_BETWEEN_CHECKS;
}

enum root_sort {
    ROOTED_BLOCKS,
    PINS,
    FINALIZERS,
    DUE_FINALIZERS,
    FIBERS,
    THREADS,
    PAGES,
    ROOT_SORTS
};

/* The two tables have their own way of being walked. */
static bool grey_table(loam_heap *heap, enum root_sort sort) {
    return shards_walk(sort == PINS ? &heap->roots.pins : &heap->attachments.finalizers,
                       SETTLED_PART, &heap->cycle.roots_left,
                       sort == PINS ? grey_pin : grey_finalizer,
                       &(struct greying){&heap->cycle.marker, 0});
}

static size_t (*const greyers[ROOT_SORTS])(loam_heap *, size_t) = {
    grey_rooted_block, NULL, NULL, grey_due, grey_fiber, grey_thread, grey_pages};

static size_t count_of(const loam_heap *heap, enum root_sort sort) {
    const size_t counts[ROOT_SORTS] = {heap->space.block_count,
                                       0,
                                       0,
                                       heap->attachments.settled_due,
                                       heap->world.fibers.settled,
                                       heap->world.next_for_cycle ? SIZE_MAX : 0,
                                       heap->roots.watches.unread.count ? SIZE_MAX : 0};
    return counts[sort];
}

void settled_roots_begin(loam_heap *heap) {
    heap->cycle.root_sort = 0;
    heap->cycle.roots_left = SIZE_MAX;
    heap->world.next_for_cycle = LIST_FIRST(&heap->world.threads);
    if (!watches_show_cycle(&heap->roots.watches)) roots_stop_skipping(&heap->roots);
}

bool settled_roots_grey(loam_heap *heap) {
    struct cycle *cycle = &heap->cycle;
    for (size_t work = 0; cycle->root_sort < ROOT_SORTS; cycle->root_sort++) {
        if (!greyers[cycle->root_sort] && !grey_table(heap, cycle->root_sort)) return false;
        cycle->roots_left = min_size(cycle->roots_left, count_of(heap, cycle->root_sort));
        while (cycle->roots_left) {
            work += greyers[cycle->root_sort](heap, --cycle->roots_left);
            if (work < ENTRIES_BETWEEN_CHECKS) continue;
            if (!cycle->marker.proceed(&cycle->marker)) return false;
            work = 0;
        }
        cycle->roots_left = SIZE_MAX;
    }
    return true;
}
