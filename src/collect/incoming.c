/* References into the condemned part of the heap from the rest of it.
 *
 * They are in the granules that the barrier logged, in those that an increment remembers, in cells
 * that were promoted while their thread could still use LOAM_INIT, and anywhere in kinds that have
 * no barrier. For the last, the kernel may say which pages were written. Any of these may name a
 * cell that has since died or been replaced, so each is checked against what is there now. */
#include "collect/trace.h"

/* Between looks at the allowance. */
enum { GRANULES_AT_A_TIME = 256, BYTES_AT_A_TIME = 32 * 1024 };

enum { MANY_CARDS = 4096 };

/* ---- Scanning old cells again ---- */

/* The cycle's marker if it has passed an old cell, and so must be shown what that refers to now. In
 * the stop that begins it, it has scanned none. */
static struct marker *greying_for(struct trace *trace, size_t granule) {
    const struct space *space = trace->space;
    bool passed = space->marking && !space->marked && !trace->plan.begin_cycle &&
                  !bit_test(space->cycle_white, granule);
    return passed ? &trace->cycle.marker : NULL;
}

static void set_greying(struct marker *marker, struct marker *greying) {
    if (marker->greying == greying) return;
    marker_catch_up(marker);
    marker->greying = greying;
}

/* A condemned cell is scanned if it is reached. */
static void rescan(struct trace *trace, const struct block *block, char *cell, size_t from,
                   size_t to) {
    size_t granule = granule_of(trace->space, cell);
    if (block->condemned || !bit_test(trace->space->old, granule)) return;
    set_greying(&trace->marker, greying_for(trace, granule));
    marker_scan(&trace->marker, block, cell, from, to);
}

static void rescan_granule(struct trace *trace, const char *address) {
    char *cell = cell_at(trace->space, address);
    if (!cell || cell_is_doomed(trace->space, cell)) return;
    size_t from = (size_t)(address - cell);
    rescan(trace, block_of(trace->space, cell), cell, from, from + GRANULE);
}

/* Where every word is a slot, neighbouring cells are one range. Those that the cycle has passed go
 * together, and then the others, so that their references are claimed in full batches. */
static void rescan_words(struct trace *trace, const struct block *block, struct extent part,
                         size_t first, size_t end, struct marker *greying) {
    loam_tracer *tracer = &trace->marker.tracer;
    char *from = NULL, *to = NULL;
    FOR_EACH_BIT (granule, trace->space->old, first, end) {
        char *cell = granule_address(trace->space, granule);
        if (greying_for(trace, granule) != greying) continue;
        if (cell != to) {
            tracer_visit(tracer, from, to);
            set_greying(&trace->marker, greying);
            tracer->strength = block->kind->flags & LOAM_CONSERVATIVE ? AMBIGUOUS : EXACT;
            from = cell < part.low ? part.low : cell;
        }
        to = cell + block->cell_size < part.high ? cell + block->cell_size : part.high;
    }
    tracer_visit(tracer, from, to);
}

static void rescan_block(struct trace *trace, struct block *block, struct extent part) {
    struct space *space = trace->space;
    if (block->condemned) return;
    block_catch_up(space, block);
    size_t first, end;
    granules_around(space, block, part, &first, &end);
    if (block->kind->flags & KIND_EVERY_WORD) {
        rescan_words(trace, block, part, first, end, NULL);
        if (space->marking) rescan_words(trace, block, part, first, end, &trace->cycle.marker);
        return;
    }
    FOR_EACH_BIT (granule, space->old, first, end) {
        char *cell = granule_address(space, granule);
        rescan(trace, block, cell, cell < part.low ? (size_t)(part.low - cell) : 0,
               (size_t)(part.high - cell));
    }
}

/* Like the next function, it returns false if the allowance ran out. */
static bool rescan_in_pieces(struct trace *trace, struct block *block, struct extent rest) {
    while (rest.low < rest.high) {
        if (!allowance_lasts(&trace->allowance)) return false;
        size_t size = (size_t)(rest.high - rest.low);
        if (!block->kind->trace) size = min_size(size, BYTES_AT_A_TIME);
        rescan_block(trace, block, (struct extent){rest.low, rest.low + size});
        rest.low += size;
    }
    return true;
}

static bool rescan_log(struct trace *trace, const struct vec *log) {
    enum { AHEAD = 16, GRANULES_IN_A_CARD = 16 /* by what they cost */ };
    for (size_t index = 0, done = GRANULES_AT_A_TIME; index < log->count; index++, done++) {
        if (done >= GRANULES_AT_A_TIME) {
            if (!allowance_lasts(&trace->allowance)) return false;
            done = 0;
        }
        if (index + AHEAD < log->count) __builtin_prefetch(VEC_AT(log, char *, index + AHEAD));
        struct extent logged = logged_extent(VEC_AT(log, char *, index));
        if (logged.high - logged.low == GRANULE) {
            rescan_granule(trace, logged.low);
        } else if (block_of(trace->space, logged.low)->live) {
            rescan_block(trace, block_of(trace->space, logged.low), logged);
            done += GRANULES_IN_A_CARD;
        }
    }
    return true;
}

/* ---- Kinds with no barrier ---- */

static bool has_no_barrier(const struct kind *kind) {
    return kind && (kind->flags & (KIND_SCANNED | LOAM_BARRIERED)) == KIND_SCANNED;
}

static bool is_tracked(const struct kind *kind) {
    return has_no_barrier(kind) && (kind->flags & KIND_SELF_CONTAINED);
}

static void note_written(void *arg, char *start, char *end) {
    struct trace *trace = arg;
    if (!VEC_PUSH(&trace->written, struct extent, start, end)) trace->written_known = false;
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
static void protect_written(struct trace *trace) {
    struct extent part, pending = {0};
    VEC_FOREACH (struct extent, written, &trace->written) {
        for (struct extent rest = *written; next_written(trace->space, &rest, &part);) {
            if (part.low != pending.high) {
                if (pending.low) os_protect(&trace->record, pending.low, pending.high);
                pending.low = part.low;
            }
            pending.high = part.high;
        }
    }
    if (pending.low) os_protect(&trace->record, pending.low, pending.high);
}

/* ---- Cells that may still be initialised with plain stores ---- */

struct initialising_finder {
    loam_tracer tracer;
    struct trace *trace;
    const loam_thread *thread;
};

static void find_initialising(loam_tracer *tracer, loam_word_ *slot, loam_word_ *end) {
    const struct initialising_finder *finder = (struct initialising_finder *)tracer;
    struct trace *trace = finder->trace;
    const struct space *space = trace->space;
    unsigned barriered = KIND_SCANNED | LOAM_BARRIERED;
    for (; slot < end; slot++) {
        char *cell = cell_referred_to(space, read_slot(slot), ON_STACK);
        const struct block *block = cell ? block_of(space, cell) : NULL;
        if (!block || (block->kind->flags & barriered) != barriered ||
            (block->size_class == LARGE && !finder->thread->made_large))
            continue;
        /* While the heap is not aging, nothing records which of the old cells are new. */
        bool recent = !space->aging || !bit_test(space->old, granule_of(space, cell)) ||
                      registry_find(&trace->initialising[0], cell);
        if (recent && !registry_find(&trace->initialising[1], cell) &&
            !registry_add(&trace->initialising[1], cell))
            trace->world->log_lost = true;
    }
}

/* The thread may have put its new cell in a root or a field, to fetch it from there. */
static void find_initialising_for(struct initialising_finder *finder, const loam_thread *thread) {
    const struct allocator *allocator = &thread->allocator;
    size_t runs = allocator->space->kinds.count * LOAM_RUNS_PER_KIND_;
    finder->thread = thread;
    thread_visit_stacks(thread, &finder->tracer);
    tracer_visit(&finder->tracer, &thread->latest, &thread->latest + 1);
    for (size_t index = 0; index < min_size(runs, allocator->runs.count); index++) {
        uintptr_t next = (uintptr_t)VEC_AT(&allocator->runs, run, index).next, last = next - 1;
        if (next) tracer_visit(&finder->tracer, &last, &last + 1);
    }
}

/* ---- Conservative cells pin, and those being initialised are known by address ---- */

struct pinner {
    loam_tracer tracer;
    struct space *space;
};

static void pin_targets(loam_tracer *tracer, loam_word_ *slot, loam_word_ *end) {
    struct space *space = ((struct pinner *)tracer)->space;
    for (; slot < end; slot++) {
        char *cell = cell_referred_to(space, read_slot(slot), AMBIGUOUS);
        if (!cell || !block_of(space, cell)->evacuating) continue;
        bit_set(space->pinned, granule_of(space, cell));
        block_of(space, cell)->pinned = true;
    }
}

void incoming_pin(struct trace *trace) {
    struct space *space = trace->space;
    struct pinner pinner = {{.visit = pin_targets}, space};
    struct block *block;
    for (size_t index = 0; index < registry_count(&trace->initialising[1]); index++) {
        struct entry *entry = registry_at(&trace->initialising[1], index);
        block_of(space, entry->key)->pinned = true;
        tracer_visit(&pinner.tracer, &entry->key, &entry->key + 1);
    }
    if (!trace->marker.evacuating) return;
    VEC_FOREACH (struct kind *, kind, &space->kinds) {
        if (!*kind || !((*kind)->flags & LOAM_CONSERVATIVE)) continue;
        LIST_FOREACH (block, &(*kind)->blocks, kind_link)
            FOR_EACH_CELL (granule, space->allocated, space, block)
                kind_trace(*kind, granule_address(space, granule), block->cell_size, 0,
                           block->cell_size, &pinner.tracer);
    }
}

/* ---- One stop ---- */

bool incoming_is_much(const struct trace *trace) {
    const loam_thread *thread;
    size_t cards = 0;
    LIST_FOREACH (thread, &trace->world->threads, link) cards += thread->log.count;
    for (size_t index = 0; index < trace->space->young_count; index++) {
        const struct block *block = trace->space->young[index];
        if (block->size_class == LARGE && (block->kind->flags & KIND_SCANNED))
            cards += block->cell_size / CARD;
    }
    return cards > MANY_CARDS;
}

/* Those cells are known by address, so they stay put even while the heap is not yet aging. */
static bool initialising_matters(const struct trace *trace) {
    const struct plan *plan = &trace->plan;
    return (plan->whole ? plan->aging : trace->space->aging) ||
           (trace->world->barrier && (plan->evacuating || plan->sliding));
}

void incoming_prepare(struct trace *trace) {
    struct space *space = trace->space;
    struct initialising_finder finder = {{.visit = find_initialising}, trace, NULL};
    loam_thread *thread;
    LIST_FOREACH (thread, &trace->world->threads, link) {
        VEC_FOREACH (char *, entry, &thread->log) unlog_again(space, *entry);
        if (!thread->interrupted) thread->latest = NULL;
        if (thread->interrupted && !thread->gone && initialising_matters(trace))
            find_initialising_for(&finder, thread);
    }
    trace->written.count = 0;
    trace->written_known = trace->space->tracked;
    if (space->tracked && !os_each_written(&trace->record, space->extent, note_written, trace))
        trace->written_known = false;
}

/* Returns false to be given no more. */
typedef bool part_fn(struct trace *trace, struct block *block, struct extent part);

/* Finds the cells that were being initialised at the last stop, and that `still` are or are not. */
static bool each_initialising(struct trace *trace, bool still, part_fn *take) {
    const struct space *space = trace->space;
    for (size_t index = 0; index < registry_count(&trace->initialising[0]); index++) {
        const struct entry *entry = registry_at(&trace->initialising[0], index);
        char *cell = cell_at(space, entry->key);
        if (!cell || cell_is_doomed(space, cell) ||
            still != (registry_find(&trace->initialising[1], cell) != NULL))
            continue;
        struct block *block = block_of(space, cell);
        if (!take(trace, block, (struct extent){cell, cell + block->cell_size})) return false;
    }
    return true;
}

static bool each_unlogged(struct trace *trace, part_fn *take) {
    struct block *block;
    struct extent part;
    if (!each_initialising(trace, false, take)) return false;
    if (!trace->written_known) return true;
    VEC_FOREACH (struct extent, written, &trace->written)
        for (struct extent rest = *written; (block = next_written(trace->space, &rest, &part));)
            if (!take(trace, block, part)) return false;
    return true;
}

static bool rescan_written(struct trace *trace) {
    const struct increment *increment;
    const loam_thread *thread;
    LIST_FOREACH (thread, &trace->world->threads, link)
        if (!rescan_log(trace, &thread->log)) return false;
    TAILQ_FOREACH (increment, &trace->space->increments, link)
        if (increment->condemned && !rescan_log(trace, &increment->remembered)) return false;
    return each_unlogged(trace, rescan_in_pieces);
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

void incoming_visit_untracked(struct trace *trace) {
    struct marker *greying = begin_rescanning(&trace->marker);
    struct block *block;
    each_initialising(trace, true, rescan_in_pieces);
    VEC_FOREACH (struct kind *, kind, &trace->space->kinds) {
        if (!has_no_barrier(*kind) || (trace->written_known && is_tracked(*kind))) continue;
        LIST_FOREACH (block, &(*kind)->blocks, kind_link)
            rescan_block(trace, block, block_extent(block));
    }
    end_rescanning(&trace->marker, greying);
}

bool incoming_visit_written(struct trace *trace) {
    struct marker *greying = begin_rescanning(&trace->marker);
    bool finished = rescan_written(trace);
    end_rescanning(&trace->marker, greying);
    return finished;
}

/* Young blocks are passed on whole. */
static bool pass_on(struct trace *trace, struct block *block, struct extent part) {
    if (block->live && !block->young_index) cycle_scan_later(trace, part);
    return true;
}

void incoming_pass_on(struct trace *trace) {
    const loam_thread *thread;
    LIST_FOREACH (thread, &trace->world->threads, link)
        VEC_FOREACH (char *, entry, &thread->log)
            pass_on(trace, block_of(trace->space, *entry), logged_extent(*entry));
    each_unlogged(trace, pass_on);
}

void incoming_forget(struct trace *trace) {
    loam_thread *thread;
    LIST_FOREACH (thread, &trace->world->threads, link) vec_clear(&thread->log);
    struct registry spent = trace->initialising[0];
    trace->initialising[0] = trace->initialising[1];
    trace->initialising[1] = spent;
    registry_clear(&trace->initialising[1]);
    if (trace->written_known) protect_written(trace);
}
