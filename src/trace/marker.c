#include "trace/marker.h"

enum {
    STRIDE = 512, /* units of work between calls of `proceed` */
    REST = 16,    /* batches between tries at following a trail, while those come to nothing */
    CHUNK = 4096, /* bytes of a cell that are scanned at a time */
    SECTION = 64 * CHUNK, /* bytes of a cell that another marker can take over */
    CHUNK_WORDS = CHUNK / 8,
    POSTPONED = 64,          /* references from short ranges that are worth claiming together */
    LEAST_STACK = 64 * 1024, /* bytes */
};

_Static_assert((int)CHUNK_WORDS <= (int)FOUND, "a chunk fits in `found`");

bool marker_init(struct marker *marker, struct space *space, enum marker_role role) {
    marker->space = space;
    marker->role = role;
    marker->loops = best_loops();
    marker->white = role == MARKER_OF_STOP ? space->white : space->cycle_white;
    marker->waiting.entry_size = sizeof(struct entry);
    marker_configure(marker);
    return vec_reserve(&marker->stack, LEAST_STACK);
}

void marker_destroy(struct marker *marker) {
    vec_free(&marker->stack);
    vec_free(&marker->deferred);
    vec_free(&marker->discovered);
    vec_free(&marker->waiters);
    registry_free(&marker->waiting);
}

void marker_reset(struct marker *marker) {
    if (marker->stack.mapped > MIB)
        os_release((char *)marker->stack.items + MIB, marker->stack.mapped - MIB);
    marker->stack.count = 0;
    vec_clear(&marker->deferred);
    vec_clear(&marker->discovered);
    vec_clear(&marker->waiters);
    registry_clear(&marker->waiting);
    marker->woken = 0;
    marker->shortcut.page = 0;
    marker->overflowed = false;
    marker_configure(marker);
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

/* A cell with no slots is written too, but not counted: that costs less than a branch. */
ALWAYS_INLINE uintptr_t *push_cell(uintptr_t *top, uintptr_t cell, struct page page) {
    *top = item_for(cell, page);
    return top + (page.flags & PAGE_SCANNED);
}

/* ---- One slot ---- */

ALWAYS_INLINE struct view view_of(const struct marker *marker, enum strength strength) {
    const struct space *space = marker->space;
    return (struct view){(uintptr_t)space->start,
                         PEEK(space->extent),
                         marker->white,
                         space->allocated,
                         space->pages,
                         strength == ON_STACK ? NULL : space->displacements,
                         marker->shared};
}

static void wake_ephemerons(struct marker *marker, const char *key) {
    struct entry *entry = registry_find(&marker->waiting, key);
    while (entry && entry->extra) {
        struct waiter *waiter = &VEC_AT(&marker->waiters, struct waiter, entry->extra - 1);
        uint32_t next = waiter->next;
        waiter->next = marker->woken;
        marker->woken = entry->extra;
        entry->extra = next;
    }
}

/* For a marker that does more than mark: it may also decode, copy, pin, remember, grey
 * and wake. */
ALWAYS_INLINE uintptr_t *visit_fully(struct marker *marker, uintptr_t *top, loam_word_ *slot,
                                     uintptr_t word, enum strength strength) {
    const struct space *space = marker->space;
    char *address = decode(space, word, strength);
    if (!space_holds(space, address)) return top;
    struct page page = page_at(space->pages, offset_of(space, address));
    char *cell = space->start + cell_start(page, offset_of(space, address)), *copy = NULL;
    if (!displacement_is_valid(space, (size_t)(address - cell), strength)) return top;
    size_t granule = granule_of(space, cell);

    if (!bit_test(marker->white, granule)) {
        if (marker->greying && bit_test(space->cycle_white, granule))
            marker_keep(marker->greying, cell);
    } else if (marker_has_moved(marker, cell)) {
        copy = *(char **)cell;
    } else {
        if (marker->evacuating && strength == EXACT) copy = evacuate(marker, cell);
        if (!copy && !marker->shared) bit_clear(marker->white, granule);
        if (copy || !marker->shared || bit_clear_shared(marker->white, granule))
            top = push_cell(top, (uintptr_t)(copy ? copy : cell), page);
        if (marker->waiters.count) wake_ephemerons(marker, cell);
    }
    if (copy && strength == EXACT) *slot = word + (uintptr_t)(copy - cell);
    if (marker->pinning && strength != EXACT && bit_test(space->allocated, granule))
        POKE(block_of(space, cell)->pinned, true);
    if (copy) cell = copy;
    /* A reference within a page stays within its increment. */
    if (marker->remembering && (marker->traced || ((uintptr_t)slot ^ (uintptr_t)cell) >= PAGE))
        remember(marker, slot, cell);
    return top;
}

/* The usual case of the above while copying: an untagged reference to the start of a young cell. */
ALWAYS_INLINE uintptr_t *visit_copying(struct marker *marker, const struct view *view,
                                       uintptr_t *top, loam_word_ *slot) {
    uintptr_t word = read_slot(slot);
    size_t offset = word - view->start;
    if (offset >= view->extent) return top;
    char *copy = offset % GRANULE == 0 && bit_test(view->white, offset / GRANULE) &&
                         !bit_test(marker->space->moved, offset / GRANULE)
                     ? evacuate(marker, (char *)word)
                     : NULL;
    if (!copy) return visit_fully(marker, top, slot, word, EXACT);
    *slot = (uintptr_t)copy;
    return push_cell(top, (uintptr_t)copy, page_at(view->pages, offset));
}

static bool only_copies(const struct marker *marker) {
    return marker->evacuating && !marker->space->decoded && !marker->remembering &&
           !marker->waiters.count;
}

static bool marks_plainly(const struct marker *marker) {
    return !marker->space->decoded && !marker->evacuating && !marker->remembering &&
           !marker->pinning && !marker->waiters.count &&
           (!marker->greying || (!marker->greying->waiters.count && !marker->greying->remembering));
}

/* ---- A range of slots ---- */

static void claim_into(struct marker *marker, const struct view *view, size_t count) {
    set_top(marker,
            marker->loops->claim(view, marker->found, count, top_with_room(marker, count + 1)));
}

static void claim_found(struct marker *marker, const struct view *view, size_t count) {
    struct marker *greying = marker->greying;
    if (!count) return;
    if (greying) {
        struct view old_cells = *view;
        old_cells.white = greying->white;
        memcpy(greying->found, marker->found, count * sizeof *marker->found);
        claim_into(greying, &old_cells, count);
    }
    claim_into(marker, view, count);
}

void marker_catch_up(struct marker *marker) {
    struct view view = view_of(marker, AMBIGUOUS);
    claim_found(marker, &view, marker->postponed);
    marker->postponed = 0;
}

static void visit_range_plainly(loam_tracer *tracer, loam_word_ *slot, loam_word_ *end) {
    struct marker *marker = (struct marker *)tracer;
    struct view view = view_of(marker, tracer->strength);
    size_t count = (size_t)(end - slot);
    bool postpones = marker->postponing && tracer->strength != ON_STACK && count <= POSTPONED;
    if (marker->postponed > (postpones ? POSTPONED : 0)) marker_catch_up(marker);
    if (postpones) {
        marker->postponed +=
            marker->loops->sift_words(&view, slot, count, marker->found + marker->postponed);
        return;
    }
    for (; (count = min_size((size_t)(end - slot), CHUNK_WORDS)); slot += count)
        claim_found(marker, &view, marker->loops->sift_words(&view, slot, count, marker->found));
}

static void visit_range_fully(loam_tracer *tracer, loam_word_ *slot, loam_word_ *end) {
    struct marker *marker = (struct marker *)tracer;
    enum strength strength = tracer->strength;
    while (slot < end) {
        size_t count = min_size((size_t)(end - slot), CHUNK_WORDS);
        uintptr_t *top = top_with_room(marker, count + 1);
        for (const loam_word_ *stop = slot + count; slot < stop; slot++)
            top = visit_fully(marker, top, slot, read_slot(slot), strength);
        set_top(marker, top);
    }
}

void marker_configure(struct marker *marker) {
    marker->tracer.visit = marks_plainly(marker) ? visit_range_plainly : visit_range_fully;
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
    marker->traced = kind->trace ? cell : NULL;
    kind_trace(kind, cell, block->cell_size, from, to, &marker->tracer);
    marker->traced = NULL;
}

/* Scans a cell that has no slot mask, or one chunk of it. Returns the work done. */
static NOINLINE size_t scan_chunk(struct marker *marker, char *address) {
    const struct space *space = marker->space;
    struct page page = page_at(space->pages, offset_of(space, address));
    size_t size = size_classes[page.size_class].size;
    if ((page.flags & PAGE_EVERY_WORD) && page.size_class != LARGE) {
        marker->tracer.strength = page.flags & PAGE_AMBIGUOUS ? AMBIGUOUS : EXACT;
        marker->tracer.visit(&marker->tracer, (loam_word_ *)address,
                             (loam_word_ *)(address + size));
        return size / 128;
    }
    struct block *block = block_of(space, address);
    if (block->kind->trace && marker->defers_callbacks && !(block->kind->flags & LOAM_CONCURRENT)) {
        if (!VEC_PUSH(&marker->deferred, uintptr_t, (uintptr_t)address)) {
            block->overflowed |= (uint8_t)marker->role;
            marker->overflowed = true;
        }
        return 0;
    }
    if (page.size_class != LARGE || block->kind->trace) {
        marker_scan(marker, block, address, 0, block->cell_size);
        return block->cell_size / 128;
    }
    size_t from = (size_t)(address - block->start), to = from + CHUNK;
    if (from % SECTION == 0 && from + SECTION < block->cell_size)
        marker_push(marker, (uintptr_t)address + SECTION);
    if (to % SECTION && to < block->cell_size) marker_push(marker, (uintptr_t)address + CHUNK);
    marker_scan(marker, block, block->start, from, to);
    return CHUNK / 128;
}

/* ---- The loop ---- */

static size_t follow_trail(struct marker *marker, const struct view *view) {
    uintptr_t *top = top_with_room(marker, TRAIL * MASK_SLOTS + 1);
    struct trail trail = {.bottom = marker->stack.items, .top = top};
    if (top == trail.bottom || !(top[-1] >> BOX_SHIFT)) return 0;
    marker->loops->follow(view, &trail, marker->found);
    set_top(marker, trail.top);
    claim_found(marker, view, trail.found);
    return trail.cells;
}

/* Takes the top of the stack for the next batch. It stays where it is until the next push. */
static const uintptr_t *pop_batch(struct marker *marker, size_t *count) {
    *count = min_size(marker->stack.count, BATCH);
    marker->stack.count -= *count;
    return &VEC_AT(&marker->stack, uintptr_t, marker->stack.count);
}

static size_t scan_batch_plainly(struct marker *marker, const struct view *view) {
    struct batch *batch = &marker->batch;
    size_t work = 0, count;
    if (marker->resting && marker->stack.count + batch->count > FEW) {
        marker->resting--;
    } else {
        work = follow_trail(marker, view);
        /* A trail breaks off now and then even where following pays. */
        marker->trail_length += work - marker->trail_length / 8;
        if (work && marker->trail_length >= 8 * 12) return work;
        marker->resting = REST;
    }
    work += batch->count;
    const uintptr_t *next = pop_batch(marker, &count);
    claim_found(marker, view, marker->loops->sift_batch(view, batch, next, count, marker->found));
    if (!batch->unmasked_count) return work;
    marker->postponing = true;
    for (size_t i = 0; i < batch->unmasked_count; i++)
        work += scan_chunk(marker, item_address(batch->unmasked[i]));
    marker->postponing = false;
    marker_catch_up(marker);
    return work;
}

static size_t scan_batch_fully(struct marker *marker, const struct view *view) {
    struct batch *batch = &marker->batch;
    size_t count = batch->count, work = count;
    bool copies = only_copies(marker);
    memcpy(batch->unmasked, batch->items, count * sizeof(uintptr_t));
    const uintptr_t *next = pop_batch(marker, &batch->count);
    for (size_t i = 0; i < batch->count; i++) prefetch_item(batch->items[i] = next[i]);
    for (size_t i = 0; i < count; i++) {
        loam_word_ *cell = (loam_word_ *)item_address(batch->unmasked[i]);
        unsigned mask = (unsigned)(batch->unmasked[i] >> BOX_SHIFT);
        if (!mask) {
            work += scan_chunk(marker, (char *)cell);
            continue;
        }
        struct page page = page_at(view->pages, (uintptr_t)cell - view->start);
        enum strength strength = page.flags & PAGE_AMBIGUOUS ? AMBIGUOUS : EXACT;
        uintptr_t *top = top_with_room(marker, MASK_SLOTS + 1);
        for (; mask && copies && strength == EXACT; mask &= mask - 1)
            top = visit_copying(marker, view, top, cell + __builtin_ctz(mask));
        for (; mask; mask &= mask - 1) {
            loam_word_ *slot = cell + __builtin_ctz(mask);
            top = visit_fully(marker, top, slot, read_slot(slot), strength);
        }
        set_top(marker, top);
    }
    return work;
}

static bool drain_stack(struct marker *marker) {
    struct batch *batch = &marker->batch;
    struct view view = view_of(marker, EXACT);
    bool plainly = marks_plainly(marker);
    for (size_t work = 0; batch->count || marker->stack.count;) {
        if (work >= STRIDE) {
            work = 0;
            if (marker->proceed && !marker->proceed(marker)) {
                while (batch->count) marker_push(marker, batch->items[--batch->count]);
                return false;
            }
        }
        size_t done = plainly ? scan_batch_plainly(marker, &view) : scan_batch_fully(marker, &view);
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
        FOR_EACH_CELL (granule, cells, space, block) {
            if (bit_test(marker->white, granule)) continue;
            marker_push(marker, (uintptr_t)granule_address(space, granule));
            drain_stack(marker);
        }
    }
    marker->proceed = proceed;
}

static bool drain(struct marker *marker) {
    if (!drain_stack(marker)) return false;
    /* Recovery walks the blocks, so it waits until this marker has the heap to itself. */
    while (marker->overflowed && !marker->shared && !marker->defers_callbacks) recover(marker);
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
