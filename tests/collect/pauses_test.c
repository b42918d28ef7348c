/* Marking in steps and beside the program. These tests count work, and never time it: a slower
 * machine only does less in each pause. */
#include "support/objects.h"

enum { LONG = 400000 };

/* How many objects of a counting kind are traced between one pause's end and the next. */
struct meter {
    size_t traced, before, most;
};

static void read_meter(const loam_event *event, void *data) {
    struct meter *meter = data;
    if (event->type != LOAM_EVENT_PAUSE) return;
    if (meter->traced - meter->before > meter->most) meter->most = meter->traced - meter->before;
    meter->before = meter->traced;
}

static void start_meter(struct fixture *f, struct meter *meter) {
    *meter = (struct meter){0};
    loam_on_event(f->heap, read_meter, meter);
}

static void run_cycles(struct fixture *f, uint64_t count) {
    for (uint64_t end = stats_of(f).full_collections + count; stats_of(f).full_collections < end;)
        churn_old(f, 64 * KIB);
}

static void idle_steps_finish_a_cycle(struct fixture *f) {
    open_exact(f, "");
    node *list = new_list(f, LONG / 2);
    LOAM_LOCAL(f->self, list);
    loam_weak *weak = loam_weak_new(f->self, list);
    LOAM_LOCAL(f->self, weak);
    loam_collect(f->self, LOAM_FULL);
    list = list->next;
    start_cycle(f);
    uint64_t full = stats_of(f).full_collections;
    while (loam_step(f->self, 20000)) continue;
    assert_int_equal(stats_of(f).full_collections, full + 1);
    assert_null(loam_weak_get(f->self, weak, NULL));
    assert_true(list_is_whole(list, LONG / 2 - 1));
}

static void a_step_with_nothing_to_do_says_so(struct fixture *f) {
    open_exact(f, "");
    loam_collect(f->self, LOAM_FULL);
    assert_false(loam_step(f->self, 1000000));
    assert_int_equal(stats_of(f).full_collections, 1);
}

static void a_long_list_and_a_large_array_are_marked_in_slices(struct fixture *f) {
    open_exact(f, "pause=100us,growth=1.3");
    static struct meter meter;
    loam_kind counted = counting_kind(f, LOAM_CONCURRENT, &meter.traced);
    array *wide = new_array(f, LONG);
    LOAM_LOCAL(f->self, wide);
    for (long i = 1; i < LONG; i++) LOAM_STORE(f->self, wide, at[i], new_node_of(f, counted, i));
    LOAM_STORE(f->self, wide, at[0], new_list_of(f, counted, LONG));
    loam_collect(f->self, LOAM_FULL);
    start_meter(f, &meter);
    run_cycles(f, 1);
    assert_true(meter.traced >= 2 * LONG - 1);
    assert_in_range(meter.most, 1, LONG / 2);
}

/* Rule 6. The list is only weakly reachable as the cycle starts, so the last pause finds it. */
static void the_last_pause_of_a_cycle_has_a_budget(struct fixture *f) {
    open_exact(f, "pause=100us,growth=1.3");
    static struct meter meter;
    node *ballast = new_list(f, LONG);
    LOAM_LOCAL(f->self, ballast);
    node *list = new_list_of(f, counting_kind(f, LOAM_CONCURRENT, &meter.traced), LONG);
    LOAM_LOCAL(f->self, list);
    loam_weak *weak = loam_weak_new(f->self, list);
    LOAM_LOCAL(f->self, weak);
    loam_collect(f->self, LOAM_FULL);
    list = NULL;
    start_meter(f, &meter);
    start_cycle(f);
    list = loam_weak_get(f->self, weak, NULL);
    do meter.before = meter.traced; /* idle time is no pause */
    while (loam_step(f->self, 1000));
    assert_list(f, list, LONG);
    assert_in_range(meter.most, 1, LONG / 2);
}

/* Rule 6. */
static void threads_that_outrun_the_marker_help_it(struct fixture *f) {
    open_exact(f, "pause=100us,growth=1.5");
    node *list = new_list(f, NODES_IN(8 * MIB));
    LOAM_LOCAL(f->self, list);
    for (int i = 0; i < 256; i++) churn_old(f, 256 * KIB);
    assert_in_range(stats_of(f).peak_heap_bytes, 8 * MIB, 20 * MIB);
    assert_true(list_is_whole(list, NODES_IN(8 * MIB)));
}

/* Rule 5. Old nodes at the far end of a long list are moved, one at a time, behind young ones at
 * its near end, which the marker has passed. Only a minor collection can tell it of them. */
static void a_minor_during_a_cycle_greys_old_targets(struct fixture *f) {
    open_exact(f, "pause=100us,growth=1.3");
    enum { VICTIMS = 64 };
    loam_kind fixed = LOAM_KIND(f->heap, LOAM_BARRIERED, node, next, other);
    node *head = new_list_of(f, fixed, LONG / 2), *tail = head;
    LOAM_LOCAL(f->self, head);
    while (tail->next) tail = tail->next;
    LOAM_STORE(f->self, tail, other, new_list(f, VICTIMS));
    loam_collect(f->self, LOAM_FULL);
    for (long i = VICTIMS; i > 0; i--) {
        if (i % 16 == 0) start_cycle(f);
        loam_step(f->self, 1000);
        node *wrapper = new_node(f, i), *victim = tail->other;
        LOAM_INIT(f->self, wrapper, other, victim);
        LOAM_INIT(f->self, wrapper, next, head->other);
        LOAM_STORE(f->self, head, other, wrapper);
        LOAM_STORE(f->self, tail, other, victim->next);
        LOAM_STORE(f->self, victim, next, NULL);
        loam_collect(f->self, LOAM_MINOR);
        if (i % 16 == 1) finish_cycle(f);
    }
    for (node *wrapper = head->other; wrapper; wrapper = wrapper->next)
        assert_node(f, wrapper->other, wrapper->value);
}

/* Fills an array that is far larger than the nursery with young objects, and has them collected
 * because the nursery is full. Returns how many of them any one pause traced. */
static size_t traced_of_a_flood(struct fixture *f, bool array_is_old) {
    open_exact(f, "pause=100us,nursery=32m,min-heap=256m");
    static struct meter meter;
    loam_kind counted = counting_kind(f, LOAM_CONCURRENT, &meter.traced);
    array *wide = array_is_old ? new_array(f, LONG) : NULL;
    LOAM_LOCAL(f->self, wide);
    loam_collect(f->self, LOAM_FULL);
    start_meter(f, &meter);
    if (!wide) wide = new_array(f, LONG);
    for (long i = 0; i < LONG; i++) LOAM_STORE(f->self, wide, at[i], new_node_of(f, counted, i));
    for (uint64_t seen = stats_of(f).collections; stats_of(f).collections == seen;) churn(f, MIB);
    size_t most = meter.most;
    collect_every_way(f);
    for (long i = 0; i < LONG; i++) assert_node(f, wide->at[i], i);
    return most;
}

/* Rule 6. */
static void a_minor_gives_up_on_a_large_young_array(struct fixture *f) {
    assert_in_range(traced_of_a_flood(f, false), 0, LONG / 2);
}

static void a_minor_gives_up_on_a_long_log(struct fixture *f) {
    assert_in_range(traced_of_a_flood(f, true), 0, LONG / 2);
}

/* Leaves one node in eight of a list, and steps until the sparse blocks are being emptied. */
static void begin_evacuating(struct fixture *f, node **list) {
    *list = new_list(f, 2 * LONG);
    loam_collect(f->self, LOAM_FULL);
    for (node *each = *list; each; each = each->next)
        for (int i = 0; i < 7; i++) LOAM_STORE(f->self, each, next, each->next->next);
    loam_collect(f->self, LOAM_FULL);
    assert_non_null(loam_alloc(f->self, LOAM_BYTES, 40 * MIB)); /* which makes a cycle worthwhile */
    assert_true(loam_step(f->self, 1));
    while (!stats_of(f).moved_bytes) assert_true(loam_step(f->self, 1));
}

/* Rule 8. An array that a minor collection has no time for is the only way to the sparse blocks. */
static void a_large_young_array_puts_evacuation_off(struct fixture *f) {
    enum { NODES = LONG / 4, SLOTS = 16 * NODES };
    open_exact(f, "pause=100us,min-heap=256m,nursery=64m");
    node *list = NULL;
    LOAM_LOCAL(f->self, list);
    begin_evacuating(f, &list);
    array *wide = new_array(f, SLOTS);
    LOAM_LOCAL(f->self, wide);
    for (long i = 0; list; list = list->next)
        for (int copy = 0; copy < 16; copy++, i++) LOAM_STORE(f->self, wide, at[i], list);
    uint64_t moved = stats_of(f).moved_bytes;
    finish_cycle(f);
    assert_int_equal(stats_of(f).moved_bytes, moved);
    for (long i = 0; i < SLOTS; i++) assert_node(f, wide->at[i], 2 * LONG - i / 16 * 8);
}

static void idle_steps_empty_the_sparse_blocks(struct fixture *f) {
    open_exact(f, "pause=1ms,min-heap=256m,nursery=64m");
    node *list = NULL;
    LOAM_LOCAL(f->self, list);
    begin_evacuating(f, &list);
    finish_cycle(f);
    assert_in_range(stats_of(f).moved_bytes, LONG / 8 * 32, LONG / 4 * 32);
    for (long value = 2 * LONG; value > 0; value -= 8, list = list->next)
        assert_node(f, list, value);
}

/* Between any two minor collections it writes more than one has time for. */
static void idle_steps_end_a_cycle_though_minors_give_up(struct fixture *f) {
    enum { SLOTS = 1 << 20 };
    open_exact(f, "pause=100us,min-heap=256m");
    array *wide = new_array(f, SLOTS);
    LOAM_LOCAL(f->self, wide);
    loam_collect(f->self, LOAM_FULL);
    churn(f, 40 * MIB);
    assert_true(loam_step(f->self, 1));
    for (int minors = 0, more = true; more; minors++) {
        assert_in_range(minors, 0, 50);
        for (long i = 0; i < SLOTS; i += 2) LOAM_STORE(f->self, wide, at[i], wide);
        for (uint64_t seen = stats_of(f).collections; more && stats_of(f).collections == seen;)
            more = loam_step(f->self, 1);
    }
}

struct idler {
    struct fixture *f;
    int turn;
};

static void *idle_with_a_new_array(void *arg) {
    struct idler *idler = arg;
    struct fixture mine = attach_to(idler->f);
    array *wide = new_array(&mine, 1 << 20);
    pass_turn(&idler->turn, 1);
    await_turn(&idler->turn, 2);
    loam_keep_alive(wide);
    loam_detach(mine.self);
    return NULL;
}

/* Every stop scans that array, so giving up would gain nothing. */
static void an_array_that_stays_new_does_not_get_garbage_promoted(struct fixture *f) {
    need_signals();
    open_scanned(f, "pause=100us,nursery=1m");
    struct idler idler = {f, 0};
    pthread_t thread = start_thread(idle_with_a_new_array, &idler);
    await_turn(&idler.turn, 1);
    loam_collect(f->self, LOAM_FULL);
    uint64_t before = stats_of(f).survived_bytes;
    churn(f, 8 * MIB);
    uint64_t promoted = stats_of(f).survived_bytes - before;
    pass_turn(&idler.turn, 2);
    join_thread(f->self, thread);
    assert_in_range(promoted, 0, MIB);
}

enum shelter { YOUNG_ARRAY, YOUNG_LIST, OLD_ARRAY, OLD_ARRAY_SCATTERED, OLD_ARRAY_UNBARRIERED };

/* Rule 6. Old nodes that the marker has yet to reach are moved to where only a minor collection
 * would find them, and that one has no time to. */
static void shelter_from_the_marker(struct fixture *f, enum shelter shelter) {
    enum { VICTIMS = LONG / 4, STEP = 7919 };
    open_exact(f, "pause=100us,nursery=8m,min-heap=256m");
    loam_kind fixed = LOAM_KIND(f->heap, LOAM_BARRIERED, node, next, other);
    node *ballast = new_list_of(f, fixed, LONG), *tail = ballast;
    LOAM_LOCAL(f->self, ballast);
    while (tail->next) tail = tail->next;
    LOAM_STORE(f->self, tail, other, new_list_of(f, fixed, VICTIMS));
    loam_collect(f->self, LOAM_FULL);
    churn(f, 64 * MIB);
    assert_true(loam_step(f->self, 1000));
    array *wide = shelter == OLD_ARRAY_UNBARRIERED
                      ? loam_malloc(f->self, sizeof(array) + VICTIMS * sizeof(void *))
                      : new_array(f, VICTIMS);
    LOAM_LOCAL(f->self, wide);
    /* The first makes it black, and the second has the kernel watch it if the barrier does not. */
    for (int i = 0; i < 2 && shelter != YOUNG_ARRAY; i++) loam_collect(f->self, LOAM_MINOR);

    node *list = NULL;
    LOAM_LOCAL(f->self, list);
    for (long i = 0; i < VICTIMS; i++) {
        node *wrapper = shelter == YOUNG_LIST ? new_node_of(f, fixed, 0) : NULL;
        node *victim = tail->other;
        if (wrapper) {
            LOAM_INIT(f->self, wrapper, other, victim);
            LOAM_INIT(f->self, wrapper, next, list);
            list = wrapper;
        } else {
            LOAM_STORE(f->self, wide, at[shelter == OLD_ARRAY_SCATTERED ? i * STEP % VICTIMS : i],
                       victim);
        }
        LOAM_STORE(f->self, tail, other, victim->next);
        LOAM_STORE(f->self, victim, next, NULL);
    }
    finish_cycle(f);
    for (long i = 0; i < VICTIMS; i++) {
        long slot = shelter == OLD_ARRAY_SCATTERED ? i * STEP % VICTIMS : i;
        assert_node(f, list ? list->other : wide->at[slot], list ? i + 1 : VICTIMS - i);
        if (list) list = list->next;
    }
}

static void a_cycle_scans_the_young_array_that_a_minor_left(struct fixture *f) {
    shelter_from_the_marker(f, YOUNG_ARRAY);
}

static void a_cycle_scans_the_young_list_that_a_minor_left(struct fixture *f) {
    shelter_from_the_marker(f, YOUNG_LIST);
}

static void a_cycle_scans_the_cards_that_a_minor_left(struct fixture *f) {
    shelter_from_the_marker(f, OLD_ARRAY);
}

static void a_cycle_scans_the_slots_that_a_minor_left(struct fixture *f) {
    shelter_from_the_marker(f, OLD_ARRAY_SCATTERED);
}

static void a_cycle_scans_the_pages_that_a_minor_left(struct fixture *f) {
    shelter_from_the_marker(f, OLD_ARRAY_UNBARRIERED);
}

/* Rule 3. Dense stores are logged by the card, upwards, downwards and across a long log. */
static void every_slot_of_a_logged_card_is_watched_again(struct fixture *f) {
    enum { SLOTS = 1 << 18 };
    static const int64_t steps[] = {1, SLOTS - 1, 7919, 1};
    open_exact(f, "nursery=16m");
    array *wide = new_array(f, SLOTS);
    LOAM_LOCAL(f->self, wide);
    loam_collect(f->self, LOAM_FULL);
    for (long round = 0; round < (long)COUNT(steps); round++) {
        for (long i = 0; i < SLOTS; i++) {
            node *young = new_node(f, round);
            LOAM_STORE(f->self, wide, at[i * steps[round] % SLOTS], young);
        }
        loam_collect(f->self, LOAM_MINOR);
        for (long i = 0; i < SLOTS; i++) assert_node(f, wide->at[i], round);
    }
}

static void note_half_made(loam_tracer *tracer, void *object, size_t size, void *data) {
    trace_node(tracer, object, size, ((node *)object)->value ? NULL : data);
}

/* Rule 5. A young object may be half made, so no slice may enter it. */
static void a_slice_never_enters_a_young_object(struct fixture *f) {
    open_exact(f, "pause=100us,growth=1.3");
    size_t entered = 0;
    loam_kind watched = loam_kind_new_traced(f->heap, "watched", LOAM_BARRIERED | LOAM_CONCURRENT,
                                             note_half_made, &entered);
    node *list = new_list(f, LONG / 2);
    LOAM_LOCAL(f->self, list);
    loam_collect(f->self, LOAM_FULL);
    start_cycle(f);
    node *young = new_node_of(f, watched, 0);
    uint64_t collections = stats_of(f).collections;
    for (node *each = list; each; each = each->next) LOAM_STORE(f->self, each, other, young);
    for (int i = 0; i < 20; i++) loam_step(f->self, 1000);
    assert_int_equal(stats_of(f).collections, collections);
    assert_int_equal(entered, 0);
    finish_cycle(f);
    assert_node(f, young, 0);
}

struct witness {
    pthread_t program;
    size_t elsewhere;
};

static void note_thread(loam_tracer *tracer, void *object, size_t size, void *data) {
    struct witness *witness = data;
    bool here = pthread_equal(pthread_self(), witness->program);
    trace_node(tracer, object, size, here ? NULL : &witness->elsewhere);
}

static size_t traced_on_other_threads(struct fixture *f) {
    open_exact(f, "markers=1,growth=1.3");
    struct witness witness = {.program = pthread_self()};
    loam_kind kind = loam_kind_new_traced(f->heap, "witness", LOAM_BARRIERED | LOAM_CONCURRENT,
                                          note_thread, &witness);
    node *list = new_list_of(f, kind, LONG);
    LOAM_LOCAL(f->self, list);
    run_cycles(f, 4);
    list = NULL;
    loam_collect(f->self, LOAM_FULL);
    return witness.elsewhere;
}

static void incremental_marks_on_the_allocating_thread(struct fixture *f) {
    assert_int_equal(traced_on_other_threads(f), 0);
}

static void concurrent_marks_on_a_thread_of_its_own(struct fixture *f) {
    assert_int_not_equal(traced_on_other_threads(f), 0);
    assert_int_not_equal(stats_of(f).background_ns, 0);
}

struct guard {
    int running; /* the program is between collection points */
    size_t violations;
};

static void note_running(loam_tracer *tracer, void *object, size_t size, void *data) {
    struct guard *guard = data;
    /* Relaxed: a stop orders it against the program's stores, and without one it should race. */
    bool running = __atomic_load_n(&guard->running, __ATOMIC_RELAXED);
    trace_node(tracer, object, size, running ? &guard->violations : NULL);
}

static void an_ordinary_callback_runs_only_in_a_stop(struct fixture *f) {
    open_exact(f, "signals=off,growth=1.3");
    struct guard guard = {0};
    loam_kind kind = loam_kind_new_traced(f->heap, "guarded", LOAM_BARRIERED, note_running, &guard);
    node *list = new_list(f, LONG / 2);
    LOAM_LOCAL(f->self, list);
    LOAM_STORE(f->self, list, other, new_list_of(f, kind, 20000));
    for (uint64_t end = stats_of(f).full_collections + 2; stats_of(f).full_collections < end;) {
        churn_old(f, 64 * KIB);
        __atomic_store_n(&guard.running, 1, __ATOMIC_RELAXED); /* see note_running() */
        assert_true(list_is_whole(list->other, 20000));
        __atomic_store_n(&guard.running, 0, __ATOMIC_RELAXED);
    }
    list = NULL;
    loam_collect(f->self, LOAM_FULL);
    assert_int_equal(guard.violations, 0);
}

/* Plain assignments keep moving lists between the two ends of a long one. */
static void kinds_without_a_barrier_get_short_pauses_when_asked(struct fixture *f) {
    open_exact(f, "pause=1ms,growth=1.3");
    node *head = new_list_of(f, LOAM_WORDS, LONG), *tail = head;
    LOAM_LOCAL(f->self, head);
    while (tail->next) tail = tail->next;
    tail->other = new_list_of(f, LOAM_WORDS, 100);
    loam_collect(f->self, LOAM_FULL);
    bool stepped = false;
    for (uint64_t end = stats_of(f).full_collections + 3; stats_of(f).full_collections < end;) {
        churn_old(f, 64 * KIB);
        stepped |= loam_step(f->self, 1000);
        node *from = head->other ? head : tail, *to = head->other ? tail : head;
        assert_list(f, from->other, 100);
        __atomic_store_n(&to->other, from->other, __ATOMIC_RELAXED); /* `=`, beside a marker */
        __atomic_store_n(&from->other, NULL, __ATOMIC_RELAXED);
    }
    assert_true(stepped || stats_of(f).write_tracking_refused);
    assert_true(list_is_whole(head, LONG));
}

int main(void) {
    static const struct test tests[] = {
        TEST_UNDER(idle_steps_finish_a_cycle, "incremental"),
        TEST(a_step_with_nothing_to_do_says_so, ANY),
        TEST_UNDER(a_long_list_and_a_large_array_are_marked_in_slices, "incremental"),
        TEST_UNDER(the_last_pause_of_a_cycle_has_a_budget, "incremental"),
        TEST(threads_that_outrun_the_marker_help_it, STEPS),
        TEST(a_minor_during_a_cycle_greys_old_targets, STEPS),
        TEST(a_minor_gives_up_on_a_large_young_array, STEPS),
        TEST(a_minor_gives_up_on_a_long_log, STEPS),
        TEST_UNDER(a_large_young_array_puts_evacuation_off, "adaptive"),
        TEST_UNDER(idle_steps_empty_the_sparse_blocks, "adaptive"),
        TEST(idle_steps_end_a_cycle_though_minors_give_up, STEPS),
        TEST_UNDER(an_array_that_stays_new_does_not_get_garbage_promoted, "incremental"),
        TEST_UNDER(a_cycle_scans_the_young_array_that_a_minor_left, "incremental"),
        TEST_UNDER(a_cycle_scans_the_young_list_that_a_minor_left, "incremental"),
        TEST_UNDER(a_cycle_scans_the_cards_that_a_minor_left, "incremental"),
        TEST_UNDER(a_cycle_scans_the_slots_that_a_minor_left, "incremental"),
        TEST_UNDER(a_cycle_scans_the_pages_that_a_minor_left, "incremental"),
        TEST(every_slot_of_a_logged_card_is_watched_again, ANY),
        TEST_UNDER(a_slice_never_enters_a_young_object, "incremental"),
        TEST_UNDER(incremental_marks_on_the_allocating_thread, "incremental"),
        TEST_UNDER(concurrent_marks_on_a_thread_of_its_own, "concurrent"),
        TEST(an_ordinary_callback_runs_only_in_a_stop, STEPS),
        TEST(kinds_without_a_barrier_get_short_pauses_when_asked, STEPS),
    };
    return run_under_collectors(tests, COUNT(tests));
}
