/* Several markers in a cycle, assists that leave the heap lock free, and tables in steps. */
#include "heap/check.h"
#include "runtime/heap.h"
#include "support/objects.h"

enum { WIDTH = 1 << 15, DEPTH = 4 };

/* Its first stop, and none of its steps. */
static void begin_a_cycle(struct fixture *f) {
    world_lock(&f->heap->world, f->self);
    f->heap->collector->collect(f->heap, f->self, DEMAND_TRACE);
    world_unlock(&f->heap->world);
}

static array *new_comb(struct fixture *f, loam_kind kind) {
    array *comb = new_array(f, WIDTH);
    LOAM_LOCAL(f->self, comb);
    for (size_t i = 0; i < WIDTH; i++)
        LOAM_STORE(f->self, comb, at[i], new_list_of(f, kind, DEPTH));
    return comb;
}

static struct {
    struct team *team;
    int done;
    size_t helped, unlocked;
} watch;

static void *help_until_done(void *arg) {
    while (!PEEK(watch.done))
        if (!team_help(watch.team, os_now() + 50 * MICROSECOND))
            os_wait(&watch.team->openings, PEEK(watch.team->openings), 50 * MICROSECOND);
    return arg;
}

/* The leader waits for a helper to come, so that one processor will do. */
static void trace_and_await_help(loam_tracer *tracer, void *object, size_t size, void *data) {
    const struct marker *marker = (struct marker *)tracer;
    if (marker->role == MARKER_OF_CYCLE && !marker->may_wait)
        __atomic_fetch_add(&watch.helped, 1, __ATOMIC_RELAXED); /* a tally */
    else if (PEEK(watch.team->offered) && !PEEK(watch.helped))
        os_wake(&watch.team->openings, 2), os_yield();
    trace_node(tracer, object, size, data);
}

/* Every hundredth tooth leads to what a helper has to leave to the leader: a callback that needs a
 * stop, or an ephemeron or a weak slot whose key is in a tooth far away. */
static void hang_hard_cases(struct fixture *f, array *comb) {
    static const loam_field pair[] = {{.offset = offsetof(node, next), .role = LOAM_KEY},
                                      {.offset = offsetof(node, other), .role = LOAM_VALUE_OF_KEY}};
    loam_kind pairs = loam_kind_new_fields(f->heap, "pair", LOAM_BARRIERED, pair, 2, 0, 0);
    loam_kind stopping = loam_kind_new_traced(f->heap, "stops", LOAM_BARRIERED, trace_node, NULL);
    for (size_t i = 0; i < WIDTH; i += 100) {
        node *tooth = comb->at[i], *key = ((node *)comb->at[WIDTH - 1 - i])->next->next;
        node *holder = i % 300 == 200 ? NULL : new_node_of(f, i % 300 ? stopping : pairs, 0);
        if (holder) LOAM_STORE(f->self, holder, next, key);
        LOAM_STORE(f->self, tooth, other, holder);
        node *value = new_node(f, (long)i);
        if (holder)
            LOAM_STORE(f->self, holder, other, value);
        else
            LOAM_STORE(f->self, tooth, other, (node *)loam_ephemeron_new(f->self, key, value));
    }
}

static void assert_hard_cases(struct fixture *f, const array *comb) {
    for (size_t i = 0; i < WIDTH; i += 100) {
        node *holder = ((node *)comb->at[i])->other;
        void *value = holder->other;
        if (i % 300 == 200) assert_non_null(loam_weak_get(f->self, (loam_weak *)holder, &value));
        assert_node(f, value, (long)i);
    }
}

static void helpers_mark_and_hand_back_what_they_cannot_finish(struct fixture *f) {
    open_exact(f, "min-heap=64m,markers=1");
    watch = (__typeof__(watch)){.team = &f->heap->cycle.team};
    array *comb =
        new_comb(f, loam_kind_new_traced(f->heap, "tooth", LOAM_BARRIERED | LOAM_CONCURRENT,
                                         trace_and_await_help, NULL));
    LOAM_LOCAL(f->self, comb);
    watch.team->hungry = 1; /* with one processor, no helper would be at the moment it is asked */
    pthread_t helpers[] = {start_thread(help_until_done, NULL),
                           start_thread(help_until_done, NULL)};
    for (int hard = 0; hard <= 1; hard++) {
        if (hard) hang_hard_cases(f, comb);
        uint64_t live = survivors(f);
        POKE(watch.helped, 0);
        for (int cycles = 0; cycles < 2 || (!hard && !PEEK(watch.helped)); cycles++) {
            assert_in_range(cycles, 0, 100);
            begin_a_cycle(f);
            finish_cycle(f);
            assert_int_equal(stats_of(f).live_objects, live);
        }
    }
    POKE(watch.done, true);
    for (size_t i = 0; i < COUNT(helpers); i++) join_thread(f->self, helpers[i]);
    assert_hard_cases(f, comb);
}

static void a_cycle_has_a_third_of_the_markers(struct fixture *f) {
    open_exact(f, "markers=9");
    array *comb = new_comb(f, f->nodes);
    LOAM_LOCAL(f->self, comb);
    uint64_t live = survivors(f);
    begin_a_cycle(f);
    finish_cycle(f);
    assert_int_equal(f->heap->cycle.team.thread_count, 2);
    assert_int_equal(stats_of(f).live_objects, live);
}

static void trace_and_try_the_lock(loam_tracer *tracer, void *object, size_t size, void *heap) {
    watch.unlocked += !world_is_locked_by_caller(&((loam_heap *)heap)->world);
    trace_node(tracer, object, size, NULL);
}

static void an_assist_marks_without_the_heap_lock(struct fixture *f) {
    open_exact(f, "markers=1");
    array *comb =
        new_comb(f, loam_kind_new_traced(f->heap, "tooth", LOAM_BARRIERED | LOAM_CONCURRENT,
                                         trace_and_try_the_lock, f->heap));
    LOAM_LOCAL(f->self, comb);
    loam_collect(f->self, LOAM_FULL);
    watch.unlocked = 0;
    begin_a_cycle(f);
    while (cycle_is_marking(&f->heap->cycle)) churn(f, 64 * KIB);
    assert_int_equal(watch.unlocked, WIDTH * DEPTH);
}

/* ---- Tables ---- */

static size_t count_white(struct fixture *f, node *const *nodes) {
    size_t white = 0;
    for (size_t i = 0; i < WIDTH; i++)
        white += bit_test(f->heap->space.cycle_white, granule_of(&f->heap->space, nodes[i]));
    return white;
}

static void a_cycle_greys_pins_in_steps_while_they_change(struct fixture *f) {
    static node *pinned[WIDTH];
    open_exact(f, "min-heap=64m");
    for (long i = 0; i < WIDTH; i++) assert_true(loam_pin(f->self, pinned[i] = new_node(f, i)));
    loam_collect(f->self, LOAM_FULL);
    begin_a_cycle(f);
    assert_int_equal(count_white(f, pinned), WIDTH);
    for (long turn = 0; loam_step(f->self, 1); turn++) {
        long i = turn * 7919 % WIDTH;
        assert_true(loam_unpin(f->self, pinned[i]));
        assert_true(loam_pin(f->self, turn % 2 ? pinned[i] : (pinned[i] = new_node(f, i))));
    }
    for (long i = 0; i < WIDTH; i++) assert_node(f, pinned[i], i);
}

static void expect_whole(loam_thread *self, void *object, void *count) {
    *(size_t *)count += loam_base(self->heap, object) && list_is_whole(object, 2);
}

static void a_cycle_greys_the_finalizers_that_are_due_in_steps(struct fixture *f) {
    size_t whole = 0;
    open_exact(f, "min-heap=64m");
    for (long i = 0; i < WIDTH; i++)
        assert_true(loam_set_finalizer(f->self, new_list(f, 2), expect_whole, &whole, 0));
    loam_collect(f->self, LOAM_FULL);
    begin_a_cycle(f);
    assert_int_equal(f->heap->cycle.marker.stack.count, 0);
    finish_cycle(f);
    loam_run_finalizers(f->self);
    assert_int_equal(whole, WIDTH);
}

static void a_goal_that_the_roots_defeat_costs_nothing(struct fixture *f) {
    enum { PIECE = LARGE_RANGE / 2 }; /* too small to be watched */
    static void *roots[MIB];
    open_exact(f, "pause=100us");
    node *list = new_list_of(f, LOAM_WORDS, NODES_IN(2 * MIB));
    LOAM_LOCAL(f->self, list);
    for (int many = 0; many <= 1; many++) {
        for (size_t at = 0; many && at < COUNT(roots); at += PIECE / sizeof *roots)
            assert_true(loam_add_roots(f->self, roots + at, PIECE, 0));
        for (int i = 0; i < 2; i++) loam_collect(f->self, LOAM_FULL);
        assert_int_equal(f->heap->space.tracked, !many && !stats_of(f).write_tracking_refused);
    }
    assert_false(f->heap->sticky_marks);
    assert_list(f, list, NODES_IN(2 * MIB));
}

static void a_table_doubles_a_little_at_a_time(struct fixture *f) {
    struct registry table = {.entry_size = sizeof(struct entry)};
    (void)f;
    for (uintptr_t i = 1; i <= WIDTH; i++) {
        size_t buckets = table.buckets.count + table.split;
        assert_non_null(registry_add(&table, (void *)(i * 4112)));
        assert_in_range(table.buckets.count + table.split, buckets, buckets + 1024);
        if (i % 3 == 0) registry_remove(&table, registry_find(&table, (void *)((i - 1) * 4112)));
        if (table.split % 1024 == 8) assert_null(registry_problem(&table));
    }
    assert_true(table.buckets.count >= registry_count(&table));
    registry_free(&table);
}

int main(void) {
    static const struct test tests[] = {
        TEST_UNDER(helpers_mark_and_hand_back_what_they_cannot_finish, "incremental"),
        TEST_UNDER(a_cycle_has_a_third_of_the_markers, "concurrent"),
        TEST_UNDER(an_assist_marks_without_the_heap_lock, "incremental"),
        TEST_UNDER(a_cycle_greys_pins_in_steps_while_they_change, "incremental"),
        TEST_UNDER(a_cycle_greys_the_finalizers_that_are_due_in_steps, "incremental"),
        TEST_UNDER(a_goal_that_the_roots_defeat_costs_nothing, "adaptive"),
        TEST_UNDER(a_table_doubles_a_little_at_a_time, "marksweep"),
    };
    return run_under_collectors(tests, COUNT(tests));
}
