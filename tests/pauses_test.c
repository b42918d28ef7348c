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
    begin_cycle(f);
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
    begin_cycle(f);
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
    assert_in_range(stats_of(f).peak_heap_bytes, 8 * MIB, 24 * MIB);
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
        if (i % 16 == 0) begin_cycle(f);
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
    begin_cycle(f);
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
        TEST_UNDER(a_slice_never_enters_a_young_object, "incremental"),
        TEST_UNDER(incremental_marks_on_the_allocating_thread, "incremental"),
        TEST_UNDER(concurrent_marks_on_a_thread_of_its_own, "concurrent"),
        TEST(an_ordinary_callback_runs_only_in_a_stop, STEPS),
        TEST(kinds_without_a_barrier_get_short_pauses_when_asked, STEPS),
    };
    return run_under_collectors(tests, COUNT(tests));
}
