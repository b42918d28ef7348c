#include "trace/marker.h"

enum {
    STRIDE = 512, /* units of work between calls of `proceed` */
    REST = 16,    /* batches between tries at following a trail, while those come to nothing */
    CHUNK = 4096, /* bytes of a cell that are scanned at a time */
    SECTION = 64 * CHUNK, /* bytes of a cell that another marker can take over */
    CHUNK_WORDS = CHUNK / 8,
    WORTHWHILE_TRAIL = 12,   /* cells: a shorter mean is no faster than a batch */
    POSTPONED = 64,          /* references from short ranges that are worth claiming together */
    MOST_PREFETCHED = 512,   /* bytes of a cell: the hardware follows a longer scan by itself */
    LEAST_STACK = 64 * 1024, /* bytes */
};

_Static_assert((int)CHUNK_WORDS <= (int)FOUND, "a chunk fits in `found`");

static void visit_range(loam_tracer *tracer, loam_word_ *slot, loam_word_ *end);

bool marker_init(struct marker *marker, struct space *space, enum marker_role role) {
    marker->tracer.visit = visit_range;
    marker->tracer.visit_weak = marker_visit_weak;
    marker->space = space;
    marker->role = role;
    marker->loops = best_loops();
    marker->view = (struct view){
        .start = (uintptr_t)space->start,
        .white = role == MARKER_OF_STOP ? space->white : space->cycle_white,
        .allocated = space->allocated,
        .space = space,
        .pages = space->pages,
        .address_bits = space->encoded ? ADDRESS_MASK & ~(uintptr_t)7 : UINTPTR_MAX,
        .encoding = space->encoding,
        .decoding = space->checker == MEMCHECK ? DECODE_CHECKED
                    : space->encoded           ? DECODE_TAGGED
                                               : DECODE_PLAIN,
    };
    if (!space->encoded) marker->view.encoding.last_box = UINT16_MAX;
    for (int i = 0; i < MOST_DESTINATIONS; i++) {
        marker->copiers[i].space = space;
        marker->copiers[i].copying = true;
    }
    marker->may_wait = role == MARKER_OF_CYCLE;
    marker->waiting.entry_size = marker->holders.whole.entry_size = sizeof(struct entry);
    return vec_reserve(&marker->stack, LEAST_STACK);
}

void marker_destroy(struct marker *marker) {
    vec_free(&marker->stack);
    vec_free(&marker->deferred);
    vec_free(&marker->memos);
    for (int i = 0; i < MOST_DESTINATIONS; i++) vec_free(&marker->copiers[i].runs);
    vec_free(&marker->discovered);
    vec_free(&marker->waiters);
    registry_free(&marker->waiting);
    vec_free(&marker->holders.parts);
    vec_free(&marker->holders.unweighed);
    registry_free(&marker->holders.whole);
}

void marker_reset(struct marker *marker) {
    if (marker->stack.mapped > MIB)
        os_release((char *)marker->stack.items + MIB, marker->stack.mapped - MIB);
    marker->stack.count = 0;
    vec_clear(&marker->deferred);
    vec_clear(&marker->discovered);
    vec_clear(&marker->waiters);
    registry_clear(&marker->waiting);
    vec_clear(&marker->holders.parts);
    vec_clear(&marker->holders.unweighed);
    registry_clear(&marker->holders.whole);
    marker->holders.unweighed_roots = marker->holders.in_roots = marker->holders.read_plainly =
        false;
    marker->may_wait = marker->role == MARKER_OF_CYCLE;
    marker->holders.any_plain = false;
    marker->chained = marker->woken = 0;
    marker->overflowed = false;
}

/* ---- The stack ---- */

/* Without memory to grow, it drops work and flags the blocks that have to be looked at again. */
static NOINLINE void make_room(struct marker *marker, size_t items) {
    struct vec *stack = &marker->stack;
    if (vec_reserve(stack, (stack->count + items) * sizeof(uintptr_t))) return;
    while (stack->count && (stack->count + items) * 2 * sizeof(uintptr_t) > stack->mapped) {
        char *dropped = item_address(VEC_AT(stack, uintptr_t, --stack->count));
        __atomic_fetch_or(&block_of(marker->space, dropped)->overflowed, (uint8_t)marker->role,
                          __ATOMIC_RELAXED); /* read only once all markers have finished */
    }
    marker->overflowed = true;
}

ALWAYS_INLINE uintptr_t *top_with_room(struct marker *marker, size_t items) {
    if (UNLIKELY((marker->stack.count + items) * sizeof(uintptr_t) > marker->stack.mapped))
        make_room(marker, items);
    return &VEC_AT(&marker->stack, uintptr_t, marker->stack.count);
}

ALWAYS_INLINE void set_top(struct marker *marker, const uintptr_t *top) {
    marker->stack.count = (size_t)(top - (uintptr_t *)marker->stack.items);
}

void marker_push(struct marker *marker, uintptr_t item) {
    *top_with_room(marker, 1) = item;
    marker->stack.count++;
}

/* ---- Claiming what has been found ---- */

ALWAYS_INLINE const struct view *view_for(struct marker *marker, enum strength strength) {
    marker->view.extent = PEEK(marker->space->extent);
    marker->view.displacements = strength == ON_STACK ? NULL : marker->space->displacements;
    if (UNLIKELY(marker->space->masked)) { /* which may be set after the marker was made */
        marker->view.decoding = DECODE_CHECKED;
        marker->view.masking = marker->space->masking;
    }
    return &marker->view;
}

/* Every key is `attached`, which spares most cells the search. */
static NOINLINE void wake_for_found(struct marker *marker, size_t count) {
    const struct view *view = &marker->view;
    for (size_t i = 0; i < count; i++) {
        size_t offset = marker->found.offsets[i];
        if (resolve(view, page_at(view->pages, offset), &offset) &&
            bit_test(view->white, offset / GRANULE) &&
            bit_test(marker->space->attached, offset / GRANULE))
            marker_wake(marker, (char *)view->start + offset);
    }
}

static void claim_own(struct marker *marker, size_t count) {
    if (UNLIKELY(marker->waiters.count)) wake_for_found(marker, count);
    uintptr_t *top = top_with_room(marker, count + 1);
    set_top(marker, mode_evacuates(marker->view.mode)
                        ? evacuate_found(marker, count, top)
                        : marker->loops->claim(&marker->view, &marker->found, count, top));
}

static void claim_found(struct marker *marker, size_t count) {
    struct marker *greying = marker->greying;
    if (!count) return;
    enum trace_mode mode = marker->view.mode;
    if (mode_remembers(mode) && !mode_evacuates(mode)) remember_found(marker, count);
    if (greying) {
        memcpy(greying->found.offsets, marker->found.offsets, count * sizeof(size_t));
        greying->view.extent = marker->view.extent;
        greying->view.displacements = marker->view.displacements;
        claim_own(greying, count);
    }
    claim_own(marker, count);
}

/* ---- A range of slots ---- */

void marker_catch_up(struct marker *marker) {
    view_for(marker, AMBIGUOUS);
    claim_found(marker, marker->postponed);
    marker->postponed = 0;
}

/* A callback may use a slot again as soon as it has reported it. */
ALWAYS_INLINE bool may_postpone(const struct marker *marker, size_t count) {
    return marker->postponing && marker->tracer.strength != ON_STACK && count <= POSTPONED &&
           !(marker->traced && mode_needs_slots(marker->view.mode));
}

ALWAYS_INLINE void claim_range(struct marker *marker, const loam_word_ *slot, const loam_word_ *end,
                               bool ambiguous) {
    for (size_t count; (count = min_size((size_t)(end - slot), CHUNK_WORDS)); slot += count)
        claim_found(marker, marker->loops->sift_words(&marker->view, slot, count, ambiguous,
                                                      &marker->found, 0));
}

/* Stacks and Loam's own tables hold plain addresses, which a mask may turn into other cells'. */
static NOINLINE void claim_unmasked(struct marker *marker, loam_word_ *slot, loam_word_ *end) {
    marker_catch_up(marker);
    view_for(marker, marker->tracer.strength);
    marker->view.masking = (struct masking){0};
    claim_range(marker, slot, end, true);
}

static NOINLINE void visit_many(loam_tracer *tracer, loam_word_ *slot, loam_word_ *end) {
    struct marker *marker = (struct marker *)tracer;
    if (UNLIKELY(marker->space->masked) && tracer->strength != EXACT)
        claim_unmasked(marker, slot, end);
    size_t count = (size_t)(end - slot);
    bool postpones = may_postpone(marker, count), ambiguous = tracer->strength != EXACT;
    if (marker->postponed > (postpones ? POSTPONED : 0)) marker_catch_up(marker);
    const struct view *view = view_for(marker, tracer->strength);
    if (postpones) {
        marker->postponed = marker->loops->sift_words(view, slot, count, ambiguous, &marker->found,
                                                      marker->postponed);
        return;
    }
    claim_range(marker, slot, end, ambiguous);
}

/* Callbacks report most slots one at a time, and then a call of the loops costs more than the work.
 */
static void visit_range(loam_tracer *tracer, loam_word_ *slot, loam_word_ *end) {
    struct marker *marker = (struct marker *)tracer;
    const struct view *view = &marker->view;
    if (UNLIKELY(end != slot + 1 || marker->postponed > POSTPONED || !may_postpone(marker, 1) ||
                 view->decoding == DECODE_CHECKED)) {
        visit_many(tracer, slot, end);
        return;
    }
    uintptr_t word = read_slot(slot);
    bool ambiguous = tracer->strength != EXACT;
    size_t offset = (word & view->address_bits) - view->start, count = marker->postponed;
    marker->found.offsets[count] = offset;
    marker->found.slots[count] = (uintptr_t)slot + ambiguous;
    size_t is_reference = (size_t)ambiguous | encodes_reference(view->encoding, word);
    marker->postponed = count + (is_reference & (offset < PEEK(marker->space->extent)));
}

void marker_keep(struct marker *marker, char *cell) {
    enum strength strength = marker->tracer.strength;
    marker_visit(marker, &cell, AMBIGUOUS);
    marker->tracer.strength = strength;
}

/* ---- One cell ---- */

void marker_scan(struct marker *marker, const struct block *block, char *cell, size_t from,
                 size_t to) {
    const struct kind *kind = block->kind;
    /* Without memory to note it, a weak reference is strong this once. */
    if ((kind->flags & KIND_IS_WEAK) && marker_dead_key(marker, (loam_weak *)cell) &&
        VEC_PUSH(&marker->discovered, loam_weak *, (loam_weak *)cell))
        return;
    RULE(15, !marker_must_defer(marker, kind));
    if (kind->trace && mode_needs_slots(marker->view.mode)) marker_catch_up(marker);
    marker->holder = cell;
    marker->traced = kind->trace ? cell : NULL;
    kind_trace(kind, cell, cell_size_at(marker->space, block, cell), from, to, &marker->tracer);
    marker->holder = marker->traced = NULL;
}

/* Scans a cell that has no slot mask, or one chunk of it. Returns the work done. */
static NOINLINE size_t scan_chunk(struct marker *marker, char *address) {
    const struct space *space = marker->space;
    struct page page = page_at(space->pages, offset_of(space, address));
    if ((page.flags & PAGE_EVERY_WORD) && page.size_class != LARGE) {
        size_t size = UNLIKELY(page.flags & PAGE_MIXED) ? mixed_cell_size(space, address)
                                                        : size_classes[page.size_class].size;
        marker->tracer.strength = page.flags & PAGE_AMBIGUOUS ? AMBIGUOUS : EXACT;
        marker->tracer.visit(&marker->tracer, (loam_word_ *)address,
                             (loam_word_ *)(address + size));
        return size / BYTES_OF_WORK;
    }
    struct block *block = block_of(space, address);
    if (marker_must_defer(marker, block->kind)) {
        if (!VEC_PUSH(&marker->deferred, uintptr_t, (uintptr_t)address)) {
            block->overflowed |= (uint8_t)marker->role;
            marker->overflowed = true;
        }
        return 0;
    }
    if (page.size_class != LARGE || block->kind->trace) {
        marker_scan(marker, block, address, 0, block->cell_size);
        return block->cell_size / BYTES_OF_WORK;
    }
    size_t from = (size_t)(address - block->start), to = from + CHUNK;
    if (from % SECTION == 0 && from + SECTION < block->cell_size)
        marker_push(marker, (uintptr_t)address + SECTION);
    if (to % SECTION && to < block->cell_size) marker_push(marker, (uintptr_t)address + CHUNK);
    marker_scan(marker, block, block->start, from, to);
    /* A callback reports slot by slot, and two take as long as a small cell. */
    return block->kind->trace_part ? CHUNK_WORDS / 2 : CHUNK / BYTES_OF_WORK;
}

/* ---- The loop ---- */

/* Returns the work done, and whether following has been paying. */
static bool follow_trail(struct marker *marker, const struct view *view, size_t *work) {
    if (marker->resting && marker->stack.count + marker->batch.count > FEW) {
        marker->resting--;
        return false;
    }
    uintptr_t *top = top_with_room(marker, TRAIL * MASK_SLOTS + 1);
    struct trail trail = {.bottom = marker->stack.items, .top = top};
    if (top != trail.bottom && top[-1] >> BOX_SHIFT) {
        marker->loops->follow(view, &trail, &marker->found);
        set_top(marker, trail.top);
        claim_found(marker, trail.found);
    }
    *work = trail.cells;
    /* A trail breaks off now and then even where following pays. */
    marker->trail_length += trail.cells - marker->trail_length / 8;
    if (trail.cells && marker->trail_length >= 8 * WORTHWHILE_TRAIL) return true;
    marker->resting = REST;
    return false;
}

/* Takes the top of the stack for the next batch. It stays where it is until the next push. */
static const uintptr_t *pop_batch(struct marker *marker, size_t *count) {
    *count = min_size(marker->stack.count, BATCH);
    marker->stack.count -= *count;
    return &VEC_AT(&marker->stack, uintptr_t, marker->stack.count);
}

/* An item with no slot mask does not say how long its cell is, so only its start has been fetched.
 */
static void prefetch_unmasked(const struct view *view, const struct batch *batch) {
    for (size_t i = 0; i < batch->unmasked_count; i++) {
        const char *cell = item_address(batch->unmasked[i]);
        struct page page = page_at(view->pages, (uintptr_t)cell - view->start);
        size_t size = min_size(size_classes[page.size_class].size, MOST_PREFETCHED);
        for (; size > CACHE_LINE / 2; size -= min_size(size, CACHE_LINE))
            __builtin_prefetch(cell + size - 1);
    }
}

/* Returns the work done. */
static size_t scan_batch(struct marker *marker) {
    const struct view *view = view_for(marker, EXACT);
    struct batch *batch = &marker->batch;
    size_t work = 0, count;
    /* A trail claims its own cells, so neither their slots nor their ephemerons would be seen. */
    if (!mode_needs_slots(view->mode) && !marker->waiters.count &&
        follow_trail(marker, view, &work))
        return work;
    const uintptr_t *next = pop_batch(marker, &count);
    if (mode_evacuates(view->mode)) { /* copies are in the cache already */
        for (batch->count = 0; batch->count < count; batch->count++)
            batch->items[batch->count] = next[batch->count];
        count = 0;
    }
    work += batch->count;
    claim_found(marker, marker->loops->sift_batch(view, batch, next, count, &marker->found));
    if (!batch->unmasked_count) return work;
    prefetch_unmasked(view, batch);
    marker->postponing = true;
    for (size_t i = 0; i < batch->unmasked_count; i++) {
        if (work > 2 * STRIDE + BATCH) /* `proceed` is overdue */
            marker_push(marker, batch->unmasked[i]);
        else
            work += scan_chunk(marker, item_address(batch->unmasked[i]));
    }
    marker->postponing = false;
    marker_catch_up(marker);
    return work;
}

static bool drain_stack(struct marker *marker) {
    struct batch *batch = &marker->batch;
    for (size_t work = 0; batch->count || marker->stack.count;) {
        if (work >= STRIDE) {
            work = 0;
            if (marker->proceed && !marker->proceed(marker)) {
                while (batch->count) marker_push(marker, batch->items[--batch->count]);
                return false;
            }
        }
        size_t done = scan_batch(marker);
        POKE(marker->work, marker->work + done);
        work += done;
    }
    return true;
}

/* Scans again every reached cell of the blocks that lost work. */
static void recover(struct marker *marker) {
    const struct space *space = marker->space;
    const uint64_t *cells = marker->role == MARKER_OF_STOP ? space->allocated : space->old;
    bool (*proceed)(struct marker *) = marker->proceed;
    marker->proceed = NULL;
    marker->overflowed = false;
    FOR_EACH_BLOCK (block, space) {
        if (!(block->overflowed & marker->role)) continue;
        block->overflowed &= (uint8_t)~marker->role;
        /* The unused cells of a copier's run would pass for reached ones. */
        if (block->owned) marker_end_evacuation(marker);
        FOR_EACH_CELL (granule, cells, space, block) {
            if (bit_test(marker->view.white, granule)) continue;
            marker_push(marker, (uintptr_t)granule_address(space, granule));
            drain_stack(marker);
        }
    }
    marker->proceed = proceed;
}

static bool drain_deferred(struct marker *marker) {
    while (marker->deferred.count) {
        for (int i = 0; i < STRIDE && marker->deferred.count; i++)
            marker_push(marker, VEC_AT(&marker->deferred, uintptr_t, --marker->deferred.count));
        if (!drain_stack(marker) || (marker->deferred.count && !marker->proceed(marker)))
            return false;
    }
    return true;
}

static bool drain(struct marker *marker) {
    if (!drain_stack(marker)) return false;
    /* Recovery walks the blocks, so it too waits until this marker has the heap to itself. */
    if (marker->beside_program || mode_is_shared(marker->view.mode)) return true;
    if (!drain_deferred(marker)) return false;
    while (marker->overflowed) recover(marker);
    return true;
}

/* A cell that the program has freed, and may not use, is still scanned if it is reached. */
bool marker_drain(struct marker *marker) {
    if (LIKELY(!marker->space->checker)) return drain(marker);
    os_mute_checker();
    bool drained = drain(marker);
    os_unmute_checker();
    return drained;
}
