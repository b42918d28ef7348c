/* Each step first drains the marker and then goes down a list or a table, so the work can pause
 * anywhere. A cycle does it while the program runs, since what it changes is already unreachable.
 */
#include "weak/weak.h"

#include "heap/mixed.h"

/* Each misses the cache a few times, so this many take some microseconds. */
enum { STEPS_BETWEEN_CHECKS = 64 };

/* In small cells scanned: it misses the cache on itself, its key and a table, with no prefetching.
 */
enum { WORK_OF_A_WEAK_CELL = 6 };

struct candidate {
    char *cell;
    enum finalizer_order order;
    bool due;
};

/* Cells that are to have their kind's destructor queued. They mostly die together. */
struct doomed {
    size_t word;    /* of a bitmap */
    uint64_t cells; /* in that word */
};

static bool may_go_on(struct marker *marker, size_t progress) {
    return progress % STEPS_BETWEEN_CHECKS || !marker->proceed || marker->proceed(marker);
}

/* ---- Weak cells ---- */

static void keep_weak_cell(struct marker *marker, loam_weak *weak) {
    marker_visit(marker, &weak->key, EXACT);
    marker_visit(marker, &weak->value, EXACT);
}

/* Waking by key makes a chain of ephemerons cost linear time, in whatever order it is found. */
static void consider(struct marker *marker, struct weak_pass *pass, loam_weak *weak) {
    char *key = marker_dead_key(marker, weak);
    bool is_ephemeron = block_of(marker->space, weak)->kind->id == KIND_EPHEMERON;
    /* A weak reference that only finalizers reach is cleared with the ephemerons. */
    struct vec *pending = is_ephemeron || pass->step ? &pass->ephemerons : &pass->references;
    if (!key || !VEC_PUSH(pending, loam_weak *, weak) ||
        (PEEK(weak->value) && !marker_await(marker, key, (struct waiter){.what = weak})))
        keep_weak_cell(marker, weak);
}

bool weak_close(struct weak_pass *pass) {
    struct marker *marker = pass->marker;
    if (!marker->may_wait) slots_weigh(pass);
    for (size_t progress = 1; marker_drain(marker); progress++) {
        if (marker->woken) {
            struct waiter waiter = VEC_AT(&marker->waiters, struct waiter, marker->woken - 1);
            marker->woken = waiter.next;
            if (waiter.is_word)
                marker_visit(marker, &waiter.what, EXACT);
            else if (space_holds(marker->space, waiter.what))
                keep_weak_cell(marker, waiter.what);
            else
                fiber_end_wait(pass, waiter.what);
        } else if (marker->discovered.count) {
            consider(marker, pass,
                     VEC_AT(&marker->discovered, loam_weak *, --marker->discovered.count));
        } else if (!pass->fibers.count || !fibers_scan_reached(pass)) {
            return true;
        }
        POKE(marker->work, marker->work + WORK_OF_A_WEAK_CELL);
        if (!may_go_on(marker, progress)) break;
    }
    return false;
}

/* ---- The steps ---- */

static void clear_if_dead(struct marker *marker, loam_weak *weak) {
    if (marker_dead_key(marker, weak))
        *weak = (loam_weak){0};
    else
        marker_visit(marker, &weak->key, EXACT);
}

static void clear_reference(struct weak_pass *pass, size_t index) {
    clear_if_dead(pass->marker, VEC_AT(&pass->references, loam_weak *, index));
}

static void clear_ephemeron(struct weak_pass *pass, size_t index) {
    clear_if_dead(pass->marker, VEC_AT(&pass->ephemerons, loam_weak *, index));
}

static void clear_weak_slots(struct weak_pass *pass, size_t index) {
    slots_clear(pass, index, false);
}

static void clear_all_slots(struct weak_pass *pass, size_t index) {
    slots_clear(pass, index, true);
}

static bool find_candidate(void *arg, struct registry *shard, void *finalizer) {
    struct weak_pass *pass = arg;
    const struct entry *entry = finalizer;
    (void)shard;
    if (marker_is_dead(pass->marker, entry->key) &&
        !VEC_PUSH(&pass->candidates, struct candidate, .cell = entry->key, .order = entry->extra))
        marker_keep(pass->marker, entry->key);
    return may_go_on(pass->marker, ++pass->entries_seen);
}

/* A stop's white cells are all in young blocks. */
static const struct block *block_at(const struct marker *marker, size_t index) {
    const struct space *space = marker->space;
    return marker->role == MARKER_OF_STOP ? space->young[index] : &space->blocks[index];
}

/* It joins others that are claimed together. A step catches up before it ends or pauses. */
static void resurrect(struct marker *marker, char *cell) {
    marker->postponing = true;
    marker_keep(marker, cell);
    marker->postponing = false;
}

/* Without memory, a destructor waits for a later collection. */
static void find_destructible(struct weak_pass *pass, size_t index) {
    struct marker *marker = pass->marker;
    const struct space *space = marker->space;
    const struct block *block = block_at(marker, index);
    if (!block->kind || !block->kind->destructor) return;
    size_t end = (block_last_granule(space, block) + 63) / 64;
    for (size_t word = block_first_granule(space, block) / 64; word < end; word++) {
        uint64_t cells = marker->view.white[word];
        if (mode_evacuates(marker->view.mode)) cells &= ~space->moved[word];
        cells = destructors_next_among(pass->attachments, block, word, cells);
        if (cells) (void)VEC_PUSH(&pass->doomed, struct doomed, word, cells);
        for (; cells; cells &= cells - 1)
            resurrect(marker, granule_address(space, word * 64 + (size_t)__builtin_ctzll(cells)));
    }
}

struct self_filter {
    loam_tracer tracer;
    struct marker *marker;
    const char *cell;
};

static void visit_others(loam_tracer *tracer, loam_word_ *slot, loam_word_ *end) {
    const struct self_filter *filter = (struct self_filter *)tracer;
    for (; slot < end; slot++)
        if (cell_referred_to(filter->marker->space, read_slot(slot), tracer->strength) !=
            filter->cell)
            marker_visit(filter->marker, slot, tracer->strength);
}

static bool visit_live_value(loam_tracer *tracer, struct weak_slot slot) {
    struct marker *marker = ((struct self_filter *)tracer)->marker;
    char *key = cell_referred_to(marker->space, read_slot(slot.key), EXACT);
    struct self_filter exact = *(struct self_filter *)tracer;
    exact.tracer.strength = EXACT;
    if (slot.value && (!key || !marker_is_dead(marker, key)))
        visit_others(&exact.tracer, slot.value, slot.value + 1);
    return false;
}

/* What is dead before resurrection, less what is dead after it, is kept only for finalizers. */
static size_t dead_bytes(const struct marker *marker, size_t index) {
    const struct space *space = marker->space;
    const struct block *block = block_at(marker, index);
    if (!block->kind) return 0;
    if (block->mixed) return mixed_bytes_in(space, block, marker->view.white);
    size_t first = block_first_granule(space, block), end = block_last_granule(space, block);
    size_t cells = bits_count(marker->view.white, first, end);
    if (block->evacuating) cells -= bits_count(space->moved, first, end);
    return cells * block->cell_size;
}

static void count_dead(struct weak_pass *pass, size_t index) {
    pass->resurrected += dead_bytes(pass->marker, index);
}

static void count_still_dead(struct weak_pass *pass, size_t index) {
    pass->resurrected -= min_size(dead_bytes(pass->marker, index), pass->resurrected);
}

/* What an ordered candidate refers to has to wait for it. */
static void keep_what_follows(struct weak_pass *pass, size_t index) {
    const struct candidate *candidate = &VEC_AT(&pass->candidates, struct candidate, index);
    if (!is_ordered(candidate->order) || !marker_is_dead(pass->marker, candidate->cell)) return;
    const struct block *block = block_of(pass->marker->space, candidate->cell);
    struct self_filter filter = {
        {.visit = visit_others, .visit_weak = visit_live_value}, pass->marker, candidate->cell};
    size_t size = cell_size_at(pass->marker->space, block, candidate->cell);
    kind_trace(block->kind, candidate->cell, size, 0, size,
               candidate->order == ORDERED ? &filter.tracer : &pass->marker->tracer);
}

/* Keeping a cell marks nothing else until the next step, so the decisions are independent. */
static void decide(struct weak_pass *pass, size_t index, bool last) {
    struct candidate *candidate = &VEC_AT(&pass->candidates, struct candidate, index);
    if ((candidate->order >= UNREACHABLE) != last) return;
    candidate->due = marker_is_dead(pass->marker, candidate->cell);
    if (candidate->due) resurrect(pass->marker, candidate->cell);
}

static void decide_first(struct weak_pass *pass, size_t index) {
    decide(pass, index, false);
}

static void decide_last(struct weak_pass *pass, size_t index) {
    decide(pass, index, true);
}

/* Without memory for the queue, the finalizer waits for a later collection. */
static void queue_if_due(struct weak_pass *pass, size_t index) {
    const struct candidate *candidate = &VEC_AT(&pass->candidates, struct candidate, index);
    if (candidate->due)
        finalizer_make_due_for(pass->attachments, candidate->cell, !pass->marker->beside_program);
}

static void queue_destructors(struct weak_pass *pass, size_t index) {
    const struct doomed *doomed = &VEC_AT(&pass->doomed, struct doomed, index);
    destructors_make_due(pass->attachments, doomed->word, doomed->cells);
}

static void retire_fiber(struct weak_pass *pass, size_t index) {
    fiber_retire(&pass->roots->world->fibers, VEC_AT(&pass->fibers, loam_fiber *, index));
    pass->fibers.count = index;
}

enum step {
    CLEAR_REFERENCES,
    CLEAR_WEAK_SLOTS,
    FIND_CANDIDATES,
    COUNT_DEAD,
    KEEP_WHAT_FOLLOWS,
    DECIDE_FIRST,
    DECIDE_LAST,
    FIND_DESTRUCTIBLE,
    CLEAR_EPHEMERONS,
    CLEAR_ALL_SLOTS,
    COUNT_STILL_DEAD,
    RETIRE_FIBERS,
    RETIRE_SETTLED_FIBERS,
    QUEUE_FINALIZERS,
    QUEUE_DESTRUCTORS,
    FOLLOW_FINALIZERS,
    FOLLOW_IDENTITIES,
    STEP_COUNT
};

static struct shards *table_of_step(const struct weak_pass *pass) {
    return pass->step == FOLLOW_IDENTITIES ? &pass->attachments->identities
                                           : &pass->attachments->finalizers;
}

static bool follow(void *arg, struct registry *shard, void *entry) {
    struct weak_pass *pass = arg;
    char *cell = ((struct entry *)entry)->key;
    if (marker_has_moved(pass->marker, cell))
        shards_rekey(table_of_step(pass), shard, entry, forwarded(cell));
    else if (marker_is_dead(pass->marker, cell))
        registry_remove(shard, entry);
    return may_go_on(pass->marker, ++pass->entries_seen);
}

/* The steps that go through a table have none. */
static void (*const actions[STEP_COUNT])(struct weak_pass *, size_t) = {clear_reference,
                                                                        clear_weak_slots,
                                                                        NULL,
                                                                        count_dead,
                                                                        keep_what_follows,
                                                                        decide_first,
                                                                        decide_last,
                                                                        find_destructible,
                                                                        clear_ephemeron,
                                                                        clear_all_slots,
                                                                        count_still_dead,
                                                                        retire_fiber,
                                                                        fibers_retire_settled,
                                                                        queue_if_due,
                                                                        queue_destructors};

struct span {
    size_t low, high;
};

/* A minor collection needs only the unsettled entries, and a cycle only the settled ones. */
static enum weak_progress walk_table(struct weak_pass *pass) {
    enum part part = pass->marker->role == MARKER_OF_CYCLE ? SETTLED_PART
                     : pass->nursery_only                  ? UNSETTLED_PART
                                                           : BOTH_PARTS;
    if (pass->step == FOLLOW_FINALIZERS && !mode_evacuates(pass->marker->view.mode))
        return WEAK_DONE;
    bool done = shards_walk(table_of_step(pass), part, &pass->cursor,
                            pass->step == FIND_CANDIDATES ? find_candidate : follow, pass);
    return done ? WEAK_DONE : WEAK_PAUSED;
}

static struct span step_span(struct weak_pass *pass) {
    const struct marker *marker = pass->marker;
    const struct fibers *fibers = &pass->roots->world->fibers;
    size_t holders = marker->holders.parts.count + marker->holders.in_roots;
    switch (pass->step) {
    case CLEAR_WEAK_SLOTS: /* unless something may be resurrected, one pass will do for both sorts
                            */
        return (struct span){
            0, marker->holders.any_plain && attachments_may_resurrect(pass->attachments) ? holders
                                                                                         : 0};
    case CLEAR_ALL_SLOTS:
        return (struct span){0, holders};
    case COUNT_DEAD:
    case COUNT_STILL_DEAD:
    case FIND_DESTRUCTIBLE:
        if (!pass->attachments->has_destructors &&
            (pass->step == FIND_DESTRUCTIBLE || !pass->candidates.count))
            return (struct span){0};
        return (struct span){0, marker->role == MARKER_OF_STOP ? marker->space->young_count
                                                               : marker->space->block_count};
    case QUEUE_DESTRUCTORS:
        return (struct span){0, pass->doomed.count};
    case RETIRE_FIBERS:
        return (struct span){0, pass->fibers.count};
    case RETIRE_SETTLED_FIBERS:
        if (marker->role == MARKER_OF_STOP || !fibers->any_awaited) return (struct span){0};
        return (struct span){0, fibers->settled};
    case CLEAR_REFERENCES:
        return (struct span){0, pass->references.count};
    case CLEAR_EPHEMERONS:
        return (struct span){0, pass->ephemerons.count};
    default:
        return (struct span){0, pass->candidates.count};
    }
}

static enum weak_progress drain(struct weak_pass *pass) {
    if (!weak_close(pass)) return WEAK_PAUSED;
    return marker_needs_stop(pass->marker) ? WEAK_NEEDS_STOP : WEAK_DONE;
}

static enum weak_progress begin_step(struct weak_pass *pass) {
    enum weak_progress progress = drain(pass);
    if (progress != WEAK_DONE) return progress;
    if (pass->step == CLEAR_REFERENCES)
        observers_notify(pass->observers, PHASE_MARKED, pass->marker);
    if (pass->step == CLEAR_EPHEMERONS) {
        observers_notify(pass->observers, PHASE_RESURRECTED, pass->marker);
        if ((progress = drain(pass)) != WEAK_DONE) return progress;
    }
    pass->begun = true;
    pass->cursor = SIZE_MAX;
    return WEAK_DONE;
}

/* Only these steps run callbacks other than through the marker. The program may write a weak slot
 * at any time, so none is cleared beside it. */
static bool next_action_needs_stop(const struct weak_pass *pass) {
    if (!pass->marker->beside_program) return false;
    if (pass->step == CLEAR_WEAK_SLOTS || pass->step == CLEAR_ALL_SLOTS) return true;
    if (pass->step != KEEP_WHAT_FOLLOWS) return false;
    const struct candidate *next = &VEC_AT(&pass->candidates, struct candidate, pass->cursor - 1);
    return is_ordered(next->order) &&
           marker_must_defer(pass->marker, block_of(pass->marker->space, next->cell)->kind);
}

/* Each action of these goes through a page or a block. */
static bool takes_long(enum step step) {
    return step == CLEAR_WEAK_SLOTS || step == CLEAR_ALL_SLOTS || step == FIND_DESTRUCTIBLE;
}

static enum weak_progress take_step(struct weak_pass *pass) {
    if (!actions[pass->step]) return walk_table(pass);
    struct span span = step_span(pass);
    for (pass->cursor = min_size(pass->cursor, span.high); pass->cursor > span.low;) {
        if (next_action_needs_stop(pass)) return WEAK_NEEDS_STOP;
        actions[pass->step](pass, --pass->cursor);
        if (!may_go_on(pass->marker, takes_long(pass->step) ? 0 : pass->cursor + 1))
            return WEAK_PAUSED;
    }
    return WEAK_DONE;
}

enum weak_progress weak_finish(struct weak_pass *pass) {
    for (; pass->step < STEP_COUNT; pass->step++, pass->begun = false) {
        enum weak_progress progress = pass->begun ? WEAK_DONE : begin_step(pass);
        if (progress == WEAK_DONE) progress = take_step(pass);
        marker_catch_up(pass->marker);
        if (progress != WEAK_DONE) return progress;
    }
    finalizers_note_resurrected(pass->attachments, pass->resurrected);
    return WEAK_DONE;
}

bool weak_is_resurrecting(const struct weak_pass *pass) {
    return pass->step < CLEAR_EPHEMERONS || (pass->step == CLEAR_EPHEMERONS && !pass->begun);
}

bool weak_may_have_resurrected(const struct weak_pass *pass) {
    return pass->step >= FIND_CANDIDATES;
}

void weak_reset(struct weak_pass *pass) {
    marker_reset(pass->marker);
    vec_clear(&pass->references);
    vec_clear(&pass->ephemerons);
    vec_clear(&pass->candidates);
    vec_clear(&pass->doomed);
    vec_clear(&pass->fibers);
    pass->resurrected = 0;
    pass->waiting_fibers = 0;
    pass->step = 0;
    pass->begun = false;
}

void weak_destroy(struct weak_pass *pass) {
    vec_free(&pass->references);
    vec_free(&pass->ephemerons);
    vec_free(&pass->candidates);
    vec_free(&pass->doomed);
    vec_free(&pass->fibers);
}
