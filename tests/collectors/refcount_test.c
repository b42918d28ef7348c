/* Retaining and releasing under every collector, and what `refcount` promises beyond that. */
#include "os/os.h"
#include "support/objects.h"

/* For tests that are about size alone, and that a sanitizer makes slow. */
static void skip_under_sanitizers(void) {
    if (THREAD_SANITIZER || os_checker() != NO_CHECKER) skip();
}

static node *watched_node(struct fixture *f, size_t *deaths) {
    node *made = new_node(f, 1);
    assert_true(loam_set_finalizer(f->self, made, count_finalized, deaths, LOAM_UNORDERED));
    return made;
}

static node *retained_list(struct fixture *f, long length, size_t *deaths) {
    node *list = loam_retain(f->self, watched_node(f, deaths));
    for (long value = 2; value <= length; value++) {
        node *head = loam_retain(f->self, new_node(f, value));
        LOAM_INIT(f->self, head, next, list);
        loam_release(f->self, list);
        list = head;
    }
    return list;
}

static void make_ring(struct fixture *f, size_t *deaths) {
    node *first = loam_retain(f->self, deaths ? watched_node(f, deaths) : new_node(f, 1));
    LOAM_SCOPED(f->self, first);
    node *second = deaths ? watched_node(f, deaths) : new_node(f, 1);
    LOAM_STORE(f->self, first, next, second);
    LOAM_STORE(f->self, second, next, first);
}

static uint64_t left_by_a_short_stop(struct fixture *f) {
    uint64_t full = stats_of(f).full_collections;
    loam_collect(f->self, LOAM_MINOR);
    assert_int_equal(stats_of(f).full_collections, full);
    return stats_of(f).live_objects;
}

/* ---- Under every collector ---- */

static void a_retained_object_is_a_root_that_stays_in_place(struct fixture *f) {
    open_exact(f, "counted");
    size_t deaths = 0;
    {
        node *list = retained_list(f, 100, &deaths);
        LOAM_SCOPED(f->self, list);
        collect_every_way(f);
        assert_list(f, list, 100);
    }
    loam_collect(f->self, LOAM_FULL);
    loam_run_finalizers(f->self);
    assert_int_equal(deaths, 1);
    assert_int_equal(survivors(f), 0);
    assert_null(loam_retain(f->self, NULL));
    assert_true(loam_release(f->self, NULL));
}

static void a_weak_reference_upgrades_until_it_is_cleared(struct fixture *f) {
    open_exact(f, "counted");
    node *target = loam_retain(f->self, new_node(f, 7));
    loam_weak *weak = loam_retain(f->self, loam_weak_new(f->self, target));
    assert_ptr_equal(loam_weak_retain(f->self, weak), target);
    loam_release(f->self, target);
    collect_every_way(f);
    assert_node(f, target, 7);
    loam_release(f->self, target);
    loam_collect(f->self, LOAM_FULL);
    assert_null(loam_weak_retain(f->self, weak));
}

static void a_double_release_is_reported_with_the_kind(struct fixture *f) {
    open_exact(f, "counted,verify");
    record_faults(f);
    node *object = loam_retain(f->self, new_node(f, 1));
    assert_true(loam_release(f->self, object));
    assert_false(loam_release(f->self, object));
    assert_int_equal(f->faults, 1);
    assert_mentions(f->first_fault, "double release");
    assert_mentions(f->first_fault, "'node'");
    assert_null(loam_retain(f->self, f));
    assert_mentions(loam_error(), "not an object");
}

/* ---- At once ---- */

static void the_last_release_frees_a_long_list_before_it_returns(struct fixture *f) {
    skip_under_sanitizers();
    open_exact(f, "counted");
    size_t deaths = 0;
    node *list = retained_list(f, 10000000, &deaths);
    uint64_t collections = stats_of(f).collections;
    assert_int_equal(deaths, 0);
    loam_release(f->self, list);
    assert_int_equal(deaths, 1);
    assert_int_equal(stats_of(f).collections, collections);
    assert_int_equal(left_by_a_short_stop(f), 0);
}

static void release_next(loam_thread *self, void *object, void *data) {
    ++*(size_t *)data;
    loam_release(self, (void *)((node *)object)->value);
}

static void a_chain_of_finalizers_that_release_needs_no_stack(struct fixture *f) {
    skip_under_sanitizers();
    open_exact(f, "counted,cycles=off,nursery=64m");
    size_t deaths = 0;
    node *last = NULL;
    for (int i = 0; i < 200000; i++) {
        last = loam_retain(f->self, new_node(f, (intptr_t)last));
        assert_true(loam_set_finalizer(f->self, last, release_next, &deaths, LOAM_UNORDERED));
    }
    loam_release(f->self, last);
    assert_int_equal(deaths, 200000);
}

static void a_limit_bounds_one_release_and_steps_or_stops_do_the_rest(struct fixture *f) {
    open_exact(f, "counted,release-limit=100");
    size_t deaths = 0, steps = 0;
    loam_release(f->self, retained_list(f, 1000, &deaths));
    while (!deaths) {
        assert_true(loam_step(f->self, 0) || deaths);
        steps++;
    }
    assert_int_equal(steps, 9);
    loam_release(f->self, retained_list(f, 1000, &deaths));
    assert_int_equal(left_by_a_short_stop(f), 1);
    assert_int_equal(loam_run_finalizers(f->self), 1);
    assert_int_equal(survivors(f), 0);
}

static void resurrect(loam_thread *self, void *object, void *data) {
    *(node **)data = loam_retain(self, object);
}

static void a_finalizer_may_resurrect_its_object_but_not_its_weak_references(struct fixture *f) {
    open_exact(f, "counted,verify");
    size_t deaths = 0;
    node *list = retained_list(f, 3, &deaths), *saved = NULL;
    loam_weak *weak = loam_retain(f->self, loam_weak_new(f->self, list));
    assert_true(loam_set_finalizer(f->self, list, resurrect, &saved, LOAM_UNORDERED));
    loam_release(f->self, list);
    collect_every_way(f);
    assert_list(f, saved, 3);
    assert_null(loam_weak_get(f->self, weak, NULL));
    loam_release(f->self, saved);
    assert_int_equal(deaths, 1);
}

static void check_data(loam_thread *self, void *object, void *data) {
    (void)self;
    *(long *)((node *)object)->value = ((node *)data)->value;
}

static void a_finalizer_holds_its_data(struct fixture *f) {
    open_exact(f, "counted");
    size_t deaths = 0;
    intptr_t seen = 0;
    node *data = retained_list(f, 5, &deaths);
    node *object = loam_retain(f->self, new_node(f, (intptr_t)&seen));
    assert_true(loam_set_finalizer(f->self, object, check_data, data, LOAM_UNORDERED));
    loam_release(f->self, data);
    assert_int_equal(deaths, 0);
    loam_release(f->self, object);
    assert_int_equal(seen, 5);
    assert_int_equal(deaths, 1);
}

static void replace_data(loam_thread *self, void *object, void *data) {
    struct fixture *f = (void *)((node *)object)->value;
    loam_free(self, data);
    loam_collect(self, LOAM_MINOR);
    for (int i = 0; i < 10; i++) loam_retain(self, new_node(f, 1));
}

static void freed_finalizer_data_takes_no_retain_from_a_new_object(struct fixture *f) {
    open_exact(f, "counted");
    node *object = loam_retain(f->self, new_node(f, (intptr_t)f));
    assert_true(loam_set_finalizer(f->self, object, replace_data, new_node(f, 1), LOAM_UNORDERED));
    loam_release(f->self, object);
    assert_int_equal(survivors(f), 10);
}

static void freeing_an_object_cancels_a_finalizer_that_is_due(struct fixture *f) {
    open_exact(f, "");
    size_t deaths = 0;
    node *object = watched_node(f, &deaths);
    loam_collect(f->self, LOAM_MINOR);
    assert_true(loam_free(f->self, object));
    loam_run_finalizers(f->self);
    assert_int_equal(deaths, 0);
}

static void more_retains_than_a_count_holds_are_still_exact(struct fixture *f) {
    open_exact(f, "counted");
    size_t deaths = 0;
    node *object = watched_node(f, &deaths);
    for (int i = 0; i < 70000; i++) assert_non_null(loam_retain(f->self, object));
    loam_collect(f->self, LOAM_FULL);
    for (int i = 0; i < 70000; i++) {
        assert_int_equal(deaths, 0);
        assert_true(loam_release(f->self, object));
    }
    assert_int_equal(deaths, 1);
}

static void more_references_than_a_count_holds_wait_for_a_trace(struct fixture *f) {
    skip_under_sanitizers();
    enum { MANY = (1 << 21) + 5 };
    open_exact(f, "counted");
    size_t deaths = 0;
    array *holder = loam_retain(f->self, new_array(f, MANY));
    node *object = watched_node(f, &deaths);
    for (size_t i = 0; i < MANY; i++) LOAM_STORE(f->self, holder, at[i], object);
    for (size_t i = 1; i < MANY; i++) LOAM_STORE(f->self, holder, at[i], NULL);
    assert_false(loam_release(f->self, object));
    assert_int_equal(survivors(f), 2);
    assert_int_equal(deaths, 0);
    loam_release(f->self, holder);
    assert_int_equal(deaths, 1);
}

static void a_store_into_an_unlisted_field_counts_nothing(struct fixture *f) {
    open_exact(f, "counted");
    size_t deaths = 0;
    node *holder = loam_retain(f->self, new_node(f, 0));
    node *object = loam_retain(f->self, watched_node(f, &deaths));
    LOAM_STORE(f->self, holder, value, (intptr_t)object);
    loam_release(f->self, object);
    assert_int_equal(deaths, 1);
}

static void freeing_and_resizing_drop_what_an_object_held(struct fixture *f) {
    open_exact(f, "counted");
    size_t deaths = 0;
    array *holder = loam_retain(f->self, new_array(f, 7));
    for (size_t i = 0; i < 7; i++) LOAM_STORE(f->self, holder, at[i], watched_node(f, &deaths));
    assert_ptr_equal(loam_realloc(f->self, holder, 7 * sizeof(void *)), holder);
    assert_int_equal(deaths, 1);
    holder = loam_realloc(f->self, holder, 3 * sizeof(void *));
    assert_int_equal(deaths, 5);
    assert_true(loam_free(f->self, holder));
    assert_int_equal(deaths, 7);
}

static void a_dangling_slot_takes_no_count_from_a_new_object(struct fixture *f) {
    open_exact(f, "counted");
    size_t deaths = 0;
    node *holder = loam_retain(f->self, new_node(f, 0));
    LOAM_STORE(f->self, holder, next, new_node(f, 0));
    assert_true(loam_free(f->self, holder->next));
    retained_list(f, 1000, &deaths); /* long enough to reuse the cell, if that were allowed */
    LOAM_STORE(f->self, holder, next, NULL);
    assert_int_equal(deaths, 0);
    assert_int_equal(left_by_a_short_stop(f), 1001);
}

/* Rule 10. */
static void uncounted_references_make_a_death_wait_for_a_stop(struct fixture *f) {
    for (int in_root = 0; in_root < 2; in_root++) {
        open_exact(f, "counted");
        size_t deaths = 0;
        void *root = NULL;
        void **slot = in_root ? &root : loam_retain(f->self, loam_malloc(f->self, 8));
        if (in_root) assert_true(LOAM_GLOBAL(f->self, root));
        loam_release(f->self, *slot = retained_list(f, 2, &deaths));
        assert_int_equal(left_by_a_short_stop(f), 3 - in_root);
        assert_list(f, *slot, 2);
        assert_true(in_root ? loam_remove_roots(f->self, &root) : loam_release(f->self, slot));
        assert_int_equal(left_by_a_short_stop(f), 1);
        assert_int_equal(loam_run_finalizers(f->self), 1);
        loam_release(f->self, retained_list(f, 2, &deaths));
        assert_int_equal(deaths, 2);
    }
}

/* ---- Deferred ---- */

static void a_short_stop_frees_what_has_no_count_and_is_not_held(struct fixture *f) {
    open_exact(f, "");
    node *list = new_list(f, 1000);
    LOAM_LOCAL(f->self, list);
    new_list(f, 1000);
    assert_int_equal(left_by_a_short_stop(f), 1000);
    node *rest = list->next;
    LOAM_LOCAL(f->self, rest);
    LOAM_STORE(f->self, list, next, NULL);
    assert_int_equal(left_by_a_short_stop(f), 1000);
    assert_list(f, rest, 999);
    rest = NULL;
    assert_int_equal(left_by_a_short_stop(f), 1);
}

static void a_new_object_in_a_reused_cell_dies_at_a_short_stop(struct fixture *f) {
    open_exact(f, "counted");
    node *list = loam_retain(f->self, new_list(f, 100));
    assert_int_equal(left_by_a_short_stop(f), 100);
    loam_release(f->self, list);
    churn(f, 64 * KIB);
    assert_int_equal(left_by_a_short_stop(f), 0);
}

static void a_short_stop_keeps_the_order_of_finalizers(struct fixture *f) {
    open_exact(f, "verify");
    size_t deaths = 0;
    node *list = new_list(f, 4);
    LOAM_LOCAL(f->self, list);
    loam_weak *weak = loam_retain(f->self, loam_weak_new(f->self, list->next->next->next));
    for (node *each = list; each->next; each = each->next)
        loam_set_finalizer(f->self, each, count_finalized, &deaths,
                           each == list->next ? LOAM_ORDERED : LOAM_UNORDERED);
    list = NULL;
    assert_int_equal(left_by_a_short_stop(f), 5);
    assert_null(loam_weak_get(f->self, weak, NULL));
    assert_int_equal(loam_run_finalizers(f->self), 2);
    assert_int_equal(left_by_a_short_stop(f), 3);
    assert_int_equal(loam_run_finalizers(f->self), 1);
    assert_int_equal(left_by_a_short_stop(f), 1);
}

/* ---- Cycles ---- */

static void a_ring_leaks_without_the_backup_trace_and_goes_with_it(struct fixture *f) {
    for (int traced = 0; traced < 2; traced++) {
        open_exact(f, traced ? "counted,cycles=manual" : "counted,cycles=off");
        size_t deaths = 0;
        make_ring(f, &deaths);
        for (int i = 0; i < 2; i++) {
            loam_collect(f->self, LOAM_FULL);
            loam_run_finalizers(f->self);
        }
        assert_int_equal(deaths, traced ? 2 : 0);
        assert_int_equal(survivors(f), traced ? 0 : 2);
    }
}

static void rings_are_collected_as_they_build_up(struct fixture *f) {
    skip_under_sanitizers();
    for (int automatic = 0; automatic < 2; automatic++) {
        open_exact(f, automatic ? "counted" : "counted,cycles=manual");
        for (long i = 0; i < NODES_IN(24 * MIB) / 2; i++) make_ring(f, NULL);
        assert_int_equal(stats_of(f).peak_heap_bytes < 12 * MIB, automatic);
    }
}

static void unlink_next(loam_thread *self, void *object, void *data) {
    node *member = object;
    *(long *)data += member->value + member->next->value;
    LOAM_STORE(self, member, next, NULL);
}

static void a_finalizer_may_break_a_ring_whose_other_members_are_due(struct fixture *f) {
    open_exact(f, "counted,verify");
    long sum = 0;
    node *first = loam_retain(f->self, new_list(f, 2));
    LOAM_STORE(f->self, first->next, next, first);
    loam_set_finalizer(f->self, first, unlink_next, &sum, LOAM_UNORDERED);
    loam_set_finalizer(f->self, first->next, unlink_next, &sum, LOAM_UNORDERED);
    loam_release(f->self, first);
    loam_collect(f->self, LOAM_FULL);
    assert_int_equal(loam_run_finalizers(f->self), 2);
    assert_int_equal(sum, 6);
    assert_int_equal(left_by_a_short_stop(f), 0);
}

/* ---- Faults ---- */

static void expect_fault(struct fixture *f, const char *words) {
    assert_int_equal(f->faults, 1);
    assert_mentions(f->first_fault, words);
    assert_mentions(f->first_fault, "'node'");
    record_faults(f);
}

static void verify_reports_use_after_release_and_wrong_counts(struct fixture *f) {
    if (os_checker() != NO_CHECKER) skip(); /* it reports the first use itself, and aborts */
    open_exact(f, "counted,verify");
    record_faults(f);
    node *holder = loam_retain(f->self, new_node(f, 0));
    node *gone = loam_retain(f->self, new_node(f, 0));
    loam_release(f->self, gone);
    assert_null(loam_retain(f->self, gone));
    expect_fault(f, "use after release");
    LOAM_STORE(f->self, gone, next, NULL);
    expect_fault(f, "a store into");
    LOAM_STORE(f->self, holder, next, gone);
    expect_fault(f, "a store of");
    gone->value = 1;
    loam_collect(f->self, LOAM_MINOR);
    expect_fault(f, "was written");
    holder->other = new_node(f, 5);
    loam_collect(f->self, LOAM_MINOR);
    expect_fault(f, "count of 0, but 1 references");
    assert_node(f, holder->other, 5);
    holder->other = NULL;
    loam_collect(f->self, LOAM_FULL);
    expect_fault(f, "count of 1, but 0 references");
}

/* ---- Threads ---- */

enum { RACERS = 3, LAPS = THREAD_SANITIZER ? 4000 : 20000 };

struct race {
    struct fixture *f;
    node *board;
    loam_weak *latest; /* retained */
    size_t deaths;
};

static void note_death(loam_thread *self, void *object, void *data) {
    (void)self;
    ((node *)object)->value = -1;
    __atomic_fetch_add((size_t *)data, 1, __ATOMIC_RELAXED); /* read after the threads end */
}

/* Each object is left to the board alone, so that overwriting it races with upgrading to it. */
static void *run_laps(void *arg) {
    struct race *race = arg;
    struct fixture own = attach_to(race->f);
    loam_thread *self = own.self;
    for (long lap = 0; lap < LAPS; lap++) {
        node *made = loam_retain(self, new_node(&own, 1));
        loam_set_finalizer(self, made, note_death, &race->deaths, LOAM_UNORDERED);
        loam_weak *weak = loam_retain(self, loam_weak_new(self, made));
        LOAM_SCOPED(self, weak);
        LOAM_STORE(self, race->board, next, made);
        loam_release(self, made);
        weak = __atomic_exchange_n(&race->latest, weak, __ATOMIC_ACQ_REL); /* pairs with itself */
        for (int tries = 0; weak && tries < 4; tries++) {
            node *strong = loam_weak_retain(self, weak);
            LOAM_SCOPED(self, strong);
            if (strong && strong->value != 1) return NULL;
        }
        if (lap % 2000 == 0) loam_collect(self, lap % 4000 ? LOAM_MINOR : LOAM_FULL);
    }
    return race;
}

static void racing_stores_and_upgrades_free_each_object_once(struct fixture *f) {
    open_exact(f, "counted");
    struct race race = {f, loam_retain(f->self, new_node(f, 0)), NULL, 0};
    pthread_t threads[RACERS];
    for (size_t i = 0; i < RACERS; i++) threads[i] = start_thread(run_laps, &race);
    for (size_t i = 0; i < RACERS; i++) assert_non_null(join_thread(f->self, threads[i]));
    assert_int_equal(race.deaths, RACERS * LAPS - 1);
    loam_release(f->self, race.board);
    assert_int_equal(race.deaths, RACERS * LAPS);
    assert_int_equal(survivors(f), 1);
}

static void *retain_often(void *arg) {
    struct race *race = arg;
    loam_thread *self = loam_attach(race->f->heap);
    for (long lap = 0; lap < 50 * LAPS; lap++) loam_release(self, loam_retain(self, race->board));
    return NULL;
}

static void counts_become_atomic_when_a_second_thread_attaches(struct fixture *f) {
    open_exact(f, "counted");
    struct race race = {.f = f};
    race.board = loam_retain(f->self, watched_node(f, &race.deaths));
    pthread_t thread = start_thread(retain_often, &race);
    retain_often(&race);
    join_thread(f->self, thread);
    assert_int_equal(race.deaths, 0);
    loam_release(f->self, race.board);
    assert_int_equal(race.deaths, 1);
}

struct copying {
    struct fixture *f;
    node *original;
    pthread_barrier_t barrier;
};

/* Waits where loam_realloc() has copied a reference and has yet to count it. */
static void *stay_in_mid_copy(void *arg) {
    struct copying *copying = arg;
    struct fixture own = attach_to(copying->f);
    node *copy = new_node(&own, 1);
    *copy = *copying->original;
    meet(own.self, &copying->barrier);
    meet(own.self, &copying->barrier);
    copy->next = NULL;
    return NULL;
}

static int count_deaths_at_a_stop(void *self) {
    loam_collect(self, LOAM_MINOR);
    return (int)loam_run_finalizers(self);
}

static void a_forked_child_trusts_nothing_that_other_threads_left_half_made(struct fixture *f) {
    need_threads_across_fork();
    open_exact(f, "counted");
    size_t deaths = 0;
    struct copying copying = {.f = f, .original = retained_list(f, 2, &deaths)};
    pthread_barrier_init(&copying.barrier, NULL, 2);
    pthread_t thread = start_thread(stay_in_mid_copy, &copying);
    meet(f->self, &copying.barrier);
    int status = status_of_child(count_deaths_at_a_stop, f->self);
    meet(f->self, &copying.barrier);
    join_thread(f->self, thread);
    assert_int_equal(status, 0);
}

#define COUNTING(test) TEST_UNDER(test, "refcount")

int main(void) {
    static const struct test tests[] = {
        TEST(a_retained_object_is_a_root_that_stays_in_place, ANY),
        TEST(a_weak_reference_upgrades_until_it_is_cleared, ANY),
        TEST(a_double_release_is_reported_with_the_kind, ANY),
        COUNTING(the_last_release_frees_a_long_list_before_it_returns),
        COUNTING(a_chain_of_finalizers_that_release_needs_no_stack),
        COUNTING(a_limit_bounds_one_release_and_steps_or_stops_do_the_rest),
        COUNTING(a_finalizer_may_resurrect_its_object_but_not_its_weak_references),
        COUNTING(a_finalizer_holds_its_data),
        COUNTING(freed_finalizer_data_takes_no_retain_from_a_new_object),
        COUNTING(freeing_an_object_cancels_a_finalizer_that_is_due),
        COUNTING(more_retains_than_a_count_holds_are_still_exact),
        COUNTING(more_references_than_a_count_holds_wait_for_a_trace),
        COUNTING(a_store_into_an_unlisted_field_counts_nothing),
        COUNTING(freeing_and_resizing_drop_what_an_object_held),
        COUNTING(a_dangling_slot_takes_no_count_from_a_new_object),
        COUNTING(uncounted_references_make_a_death_wait_for_a_stop),
        COUNTING(a_short_stop_frees_what_has_no_count_and_is_not_held),
        COUNTING(a_new_object_in_a_reused_cell_dies_at_a_short_stop),
        COUNTING(a_short_stop_keeps_the_order_of_finalizers),
        COUNTING(a_ring_leaks_without_the_backup_trace_and_goes_with_it),
        COUNTING(rings_are_collected_as_they_build_up),
        COUNTING(a_finalizer_may_break_a_ring_whose_other_members_are_due),
        COUNTING(verify_reports_use_after_release_and_wrong_counts),
        COUNTING(racing_stores_and_upgrades_free_each_object_once),
        COUNTING(counts_become_atomic_when_a_second_thread_attaches),
        COUNTING(a_forked_child_trusts_nothing_that_other_threads_left_half_made),
    };
    return run_under_collectors(tests, COUNT(tests));
}
