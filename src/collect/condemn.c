/* Condemning. Every block that a collection touches goes on the young list, which is what the later
 * phases go through. */
#include "collect/phases.h"

static bool in_condemned_increment(const struct block *block) {
    return block->increment && block->increment->condemned;
}

static void condemn_block(struct collection *c, struct block *block) {
    struct space *space = &c->heap->space;
    block_catch_up(space, block);
    block->condemned = c->scope == WHOLE_HEAP || in_condemned_increment(block);
    block->pinned = block->owned;
    /* Emptying a block that is more than half full copies more than it frees. */
    block->spared = c->request->spares_dense && block->live > block->cells / 2;
    if (c->scope == WHOLE_HEAP && block->idle < UINT8_MAX) block->idle++;
    if (block->condemned) c->result.condemned_bytes += block_old_bytes(block);
    if (in_condemned_increment(block)) block_set_increment(block, block->increment->destination);
}

static void whiten(struct marker *marker, size_t from, size_t to, void *unused) {
    struct block **young = marker->space->young;
    (void)unused;
    for (size_t index = from; index < to; index++)
        block_whiten(marker->space, young[index], young[index]->condemned);
}

static void condemn(struct collection *c, enum scope scope) {
    struct space *space = &c->heap->space;
    RULE(8, scope == WHOLE_HEAP || !(c->heap->world.log_lost || c->marker.forgot));
    c->scope = scope;
    c->weak.nursery_only = scope == NURSERY;
    if (scope != NURSERY) roots_stop_skipping(&c->heap->roots);
    incoming_prepare(c);
    if (scope != NURSERY) {
        FOR_EACH_BLOCK (block, space) {
            if (scope != WHOLE_HEAP && !in_condemned_increment(block)) continue;
            block_withdraw(block);
            block_make_young(space, block);
        }
    }
    for (size_t index = 0; index < space->young_count; index++)
        condemn_block(c, space->young[index]);
    crew_for_each(&c->crew, &c->marker, space->young_count, BITMAPS_AT_A_TIME, whiten, NULL);
}

/* The trace finds every reference again, so nothing that was noted before is needed. */
void condemn_all(struct collection *c) {
    loam_heap *heap = c->heap;
    struct increment *increment;
    cycle_abandon(heap);
    heap->world.log_lost = c->marker.forgot = heap->cycle.marker.forgot = false;
    TAILQ_FOREACH (increment, &heap->space.increments, link) vec_clear(&increment->remembered);
    condemn(c, WHOLE_HEAP);
}

static void condemn_part(struct collection *c, enum scope scope) {
    const loam_heap *heap = c->heap;
    if (heap->sticky_marks && !heap->world.log_lost && !c->marker.forgot &&
        !heap->cycle.marker.forgot) {
        condemn(c, scope);
    } else {
        c->result.outcome = PROMOTED_TO_FULL;
        condemn_all(c);
    }
}

void condemn_increments(struct collection *c) {
    const struct increment *increment;
    enum scope scope = NURSERY;
    TAILQ_FOREACH (increment, &c->heap->space.increments, link)
        if (increment->condemned && !increment->nursery) scope = INCREMENTS;
    condemn_part(c, scope);
}

void condemn_young(struct collection *c) {
    condemn_part(c, NURSERY);
}

void postpone_evacuation(struct collection *c) {
    c->result.outcome = EVACUATION_POSTPONED;
    condemn_young(c);
}
