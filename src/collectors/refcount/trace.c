/* What the counts add to a backup trace: retained cells are its roots, and afterwards the
 * references are counted afresh. That takes away those of the dead without touching them, and mends
 * counts that had stuck or were too high. `verify` makes the same tally, and compares. */
#include "collectors/refcount/counts.h"

/* DUE on a cell that is not queued says that its finalizer is running. If none can be, it has left
 * by longjmp(). A thread that is at no collection point may be just before or after one. */
static uint32_t due_if_running(const loam_heap *heap) {
    const loam_thread *thread;
    LIST_FOREACH (thread, &heap->world.threads, link) {
        const struct callout *callout = &thread->finalizing;
        bool left = callout->word && extent_holds(thread->home.stack, callout->frame) &&
                    extent_holds(thread->home.stack, thread->stack_pointer) &&
                    (thread->stack_pointer > callout->frame ||
                     read_slot((const loam_word_ *)callout->word) != callout->value);
        if (!thread->gone && (thread->interrupted || (callout->word && !left))) return DUE;
    }
    return heap->world.fibers.all.count ? DUE : 0;
}

void report_retained(loam_tracer *tracer, void *data) {
    const loam_heap *heap = data;
    const struct space *space = &heap->space;
    const struct refcount *state = refcount_of(heap);
    loam_thread *thread;
    if (state->short_stop) return; /* it reads the counts itself */
    uint32_t holding = RETAINS | due_if_running(heap);
    tracer->root = ROOT_PIN;
    FOR_EACH_BLOCK (block, space) {
        FOR_EACH_CELL (granule, space->allocated, space, block) {
            if (!(state->counts[granule] & holding)) continue;
            char *cell = granule_address(space, granule);
            tracer_visit(tracer, &cell, &cell + 1);
        }
    }
    LIST_FOREACH (thread, &heap->world.threads, link)
        VEC_FOREACH (char *, rest, &thread->dying) tracer_visit(tracer, rest, rest + 1);
}

/* ---- Counting references ---- */

enum { AHEAD = 16 }; /* references between a prefetch and its use */

struct tally {
    loam_tracer tracer;
    const struct space *space;
    uint32_t *counts;
    uintptr_t queue[AHEAD];
    size_t queued;
};

/* Queues a word, and counts the one that it displaces. */
ALWAYS_INLINE void tally_word(struct tally *tally, uintptr_t word) {
    const struct space *space = tally->space;
    uintptr_t *place = &tally->queue[tally->queued++ % AHEAD];
    char *cell = target_of(space, *place, EXACT), *coming = decode(space, word, EXACT);
    if (space_holds(space, coming)) __builtin_prefetch(&tally->counts[granule_of(space, coming)]);
    *place = word;
    if (!cell) return;
    uint32_t *count = &tally->counts[granule_of(space, cell)];
    *count += (*count & REFERENCES) != REFERENCES;
}

static void tally_each(loam_tracer *tracer, loam_word_ *slot, loam_word_ *end) {
    for (; slot < end; slot++)
        if (*slot) tally_word((struct tally *)tracer, *slot);
}

/* Adds the counted slots of every cell that is not white to a table. */
static void tally_references(const struct space *space, uint32_t *counts) {
    struct tally tally = {.tracer = {.visit = tally_each}, .space = space, .counts = counts};
    FOR_EACH_BLOCK (block, space) {
        if (!(block->kind->flags & (KIND_COUNTED | KIND_IS_WEAK))) continue;
        FOR_EACH_CELL (granule, space->allocated, space, block) {
            char *cell = granule_address(space, granule);
            if (bit_test(space->white, granule) || cell_is_freed(space, cell)) continue;
            if (block->kind->flags & KIND_IS_WEAK)
                tracer_visit(&tally.tracer, &((loam_weak *)cell)->value, (loam_weak *)cell + 1);
            else
                visit_counted(block, cell, 0, SIZE_MAX, &tally.tracer);
        }
    }
    for (int i = 0; i < AHEAD; i++) tally_word(&tally, 0);
}

void recount(loam_heap *heap) {
    const struct space *space = &heap->space;
    const struct attachments *attachments = &heap->attachments;
    struct refcount *state = refcount_of(heap);
    FOR_EACH_BLOCK (block, space) {
        block->suspected = false;
        bits_fill(state->suspects, block_first_granule(space, block),
                  block_last_granule(space, block), false);
        FOR_EACH_CELL (granule, space->allocated, space, block)
            if (state->counts[granule]) /* an untouched page of zeros costs no memory */
                state->counts[granule] &= bit_test(space->white, granule) ? 0 : ~REFERENCES;
    }
    tally_references(space, state->counts);
    for (size_t index = attachments->first_due;
         heap->config.counted && index < attachments->due.count; index++)
        *count_of(heap, VEC_AT(&attachments->due, struct finalizer, index).entry.key) |= DUE;
    FOR_EACH_BLOCK (block, space) {
        FOR_EACH_CELL (granule, space->allocated, space, block) {
            if (state->counts[granule] || bit_test(space->white, granule)) continue;
            bit_set(state->suspects, granule);
            block->suspected = true;
        }
    }
}

/* ---- Checking ---- */

static bool is_zeroed(const char *cell, size_t size) {
    return !*cell && memcmp(cell, cell + 1, size - 1) == 0;
}

/* Erasing a reference with `=` loses nothing, and is a fault only where it delays a death that the
 * program relies on. */
static void check_cell(loam_heap *heap, const struct block *block, char *cell, uint32_t found) {
    uint32_t *count = count_of(heap, cell), counted = *count & REFERENCES;
    bool exact = heap->config.counted && counted != REFERENCES;
    if (counted < found || (exact && counted > found)) {
        report_fault(&heap->inspector,
                     "a store skipped the barrier: object %p of kind '%s' has a count of %u, but "
                     "%u references",
                     (void *)cell, block->kind->name, counted, found);
        *count += found - counted; /* in case the program goes on */
        suspect(heap, cell);
    }
    /* A checker reports the write itself. */
    if (heap->config.counted && !heap->space.checker && cell_is_freed(&heap->space, cell) &&
        !is_zeroed(cell, block->cell_size)) {
        report_fault(&heap->inspector, "use after release: object %p of kind '%s' was written",
                     (void *)cell, block->kind->name);
        memset(cell, 0, block->cell_size);
    }
}

void check_counts(loam_heap *heap) {
    const struct space *space = &heap->space;
    if (heap->world.log_lost) return; /* a fork cut other threads short */
    size_t size = space->extent / GRANULE * sizeof(uint32_t);
    uint32_t *found = size ? os_map(size) : NULL;
    if (!found) return;
    tally_references(space, found);
    FOR_EACH_BLOCK (block, space) {
        if (block->kind->flags & LOAM_IMMORTAL) continue; /* initialising stores need no barrier */
        FOR_EACH_CELL (granule, space->allocated, space, block)
            check_cell(heap, block, granule_address(space, granule), found[granule]);
    }
    os_unmap(found, size);
}
