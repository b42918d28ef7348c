/* What has to hold at the two ends of every stop. Only the tests' build calls this. */
#include "heap/check.h"
#include "collect/phases.h"

/* Going through the whole heap at each of thousands of stops would make the tests too slow. */
enum { STOPS_BETWEEN_WHOLE_CHECKS = 64 };

static bool marker_is_idle(const struct marker *marker) {
    return !marker->stack.count && !marker->batch.count && !marker->postponed &&
           !marker->deferred.count && !marker->discovered.count && !marker->waiters.count;
}

static void check_threads(const loam_heap *heap) {
    const loam_thread *thread;
    LIST_FOREACH (thread, &heap->world.threads, link) {
        ASSERT(!allocator_problem(&thread->allocator));
        RULE(2, thread->interrupted || LIST_EMPTY(&thread->allocator.owned));
        RULE(3, !heap->sticky_marks || thread->gone || thread->fast.barrier_granules);
    }
}

static void check_cycle(const loam_heap *heap) {
    const struct cycle *cycle = &heap->cycle;
    ASSERT(cycle_is_tracing(cycle) || (marker_is_idle(&cycle->marker) && !cycle->unseen.count));
    RULE(5, heap->sticky_marks || !cycle_is_tracing(cycle));
}

static void check_shard(const struct space *space, const struct registry *table) {
    ASSERT(!registry_problem(table));
    for (size_t index = 0; index < registry_count(table); index++) {
        char *cell = ((struct entry *)registry_at(table, index))->key;
        RULE(11,
             cell_at(space, cell) == cell && bit_test(space->attached, granule_of(space, cell)));
        RULE(12, index >= table->settled || is_tenured(space, cell));
    }
}

static void check_table(const struct space *space, const struct shards *table) {
    FOR_EACH_SHARD (shard, table) {
        check_shard(space, shard);
        for (size_t index = 0; !table->has_strays && index < registry_count(shard); index++)
            ASSERT(shard ==
                   &table->at[shard_number(((struct entry *)registry_at(shard, index))->key)]
                        .registry);
    }
}

static void check_block(const loam_heap *heap, const struct block *block) {
    const struct space *space = &heap->space;
    RULE(1, !block_problem(space, block));
    RULE(9, !(block->kind->flags & KIND_ROOTED) || !(block_may_move(block) || block->increment));
    if (!cycle_is_marking(&heap->cycle)) return;
    FOR_EACH_CELL (granule, space->cycle_white, space, block)
        RULE(5, bit_test(space->old, granule));
}

void check_heap(const loam_heap *heap) {
    const struct space *space = &heap->space;
    uint64_t stops = heap->inspector.stats.collections;
    ASSERT(heap->world.stopped && marker_is_idle(&heap->collection.marker));
    check_threads(heap);
    check_cycle(heap);
    if (stops % STOPS_BETWEEN_WHOLE_CHECKS && (stops & (stops - 1))) return;
    ASSERT(!space_problem(space) && !registry_problem(&heap->roots.ranges));
    /* Unless marks are sticky, an old cell that is freed is counted until the next sweep. */
    if (heap->sticky_marks || heap->collection.result.traced)
        FOR_EACH_BLOCK (block, space) check_block(heap, block);
    check_table(space, &heap->roots.pins);
    check_table(space, &heap->attachments.finalizers);
    check_table(space, &heap->attachments.identities);
}
