/* The default collector. It is `concurrent`, but measures what each step costs and drops what does
 * not pay; decide_adaptively() has the choices. It adds three steps of its own:
 *
 * - Where tracing a nursery costs more than its garbage would, it is promoted without.
 * - The sparsest blocks are put in increments before a cycle, which remembers the references into
 *   them. After it, each of the next stops evacuates one increment.
 * - A full collection compacts if there are many such blocks, or memory is wanted back. */
#include "collectors/sticky.h"

enum {
    NS_PER_CELL_MOVED = 150,      /* two or three misses in the cache */
    BYTES_AS_ONE_CELL = 512,      /* take as long to copy as a small cell takes to move */
    MOST_REFERENCES_PER_CELL = 8, /* with more to follow, an increment would not fit in a pause */
};

/* An evacuation cannot be abandoned, so under a limit it waits while much else has to be scanned.
 */
static struct result evacuate_increment(loam_heap *heap, loam_thread *self,
                                        const struct request *request) {
    struct collection *c = collection_begin(heap, self, request);
    if (!c) return (struct result){.outcome = NOT_BEGUN};
    bool traced = true;
    if (request->trace_limit && incoming_is_much(heap)) {
        postpone_evacuation(c);
        traced = mark_from_roots(c);
    } else {
        TAILQ_FIRST(&heap->space.increments)->condemned = true;
        condemn_increments(c);
        evacuate_from_roots(c);
    }
    if (traced)
        process_weak_references(c);
    else
        promote_young(c);
    sweep(c);
    return collection_end(c);
}

/* ---- Choosing the sparse blocks ---- */

/* An asked-for goal has to hold for nearly every pause, so it needs the wider margin. */
static size_t cells_moved_in_a_pause(const loam_heap *heap) {
    return pause_goal(heap) / (heap->config.pause_ns ? 6 : 2) / NS_PER_CELL_MOVED + 1;
}

static void choose_sparse_blocks(loam_heap *heap) {
    struct space *space = &heap->space;
    struct increment *increment = NULL;
    size_t cells = 0;
    FOR_EACH_BLOCK (block, space) {
        if (!block_is_worth_emptying(block) || !block->idle) continue;
        if (!increment || cells > cells_moved_in_a_pause(heap)) {
            increment = increment_new(space, increment ? increment->rank + 1 : 0);
            if (!increment) return;
            increment->closed = true;
            cells = 0;
        }
        block_withdraw(block);
        block_set_increment(block, increment);
        cells += block->live * (1 + block->cell_size / BYTES_AS_ONE_CELL);
    }
}

/* Later increments rely on the earlier ones being emptied, so they are all given up together. */
static void give_up_evacuating(loam_heap *heap) {
    if (TAILQ_EMPTY(&heap->space.increments)) return;
    cycle_lock(&heap->cycle); /* its marker may be remembering */
    increments_dissolve(&heap->space);
    cycle_unlock(&heap->cycle);
}

static bool has_many_holes(loam_heap *heap) {
    struct figures now = sticky_figures(heap);
    return evacuation_pays(&now);
}

/* ---- The tasks ---- */

static void evacuate_next(loam_heap *heap, loam_thread *self, uint64_t limit) {
    const struct sticky *state = heap->state;
    const struct increment *next = TAILQ_FIRST(&heap->space.increments);
    /* Only an asked-for goal is worth putting it off for, and not twice. */
    const struct request request = {"evacuation", .sticky = true,
                                    .trace_limit =
                                        heap->config.pause_ns && !state->abandoned ? limit : 0};
    heap->cycle.sparse_bytes = 0;
    if (next->remembered.count > cells_moved_in_a_pause(heap) * MOST_REFERENCES_PER_CELL)
        give_up_evacuating(heap);
    else
        sticky_after_minor(heap, evacuate_increment(heap, self, &request), false);
}

static void perform(loam_heap *heap, loam_thread *self, struct job job) {
    switch (job.task) {
    case EVACUATE_INCREMENT:
        evacuate_next(heap, self, job.trace_limit);
        break;
    case BEGIN_CYCLE:
    case BEGIN_CYCLE_UNTRACED:
        give_up_evacuating(heap);
        if (has_many_holes(heap)) choose_sparse_blocks(heap);
        sticky_perform(heap, self, job);
        if (!cycle_is_collecting(&heap->cycle))
            give_up_evacuating(heap); /* none remembers for them */
        break;
    case COLLECT_FULL:
        give_up_evacuating(heap);
        bool compacts = job.demand >= DEMAND_RELEASE || has_many_holes(heap);
        sticky_collect_full(heap, self, compacts ? mark_and_compact : mark_and_sweep, job.demand);
        break;
    default:
        sticky_perform(heap, self, job);
    }
}

/* The minor collection tests the barrier, and the full one moves all that may move. */
static void stress(loam_heap *heap, loam_thread *self) {
    bool moves = space_usage(&heap->space, LOAM_MOVABLE, 0).block_bytes != 0;
    if (!moves && heap->config.pause_ns) {
        sticky_stress(heap, self);
        return;
    }
    if (heap->sticky_marks) sticky_perform(heap, self, (struct job){.task = COLLECT_MINOR});
    give_up_evacuating(heap);
    sticky_collect_full(heap, self, copy_everything, DEMAND_FULL);
    sticky_schedule(heap);
}

static const struct tactics tactics = {
    .worker = THREAD_IF_IT_PAYS,
    .weighs_tracing = true,
    .decide = decide_adaptively,
    .perform = perform,
};

static bool start(loam_heap *heap) {
    return sticky_start(heap, &tactics);
}

const struct collector adaptive_collector = COLLECTOR_WITH_STICKY_MARKS(start, stress);
