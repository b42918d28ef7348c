/* Finding the references into the condemned part.
 *
 * They are in the granules that the barrier logged, in those that an increment remembers, in cells
 * that were promoted while their thread could still use LOAM_INIT, and anywhere in kinds that have
 * no barrier. For the last, the kernel may say which pages were written. Any of these may name a
 * cell that has since died or been replaced, so each is checked against what is there now. */
#include "runtime/heap.h"

/* Between looks at the allowance: either takes about ten microseconds. */
enum { GRANULES_AT_A_TIME = 256, BYTES_AT_A_TIME = 32 * 1024 };

enum { AHEAD = 16 };          /* entries between a prefetch and its use */
enum { MANY_ENTRIES = 4096 }; /* fewer are scanned before a helper has woken */

/* Scanning this many takes about a millisecond. */
enum { MANY_CARDS = 4096 };

void incoming_init(struct incoming *incoming) {
    incoming->were_initialising.entry_size = sizeof(struct entry);
    incoming->initialising.entry_size = sizeof(struct entry);
}

void incoming_destroy(loam_heap *heap) {
    struct incoming *incoming = &heap->incoming;
    vec_free(&incoming->written);
    registry_free(&incoming->were_initialising);
    registry_free(&incoming->initialising);
    if (heap->space.tracked) os_record_close(&incoming->record);
}

/* ---- Scanning old cells again ---- */

/* The cycle's marker if it may have passed an old cell, and so must be shown what that refers to.
 */
static struct marker *greying_for(loam_heap *heap, size_t granule) {
    bool passed = cycle_is_marking(&heap->cycle) && !bit_test(heap->space.cycle_white, granule);
    return passed ? &heap->cycle.marker : NULL;
}

static void set_greying(struct marker *marker, struct marker *greying) {
    if (marker->greying == greying) return;
    marker_catch_up(marker);
    marker->greying = greying;
}

/* A condemned cell is scanned if it is reached. */
static void rescan(loam_heap *heap, struct marker *marker, const struct block *block, char *cell,
                   size_t from, size_t to) {
    size_t granule = granule_of(&heap->space, cell);
    if (block->condemned || !bit_test(heap->space.old, granule)) return;
    set_greying(marker, greying_for(heap, granule));
    uint64_t start = block->size_class == LARGE && block->kind->trace ? os_now() : 0;
    marker_scan(marker, block, cell, from, to);
    if (start) heap->collection.roots_scanned += os_now() - start;
}

static void rescan_granule(loam_heap *heap, struct marker *marker, const char *address) {
    char *cell = cell_at(&heap->space, address);
    if (!cell || cycle_found_dead(&heap->cycle, cell)) return;
    size_t from = (size_t)(address - cell);
    rescan(heap, marker, block_of(&heap->space, cell), cell, from, from + GRANULE);
}

/* Where every word is a slot, neighbouring cells are one range. Those that the cycle has passed go
 * together, and then the others, so that their references are claimed in full batches. */
static void rescan_words(loam_heap *heap, struct marker *marker, const struct block *block,
                         struct extent part, size_t first, size_t end, struct marker *greying) {
    loam_tracer *tracer = &marker->tracer;
    char *from = NULL, *to = NULL;
    FOR_EACH_BIT (granule, heap->space.old, first, end) {
        char *cell = granule_address(&heap->space, granule);
        if (greying_for(heap, granule) != greying) continue;
        if (cell != to) {
            tracer_visit(tracer, from, to);
            set_greying(marker, greying);
            tracer->strength = block->kind->flags & LOAM_CONSERVATIVE ? AMBIGUOUS : EXACT;
            from = cell < part.low ? part.low : cell;
        }
        to = cell + cell_size_at(&heap->space, block, cell);
        if (to > part.high) to = part.high;
    }
    tracer_visit(tracer, from, to);
}

static void rescan_block(loam_heap *heap, struct marker *marker, struct block *block,
                         struct extent part) {
    struct space *space = &heap->space;
    if (block->condemned) return;
    block_catch_up(space, block);
    size_t first, end;
    granules_around(space, block, part, &first, &end);
    if (block->kind->flags & KIND_EVERY_WORD) {
        rescan_words(heap, marker, block, part, first, end, NULL);
        if (cycle_is_marking(&heap->cycle))
            rescan_words(heap, marker, block, part, first, end, &heap->cycle.marker);
        return;
    }
    FOR_EACH_BIT (granule, space->old, first, end) {
        char *cell = granule_address(space, granule);
        rescan(heap, marker, block, cell, cell < part.low ? (size_t)(part.low - cell) : 0,
               (size_t)(part.high - cell));
    }
}

/* Like the next function, it returns false if the allowance ran out. */
static bool rescan_in_pieces(loam_heap *heap, struct block *block, struct extent rest) {
    while (rest.low < rest.high) {
        if (!allowance_lasts(&heap->collection.allowance)) return false;
        size_t size = (size_t)(rest.high - rest.low);
        if (!block->kind->trace) size = min_size(size, BYTES_AT_A_TIME);
        rescan_block(heap, &heap->collection.marker, block,
                     (struct extent){rest.low, rest.low + size});
        rest.low += size;
    }
    return true;
}

/* Returns how many granules would have cost as much. */
static size_t rescan_entry(loam_heap *heap, struct marker *marker, char *entry) {
    enum { GRANULES_IN_A_CARD = 16 };
    struct extent logged = logged_extent(entry);
    if (logged.high - logged.low == GRANULE) {
        rescan_granule(heap, marker, logged.low);
        return 1;
    }
    struct block *block = block_of(&heap->space, logged.low);
    if (block->live) rescan_block(heap, marker, block, logged);
    return GRANULES_IN_A_CARD;
}

/* An entry that the crew has dealt with is NULL. */
static bool rescan_log(loam_heap *heap, const struct vec *log) {
    for (size_t index = 0, done = GRANULES_AT_A_TIME; index < log->count; index++) {
        if (done >= GRANULES_AT_A_TIME) {
            if (!allowance_lasts(&heap->collection.allowance)) return false;
            done = 0;
        }
        if (index + AHEAD < log->count) __builtin_prefetch(VEC_AT(log, char *, index + AHEAD));
        char *entry = VEC_AT(log, char *, index);
        if (entry) done += rescan_entry(heap, &heap->collection.marker, entry);
    }
    return true;
}

/* The indices run through all the threads' logs. It leaves the entries that cannot be scanned side
 * by side: a callback may write to its cell, and a block may have yet to be swept. */
static void rescan_part_of_logs(struct marker *marker, size_t from, size_t to, void *data) {
    loam_heap *heap = data;
    const loam_thread *thread = LIST_FIRST(&heap->world.awake);
    if (!allowance_lasts(&heap->collection.allowance)) return;
    marker->postponing = true;
    for (size_t index = from, left = to - from; left; index++, left--) {
        for (; index >= thread->log.count; thread = LIST_NEXT(thread, awake_link))
            index -= thread->log.count;
        char **entry = &VEC_AT(&thread->log, char *, index);
        if (left > AHEAD && index + AHEAD < thread->log.count) __builtin_prefetch(entry[AHEAD]);
        const struct block *block = block_of(&heap->space, *entry);
        if (!block->kind || block->kind->trace || block->epoch != heap->space.epoch) continue;
        rescan_entry(heap, marker, *entry);
        *entry = NULL;
    }
    marker->postponing = false;
    marker_catch_up(marker);
}

/* Only one marker can grey cells for a cycle, and a copier may take a block that a log names. */
static void share_logs(struct collection *c) {
    const loam_thread *thread;
    size_t entries = 0;
    LIST_FOREACH (thread, &c->heap->world.awake, awake_link) entries += thread->log.count;
    if (c->crew.size && entries >= MANY_ENTRIES && !c->marker.greying &&
        !mode_evacuates(c->marker.view.mode) && !c->heap->space.checker)
        crew_for_each(&c->crew, &c->marker, entries, GRANULES_AT_A_TIME, rescan_part_of_logs,
                      c->heap);
}

/* ---- Kinds with no barrier ---- */

static bool has_no_barrier(const struct kind *kind) {
    return kind && (kind->flags & (KIND_SCANNED | LOAM_BARRIERED)) == KIND_SCANNED;
}

static bool is_tracked(const struct kind *kind) {
    return has_no_barrier(kind) && (kind->flags & KIND_SELF_CONTAINED);
}

static void note_written(void *arg, char *start, char *end) {
    struct incoming *incoming = arg;
    if (!VEC_PUSH(&incoming->written, struct extent, start, end)) incoming->written_known = false;
}

/* Finds the next written part of a tracked block with old cells, from `*rest` on. */
static struct block *next_written(const struct space *space, struct extent *rest,
                                  struct extent *part) {
    while (rest->low < rest->high) {
        struct block *block = block_of(space, rest->low);
        char *end = block->kind ? block_extent(block).high : rest->low + PAGE;
        *part = (struct extent){rest->low, end < rest->high ? end : rest->high};
        rest->low = part->high;
        if (block->live && is_tracked(block->kind)) return block;
    }
    return NULL;
}

/* The kernel's pages may be larger than the heap's, and only whole ones are protected. */
static void protect_written(loam_heap *heap) {
    struct extent part, pending = {0};
    VEC_FOREACH (struct extent, written, &heap->incoming.written) {
        for (struct extent rest = *written; next_written(&heap->space, &rest, &part);) {
            if (part.low != pending.high) {
                if (pending.low) os_protect(&heap->incoming.record, pending.low, pending.high);
                pending.low = part.low;
            }
            pending.high = part.high;
        }
    }
    if (pending.low) os_protect(&heap->incoming.record, pending.low, pending.high);
}

/* ---- One stop ---- */

bool incoming_is_much(const loam_heap *heap) {
    const loam_thread *thread;
    size_t cards = 0;
    LIST_FOREACH (thread, &heap->world.awake, awake_link) cards += thread->log.count;
    for (size_t index = 0; index < heap->space.young_count; index++) {
        const struct block *block = heap->space.young[index];
        if (block->size_class == LARGE && (block->kind->flags & KIND_SCANNED))
            cards += block->cell_size / CARD;
    }
    return cards > MANY_CARDS;
}

/* Those cells are known by address, so they stay put even while marks are not yet sticky. */
static bool initialising_matters(const struct collection *c) {
    return c->request->sticky ||
           (c->heap->world.barrier && space_usage(&c->heap->space, LOAM_MOVABLE, 0).block_bytes);
}

void incoming_prepare(struct collection *c) {
    loam_heap *heap = c->heap;
    struct incoming *incoming = &heap->incoming;
    struct space *space = &heap->space;
    bool finds = initialising_matters(c);
    loam_thread *thread;
    LIST_FOREACH (thread, &heap->world.awake, awake_link) {
        VEC_FOREACH (char *, entry, &thread->log) {
            struct extent logged = logged_extent(*entry);
            c->result.logged += max_size((size_t)(logged.high - logged.low) / BYTES_OF_WORK, 1);
            unlog_again(space, *entry);
        }
        if (!thread->interrupted) thread->latest = NULL;
        if (thread->interrupted && !thread->gone && finds) find_initialising(heap, thread);
    }
    incoming->written.count = 0;
    incoming->written_known = space->tracked;
    if (space->tracked &&
        !os_each_written(&incoming->record, space->extent, note_written, incoming))
        incoming->written_known = false;
}

/* Returns false to be given no more. */
typedef bool part_fn(loam_heap *heap, struct block *block, struct extent part);

/* Finds the cells that were being initialised at the last stop, and that `still` are or are not. */
static bool each_initialising(loam_heap *heap, bool still, part_fn *take) {
    const struct space *space = &heap->space;
    for (size_t index = 0; index < registry_count(&heap->incoming.were_initialising); index++) {
        const struct entry *entry = registry_at(&heap->incoming.were_initialising, index);
        char *cell = cell_at(space, entry->key);
        if (!cell || cycle_found_dead(&heap->cycle, cell) ||
            still != (registry_find(&heap->incoming.initialising, cell) != NULL))
            continue;
        struct block *block = block_of(space, cell);
        if (!take(heap, block, (struct extent){cell, cell + block->cell_size})) return false;
    }
    return true;
}

static bool each_unlogged(loam_heap *heap, part_fn *take) {
    struct block *block;
    struct extent part;
    if (!each_initialising(heap, false, take)) return false;
    if (!heap->incoming.written_known) return true;
    VEC_FOREACH (struct extent, written, &heap->incoming.written)
        for (struct extent rest = *written; (block = next_written(&heap->space, &rest, &part));)
            if (!take(heap, block, part)) return false;
    return true;
}

static bool rescan_written(loam_heap *heap) {
    const struct increment *increment;
    const loam_thread *thread;
    LIST_FOREACH (thread, &heap->world.awake, awake_link)
        if (!rescan_log(heap, &thread->log)) return false;
    TAILQ_FOREACH (increment, &heap->space.increments, link)
        if (increment->condemned && !rescan_log(heap, &increment->remembered)) return false;
    return each_unlogged(heap, rescan_in_pieces);
}

static struct marker *begin_rescanning(struct marker *marker) {
    marker->postponing = true;
    return marker->greying;
}

static void end_rescanning(struct marker *marker, struct marker *greying) {
    marker->postponing = false;
    marker_catch_up(marker);
    marker->greying = greying;
}

void incoming_visit_untracked(struct collection *c) {
    loam_heap *heap = c->heap;
    struct marker *greying = begin_rescanning(&c->marker);
    struct block *block;
    each_initialising(heap, true, rescan_in_pieces);
    VEC_FOREACH (struct kind *, kind, &heap->space.kinds) {
        if (!has_no_barrier(*kind) || (heap->incoming.written_known && is_tracked(*kind))) continue;
        LIST_FOREACH (block, &(*kind)->blocks, kind_link)
            rescan_block(heap, &heap->collection.marker, block, block_extent(block));
    }
    end_rescanning(&c->marker, greying);
}

bool incoming_visit_written(struct collection *c) {
    loam_heap *heap = c->heap;
    share_logs(c);
    struct marker *greying = begin_rescanning(&c->marker);
    bool finished = rescan_written(heap);
    end_rescanning(&c->marker, greying);
    return finished;
}

static bool pass_on(loam_heap *heap, struct block *block, struct extent part) {
    if (block->live) cycle_scan_later(heap, part);
    return true;
}

static bool pass_on_if_old(loam_heap *heap, struct block *block, struct extent part) {
    return block->young_index || pass_on(heap, block, part);
}

void incoming_pass_on(struct collection *c, bool young_blocks_too) {
    loam_heap *heap = c->heap;
    part_fn *take = young_blocks_too ? pass_on : pass_on_if_old;
    const loam_thread *thread;
    LIST_FOREACH (thread, &heap->world.awake, awake_link)
        VEC_FOREACH (char *, entry, &thread->log)
            take(heap, block_of(&heap->space, *entry), logged_extent(*entry));
    each_unlogged(heap, take);
}

void incoming_forget(loam_heap *heap) {
    loam_thread *thread;
    LIST_FOREACH (thread, &heap->world.awake, awake_link) vec_clear(&thread->log);
    struct registry spent = heap->incoming.were_initialising;
    heap->incoming.were_initialising = heap->incoming.initialising;
    heap->incoming.initialising = spent;
    registry_clear(&heap->incoming.initialising);
    if (heap->incoming.written_known) protect_written(heap);
}
