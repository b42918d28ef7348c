/* Roots as libgc has them: ranges, exclusions, a filter on libraries, and a procedure that pushes.
 *
 * That procedure runs exactly once in a stop, since programs lock and unlock in it. Whoever visits
 * the roots again in the same stop, to verify or to slide, gets a record of what it pushed. */
#include "base/error.h"
#include "libgc/adaptor.h"

static struct vec exclusions; /* struct extent: in order, and apart */

static enum { NOT_WANTED, WANTED, PUSHING, PUSHED } others;
static bool records;             /* somebody will visit the roots again in this stop */
static struct vec pushed_ranges; /* struct extent */
static struct vec pushed_words;  /* uintptr_t: from ranges that may not last */

/* ---- Static data and ranges ---- */

static size_t first_exclusion_reaching(const char *address) {
    size_t low = 0, high = exclusions.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (VEC_AT(&exclusions, struct extent, middle).high < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool is_scanned(const struct segment *segment) {
    return !gc.filter ||
           gc.filter(segment->object, segment->start, (size_t)(segment->end - segment->start));
}

/* The library's own data, which in a static link lies among the program's. See cmake/libgc.ld. */
extern __attribute__((visibility("hidden"))) char gc_data_start[], gc_data_end[], gc_bss_start[],
    gc_bss_end[];

static void visit_unless_own(loam_tracer *tracer, char *from, char *to) {
    const struct extent own[] = {{gc_data_start, gc_data_end}, {gc_bss_start, gc_bss_end}};
    for (size_t i = 0; i < sizeof own / sizeof *own; i++) {
        if (own[i].high <= from || own[i].low >= to) continue;
        tracer_visit(tracer, from, own[i].low);
        from = own[i].high;
    }
    tracer_visit(tracer, from, to);
}

static void visit_range(loam_tracer *tracer, struct extent range) {
    for (size_t i = first_exclusion_reaching(range.low); i < exclusions.count; i++) {
        struct extent excluded = VEC_AT(&exclusions, struct extent, i);
        if (excluded.low >= range.high) break;
        visit_unless_own(tracer, range.low, excluded.low);
        range.low = excluded.high;
    }
    visit_unless_own(tracer, range.low, range.high);
}

void GC_exclude_static_roots(void *low, void *high) {
    if (low >= high) return;
    struct extent added = {(char *)round_down((uintptr_t)low, WORD),
                           (char *)round_up((uintptr_t)high, WORD)};
    LOCK_SCOPE();
    if (!vec_reserve(&exclusions, (exclusions.count + 1) * sizeof added))
        gc_abort("out of memory for an exclusion");
    struct extent *all = exclusions.items;
    size_t first = first_exclusion_reaching(added.low), end = first;
    for (; end < exclusions.count && all[end].low <= added.high; end++) {
        if (all[end].low < added.low) added.low = all[end].low;
        if (all[end].high > added.high) added.high = all[end].high;
    }
    memmove(all + first + 1, all + end, (exclusions.count - end) * sizeof added);
    all[first] = added;
    exclusions.count += first + 1 - end;
}

void GC_clear_exclusion_table(void) {
    LOCK_SCOPE();
    exclusions.count = 0;
}

void GC_register_has_static_roots_callback(GC_has_static_roots_func filter) {
    LOCK_SCOPE();
    gc.filter = filter;
}

void GC_add_roots(void *low, void *high) {
    struct roots *roots = &gc_heap()->roots;
    char *start = (char *)round_up((uintptr_t)low, WORD);
    char *end = (char *)round_down((uintptr_t)high, WORD);
    LOCK_SCOPE();
    const struct root_range *known = registry_find(&roots->ranges, start);
    if (start >= end || (known && known->end >= end)) return;
    if (!roots_add_range(roots, start, end, AMBIGUOUS)) gc_abort("out of memory for a root");
}

/* Looks up each word of the region or goes through the table, whichever is shorter. */
void GC_remove_roots(void *low, void *high) {
    if (low >= high || !gc_heap_if_any()) return;
    LOCK_SCOPE();
    struct registry *ranges = &gc.heap->roots.ranges;
    char *start = (char *)round_up((uintptr_t)low, WORD);
    size_t words = ((uintptr_t)high - (uintptr_t)low) / WORD, count = registry_count(ranges);
    for (size_t i = min_size(words, count); i-- > 0;) {
        struct root_range *range =
            words < count ? registry_find(ranges, start + i * WORD) : registry_at(ranges, i);
        if (range && range->entry.key >= low && range->end <= (char *)high)
            registry_remove(ranges, range);
    }
}

void GC_clear_roots(void) {
    struct roots *roots = &gc_heap()->roots;
    LOCK_SCOPE();
    registry_clear(&roots->ranges);
}

static void find_segment(void *pointer) {
    const void **address = pointer;
    VEC_FOREACH (struct segment, segment, &gc.heap->roots.segments.data)
        if (extent_holds((struct extent){segment->start, segment->end}, *address) &&
            !segment->ignored)
            return;
    *address = NULL;
}

/* Whether it is in static data that Loam found by itself. */
int GC_is_tmp_root(void *address) {
    struct roots *roots = &gc_heap()->roots;
    LOCK_SCOPE();
    gc_apply_settings();
    return gc.heap->config.statics && roots_hold(roots, find_segment, &address) && address;
}

/* ---- What the program pushes ---- */

/* In bytes scanned: it misses the caches and the TLB, however short it is. */
enum { COST_OF_A_STACK = 512 };

void gc_push_nothing(void) {}

static void visit_as(loam_tracer *tracer, enum strength strength, const void *low,
                     const void *high) {
    enum strength outer = tracer->strength;
    tracer->strength = strength;
    tracer_visit(tracer, low, high);
    tracer->strength = outer;
}

/* A record that lacks memory can only make a check see too few roots. */
void GC_push_all(void *low, void *high) {
    if (!gc_tracer) return;
    visit_as(gc_tracer, AMBIGUOUS, low, high);
    if (others == PUSHING && records) (void)VEC_PUSH(&pushed_ranges, struct extent, low, high);
}

void GC_push_all_eager(void *low, void *high) {
    if (!gc_tracer) return;
    visit_as(gc_tracer, ON_STACK, low, high);
    gc_tracer->reported += COST_OF_A_STACK;
    if (others != PUSHING || !records) return;
    for (uintptr_t at = round_up((uintptr_t)low, WORD); at + WORD <= (uintptr_t)high; at += WORD) {
        uintptr_t word = os_initialised(read_slot((const loam_word_ *)at));
        if (space_holds(&gc.heap->space, decode_slot(&gc.heap->space, word, ON_STACK)))
            (void)VEC_PUSH(&pushed_words, uintptr_t, word);
    }
}

void GC_push_conditional(void *low, void *high, int all) {
    (void)all;
    GC_push_all(low, high);
}

/* The tables of finalizers are roots whatever the program does. */
void GC_push_finalizer_structures(void) {}

bool gc_push_cell(const void *cell) {
    GC_push_all_eager((void *)&cell, (void *)(&cell + 1));
    return gc_tracer != NULL;
}

static void call_procedure(loam_tracer *tracer) {
    GC_push_other_roots_proc push = PEEK(GC_push_other_roots);
    gc_tracer = tracer;
    gc_push_corrected_stacks();
    if (push) push();
    gc_tracer = NULL;
}

static void push_others(loam_tracer *tracer) {
    others = PUSHING;
    records = gc.heap->config.verify || space_usage(&gc.heap->space, LOAM_MOVABLE, 0).block_bytes;
    call_procedure(tracer);
    others = PUSHED;
}

static void visit_others(loam_tracer *tracer, void *data) {
    (void)data;
    gc_visit_toggles(tracer);
    gc_visit_thread_results(tracer);
    if (others == WANTED) {
        push_others(tracer);
        return;
    }
    VEC_FOREACH (struct extent, range, &pushed_ranges)
        visit_as(tracer, AMBIGUOUS, range->low, range->high);
    VEC_FOREACH (uintptr_t, word, &pushed_words) tracer_visit(tracer, word, word + 1);
}

void gc_expect_other_roots(void) {
    others = WANTED;
}

void gc_finish_other_roots(void) {
    if (others == WANTED) push_others(NULL);
    others = NOT_WANTED;
    vec_clear(&pushed_ranges);
    vec_clear(&pushed_words);
}

/* ---- Snapshots ---- */

static bool snapshot_owes_push;

/* The start callback comes first, as in a collection: Crystal takes a lock there, and gives it up
 * once it has pushed. A program that has disabled collection may be in no state to push. */
static bool begin_snapshot(void) {
    GC_push_other_roots_proc push = PEEK(GC_push_other_roots);
    if (!push || push == gc_push_nothing || GC_is_disabled()) return false;
    gc.busy = snapshot_owes_push = true;
    if (gc.on_start) gc.on_start();
    return true;
}

static void push_for_snapshot(loam_tracer *tracer) {
    snapshot_owes_push = false;
    call_procedure(tracer);
}

static void end_snapshot(void) {
    if (snapshot_owes_push) push_for_snapshot(NULL);
    gc.busy = false;
}

bool gc_start_roots(loam_heap *heap) {
    static const struct root_pusher pusher = {begin_snapshot, push_for_snapshot, end_snapshot};
    heap->snapshots.pusher = &pusher;
    heap->roots.is_scanned = is_scanned;
    heap->roots.visit_range = visit_range;
    if (roots_add_callback(&heap->roots, visit_others, NULL, ON_STACK)) return true;
    set_error("out of memory for a heap");
    return false;
}
