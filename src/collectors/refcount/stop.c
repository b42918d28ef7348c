/* The short stop: it finds what uncounted references hold, and frees the other cells that have no
 * count, with all that they alone held. It follows no counted slot of a live cell, so its cost is
 * that of the roots, the uncounted kinds, and the cells that are new or dead. */
#include "collect/phases.h"
#include "collectors/refcount/counts.h"

/* ---- What is held ---- */

struct holder {
    loam_tracer tracer;
    loam_heap *heap;
    bool failed;
    char *scanned; /* the cell whose slots it is given; NULL for a root */
};

static void hold(struct holder *holder, char *cell) {
    struct refcount *state = refcount_of(holder->heap);
    size_t granule = granule_of(&holder->heap->space, cell);
    if (bit_test(state->held, granule)) return;
    if (VEC_PUSH(&state->held_cells, char *, cell))
        bit_set(state->held, granule);
    else
        holder->failed = true;
}

static void hold_each(loam_tracer *tracer, loam_word_ *slot, loam_word_ *end) {
    struct holder *holder = (struct holder *)tracer;
    for (; slot < end; slot++) {
        char *cell = cell_referred_to(&holder->heap->space, read_slot(slot), tracer->strength);
        if (cell) hold(holder, cell);
    }
}

/* An ephemeron's value is held until its key has been cleared, so it dies a stop later. */
static bool hold_weak(loam_tracer *tracer, struct weak_slot slot) {
    struct holder *holder = (struct holder *)tracer;
    struct refcount *state = refcount_of(holder->heap);
    struct vec *holders = &state->weak_holders;
    const struct space *space = &holder->heap->space;
    char *value = slot.value ? cell_referred_to(space, read_slot(slot.value), EXACT) : NULL;
    if (value) hold(holder, value);
    if (!read_slot(slot.key)) return false;
    if (!holder->scanned)
        state->weak_slots_in_roots = true;
    else if (!holders->count || VEC_AT(holders, char *, holders->count - 1) != holder->scanned)
        holder->failed |= !VEC_PUSH(holders, char *, holder->scanned);
    return false;
}

/* An uncounted cell that has a count, is rooted, or may have a finalizer could outlive this stop
 * without being held. */
static bool may_outlive(const loam_heap *heap, const struct block *block, const char *cell) {
    return *count_of(heap, cell) || (block->kind->flags & KIND_ROOTED) ||
           cell_awaits_destructor(&heap->space, block, cell) ||
           (block->annotated && shards_find(&heap->attachments.finalizers, cell));
}

static void scan_uncounted(struct holder *holder, const struct block *block, char *cell) {
    holder->scanned = cell;
    if (!cell_is_freed(&holder->heap->space, cell))
        kind_trace(block->kind, cell, block->cell_size, 0, block->cell_size, &holder->tracer);
}

/* Returns false, for want of memory, if some may have been missed. */
static bool find_held(loam_heap *heap) {
    const struct space *space = &heap->space;
    struct refcount *state = refcount_of(heap);
    struct holder holder = {{.visit = hold_each, .visit_weak = hold_weak}, .heap = heap};
    struct block *block;
    state->short_stop = true;
    roots_visit_ambiguous(&heap->roots, &holder.tracer, false);
    roots_visit_exact(&heap->roots, &holder.tracer, false);
    roots_visit_owned_fibers(&heap->roots, &holder.tracer, ON_STACK, false);
    roots_visit_owned_fibers(&heap->roots, &holder.tracer, EXACT, false);
    finalizers_visit(&heap->attachments, &holder.tracer, false);
    state->short_stop = false;
    VEC_FOREACH (struct kind *, kind, &space->kinds) {
        if (!*kind || !((*kind)->flags & KIND_UNCOUNTED)) continue;
        LIST_FOREACH (block, &(*kind)->blocks, kind_link) {
            FOR_EACH_CELL (granule, space->allocated, space, block) {
                char *cell = granule_address(space, granule);
                if (may_outlive(heap, block, cell)) scan_uncounted(&holder, block, cell);
            }
        }
    }
    for (size_t next = 0; next < state->held_cells.count; next++) {
        char *cell = VEC_AT(&state->held_cells, char *, next);
        block = block_of(space, cell);
        if ((block->kind->flags & KIND_UNCOUNTED) && !may_outlive(heap, block, cell))
            scan_uncounted(&holder, block, cell);
    }
    return !holder.failed;
}

static void forget_held(loam_heap *heap) {
    struct refcount *state = refcount_of(heap);
    VEC_FOREACH (char *, cell, &state->held_cells)
        bit_clear(state->held, granule_of(&heap->space, *cell));
    vec_clear(&state->held_cells);
    VEC_FOREACH (char *, cell, &state->attached)
        bit_clear(state->held, granule_of(&heap->space, *cell));
    vec_clear(&state->attached);
    vec_clear(&state->weak_holders);
    state->weak_slots_in_roots = false;
}

/* ---- What dies ---- */

/* The young list is what gets swept. */
static void include_in_sweep(struct space *space, struct block *block) {
    if (block->young_index) return;
    block_withdraw(block);
    block_make_young(space, block);
}

/* The cell keeps its contents, since a finalizer may yet need them. */
static void condemn(loam_heap *heap, char *cell) {
    struct space *space = &heap->space;
    struct refcount *state = refcount_of(heap);
    struct block *block = block_of(space, cell);
    size_t granule = granule_of(space, cell);
    if (state->counts[granule]) state->counts[granule] = 0;
    if ((destructor_is_next(&heap->attachments, block, cell) &&
         !destructor_attach(&heap->attachments, cell)) ||
        (block->annotated && bit_test(space->attached, granule) &&
         !VEC_PUSH(&state->attached, char *, cell))) {
        suspect(heap, cell);
        return;
    }
    if (!cell_is_freed(space, cell))
        drop_slots(heap, cell, page_at(space->pages, offset_of(space, cell)), &state->dying,
                   IN_STOP);
    bit_set(space->white, granule);
    include_in_sweep(space, block);
}

static void condemn_dying(loam_heap *heap) {
    struct vec *dying = &refcount_of(heap)->dying;
    while (dying->count) condemn(heap, VEC_AT(dying, char *, --dying->count));
}

static void condemn_with_all_it_held(loam_heap *heap, char *cell) {
    condemn(heap, cell);
    condemn_dying(heap);
}

/* Takes over what a release with a limit has left. Without a limit, a thread that has dying cells
 * is inside the call that will dispose of them, and their finalizers must not wait in the queue. */
static void condemn_leftovers(loam_heap *heap, loam_thread *thread) {
    const struct space *space = &heap->space;
    size_t kept = 0;
    VEC_FOREACH (char *, rest, &thread->dying) {
        char *cell = cell_at(space, *rest);
        if (bit_test(refcount_of(heap)->held, granule_of(space, cell)))
            VEC_AT(&thread->dying, char *, kept++) = *rest;
        else
            condemn_with_all_it_held(heap, cell);
    }
    thread->dying.count = kept;
}

static void examine(loam_heap *heap, size_t granule) {
    const struct space *space = &heap->space;
    char *cell = granule_address(space, granule);
    if (*count_of(heap, cell) || bit_test(space->white, granule)) return;
    if (may_die(heap, cell, IN_STOP))
        condemn_with_all_it_held(heap, cell);
    else if (bit_test(refcount_of(heap)->held, granule))
        suspect(heap, cell);
}

static void examine_block(loam_heap *heap, const struct block *block) {
    const struct space *space = &heap->space;
    uint64_t *suspects = refcount_of(heap)->suspects;
    size_t end = (block_last_granule(space, block) + 63) / 64;
    for (size_t word = block_first_granule(space, block) / 64; word < end; word++) {
        uint64_t cells = space->allocated[word] & (suspects[word] | ~space->old[word]);
        if (suspects[word]) suspects[word] = 0;
        for (; cells; cells &= cells - 1) examine(heap, word * 64 + (size_t)__builtin_ctzll(cells));
    }
}

static bool is_condemned(const loam_heap *heap, const char *cell) {
    return bit_test(heap->space.white, granule_of(&heap->space, cell));
}

/* ---- Weak slots ---- */

struct clearer {
    loam_tracer tracer;
    loam_heap *heap;
    bool ephemerons;
};

static void ignore(loam_tracer *tracer, loam_word_ *slot, loam_word_ *end) {
    (void)tracer, (void)slot, (void)end;
}

static bool clear_if_condemned(loam_tracer *tracer, struct weak_slot slot) {
    const struct clearer *clearer = (struct clearer *)tracer;
    char *key = cell_referred_to(&clearer->heap->space, read_slot(slot.key), EXACT);
    if (!key || !is_condemned(clearer->heap, key) || (slot.is_ephemeron && !clearer->ephemerons))
        return false;
    *slot.key = 0;
    if (slot.value) *slot.value = 0;
    clearer->heap->collection.weak.slots_cleared++;
    return true;
}

static void clear_weak_slots(loam_heap *heap, bool ephemerons) {
    struct refcount *state = refcount_of(heap);
    struct clearer clearer = {
        {.visit = ignore, .visit_weak = clear_if_condemned}, heap, ephemerons};
    state->short_stop = true;
    if (state->weak_slots_in_roots) roots_visit_callbacks(&heap->roots, &clearer.tracer);
    state->short_stop = false;
    VEC_FOREACH (char *, cell, &state->weak_holders) {
        const struct block *block = block_of(&heap->space, *cell);
        kind_trace(block->kind, *cell, block->cell_size, 0, block->cell_size, &clearer.tracer);
    }
}

/* ---- What finalizers keep ---- */

static void count_again(loam_tracer *tracer, loam_word_ *slot, loam_word_ *end) {
    loam_heap *heap = ((struct holder *)tracer)->heap;
    for (; slot < end; slot++) {
        char *cell = target_of(&heap->space, *slot, EXACT);
        if (!cell) continue;
        count_up(heap, cell, IN_STOP);
        if (!is_condemned(heap, cell)) continue;
        bit_clear(heap->space.white, granule_of(&heap->space, cell));
        /* It recurses only when there is no memory for the list. */
        if (!cell_is_freed(&heap->space, cell) &&
            !VEC_PUSH(&refcount_of(heap)->dying, char *, cell))
            visit_counted(block_of(&heap->space, cell), cell, 0, SIZE_MAX, tracer);
    }
}

/* Takes back the condemning of a cell and of all that it refers to. */
static void resurrect(loam_heap *heap, char *cell) {
    struct vec *pending = &refcount_of(heap)->dying;
    struct holder holder = {{.visit = count_again}, .heap = heap};
    bit_clear(heap->space.white, granule_of(&heap->space, cell));
    for (;; cell = VEC_AT(pending, char *, --pending->count)) {
        visit_counted(block_of(&heap->space, cell), cell, 0, SIZE_MAX, &holder.tracer);
        if (!pending->count) return;
    }
}

/* The cell becomes a root in the queue, so it is held. Without memory for that it waits. */
static void queue_finalizer(loam_heap *heap, struct finalizer *finalizer) {
    char *cell = finalizer->entry.key;
    if (finalizer_make_due_for(&heap->attachments, cell, true) && heap->config.counted)
        *count_of(heap, cell) |= DUE;
    bit_set(refcount_of(heap)->held, granule_of(&heap->space, cell));
    suspect(heap, cell);
}

static bool is_unordered(enum finalizer_order order) {
    return order == UNORDERED;
}

static bool is_destructor(enum finalizer_order order) {
    return order == DESTRUCTOR;
}

/* A cell was condemned after all that refer to it, so one pass finds the outermost ordered
 * finalizers. The others are all queued before any is resurrected. */
static void queue_those_that(loam_heap *heap, char *const *cells, size_t count,
                             bool (*are_next)(enum finalizer_order)) {
    for (size_t i = 0; i < count; i++) {
        struct finalizer *finalizer = shards_find(&heap->attachments.finalizers, cells[i]);
        if (!finalizer || !is_condemned(heap, cells[i]) || !are_next(finalizer->entry.extra))
            continue;
        queue_finalizer(heap, finalizer);
        if (are_next == is_ordered) resurrect(heap, cells[i]);
    }
    for (size_t i = 0; i < count; i++)
        if (is_condemned(heap, cells[i]) &&
            bit_test(refcount_of(heap)->held, granule_of(&heap->space, cells[i])))
            resurrect(heap, cells[i]);
}

/* In the order of a trace: weak references, finalizers, destructors, ephemerons. */
static void settle_attached(loam_heap *heap, char *const *cells, size_t count) {
    struct refcount *state = refcount_of(heap);
    for (size_t i = 0; i < count; i++) clear_weak_cells(heap, cells[i], false, NULL, IN_STOP);
    queue_those_that(heap, cells, count, is_ordered);
    queue_those_that(heap, cells, count, is_unordered);
    queue_those_that(heap, cells, count, is_destructor);
    for (size_t i = 0; i < count; i++)
        if (is_condemned(heap, cells[i])) detach(heap, cells[i], &state->dying, IN_STOP);
}

static bool any_has_finalizer(const loam_heap *heap, char *const *cells, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (shards_find(&heap->attachments.finalizers, cells[i])) return true;
    return false;
}

/* An ephemeron that is cleared may take its value with it, which starts another round. */
static void settle_all_attached(loam_heap *heap) {
    struct vec *attached = &refcount_of(heap)->attached;
    for (size_t first = 0, end; first < (end = attached->count); first = end) {
        char *const *cells = &VEC_AT(attached, char *, first);
        if (any_has_finalizer(heap, cells, end - first)) clear_weak_slots(heap, false);
        settle_attached(heap, cells, end - first);
        condemn_dying(heap);
    }
    clear_weak_slots(heap, true);
}

void sweep_suspects(loam_heap *heap) {
    struct space *space = &heap->space;
    loam_thread *thread;
    if (find_held(heap)) {
        LIST_FOREACH (thread, &heap->world.threads, link)
            if (thread->gone || (heap->config.release_limit && !thread->reaping.word))
                condemn_leftovers(heap, thread);
        FOR_EACH_BLOCK (block, space) {
            if (!block->suspected && !block->young_index) continue;
            block->suspected = false;
            include_in_sweep(space, block);
            examine_block(heap, block);
        }
        settle_all_attached(heap);
        if (heap->config.verify)
            verifier_notice(&heap->inspector.verifier, PHASE_TRACED, &heap->collection.marker);
        sweep_young_blocks(&heap->collection);
    }
    forget_held(heap);
    vec_clear(&refcount_of(heap)->dying);
}
