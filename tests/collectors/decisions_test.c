/* The default collector's cost model and decisions, fed with the figures of imaginary programs. */
#include "collectors/decisions.h"
#include "support/harness.h"

#define MS UINT64_C(1000000)

/* Costs are nanoseconds for a byte. */
struct program {
    double survival, own_cost, marking_cost;
    double cold_cost; /* in place of its own, with a nursery above the usual size or untraced */
    uint64_t fixed;
    size_t heap; /* 0 for one that dwarfs the nursery */
    double hook_fixed, hook_cost;
};

struct outcome {
    double traced, untraced, time; /* bytes, bytes and nanoseconds */
};

static struct outcome simulate(struct costs *costs, struct program program, double bytes) {
    struct outcome outcome = {0};
    while (outcome.traced + outcome.untraced < bytes) {
        bool traced = !costs->untraced;
        size_t size = traced ? costs->nursery : min_size(costs->skipping.nursery, 32 * MIB);
        double young = (double)size, survived = traced ? young * program.survival : young;
        bool cold = program.cold_cost > 0 && (!traced || size > USUAL_NURSERY);
        struct stop_figures stop = {
            .young = size,
            .survived = (size_t)survived,
            .traced = traced,
            .program = (uint64_t)(young * (cold ? program.cold_cost : program.own_cost)),
            .pause = traced ? program.fixed + (uint64_t)(survived * program.marking_cost) : 1000,
            .fixed = traced ? program.fixed : 0,
            .aim = 3 * MS,
            .heap = program.heap ? program.heap : 1024 * MIB,
            .allocators = 1,
            .is_full = true};
        stop.hooks = traced ? (uint64_t)(program.hook_fixed + young * program.hook_cost) : 0;
        stop.pause += stop.hooks;
        learn_from_stop(costs, stop);
        weigh_tracing(costs);
        *(traced ? &outcome.traced : &outcome.untraced) += young;
        outcome.time += (double)(stop.program + stop.pause) + survived * costs->old_cost;
    }
    return outcome;
}

static struct costs costs_with(double old_cost) {
    struct costs costs = first_costs(5 * MS);
    learn_from_trace(&costs, (uint64_t)(old_cost * 1e6), 1000000);
    return costs;
}

static void a_nursery_shrinks_until_its_survivors_keep_the_aim(struct fixture *f) {
    (void)f;
    struct costs costs = costs_with(100);
    simulate(&costs, (struct program){.survival = 0.5, .own_cost = 1, .marking_cost = 10}, 1e8);
    assert_in_range(costs.nursery * 5, MS, 3 * MS);
}

static void a_fixed_cost_makes_it_grow_instead(struct fixture *f) {
    (void)f;
    struct costs costs = costs_with(100);
    simulate(&costs, (struct program){0.01, 1, 10, .fixed = 60 * MS}, 1e8);
    assert_true(costs.nursery >= 16 * MIB);
}

static void a_few_stalls_are_no_fixed_cost(struct fixture *f) {
    (void)f;
    struct costs costs = costs_with(100);
    for (int stalls = 1; stalls <= 4; stalls++) {
        simulate(&costs, (struct program){0.01, 1, 10, .fixed = 20 * MS}, 1);
        assert_int_equal(costs.fixed_pause, stalls < 4 ? 0 : 20 * MS);
    }
}

static void a_slow_hook_shrinks_it_only_if_that_shortens_the_hook(struct fixture *f) {
    (void)f;
    struct costs costs = costs_with(100);
    simulate(&costs, (struct program){0.01, 1, 10, .hook_fixed = 60 * MS}, 1e8);
    assert_true(costs.nursery >= 16 * MIB);
    costs = costs_with(100);
    simulate(&costs, (struct program){0.01, 1, 10, .hook_cost = 10}, 1e8);
    assert_in_range(costs.nursery * 10, MS, 3 * MS);
}

static void growth_stays_only_if_it_pays(struct fixture *f) {
    (void)f;
    struct program program = {0.001, 1, 10, .fixed = MS / 2};
    struct costs costs = costs_with(100);
    simulate(&costs, program, 1e9);
    assert_true(costs.nursery > 2 * USUAL_NURSERY);

    costs = costs_with(100);
    struct outcome usual = simulate(&costs, program, (double)USUAL_NURSERY);
    program.cold_cost = 2;
    struct outcome tried = simulate(&costs, program, 1e10);
    assert_true(tried.time / tried.traced < 1.05 * usual.time / usual.traced);
}

static void a_nursery_takes_only_memory_that_saves_enough_time(struct fixture *f) {
    (void)f;
    struct program program = {0.001, 1, 10, .fixed = MS / 2};
    struct costs beside_much = costs_with(1), beside_little = costs_with(1);
    simulate(&beside_much, program, 1e9);
    program.heap = 4 * MIB;
    simulate(&beside_little, program, 1e9);
    assert_true(beside_much.nursery > 3 * beside_little.nursery);

    program.fixed = 0;
    simulate(&beside_much, program, 1e9);
    assert_int_equal(beside_much.nursery, USUAL_NURSERY);
}

static void nurseries_go_untraced_while_that_costs_less(struct fixture *f) {
    (void)f;
    struct costs costs = costs_with(1);
    struct program program = {.survival = 0.97, .own_cost = 2, .marking_cost = 20};
    struct outcome lasting = simulate(&costs, program, 1e9);
    assert_true(lasting.untraced > 50 * lasting.traced);
    program.survival = 0.001;
    struct outcome fleeting = simulate(&costs, program, 1e10);
    assert_true(fleeting.traced > 50 * fleeting.untraced);
}

static void not_tracing_is_given_up_where_cold_memory_costs_more(struct fixture *f) {
    (void)f;
    struct costs costs = costs_with(0.1);
    struct outcome outcome = simulate(&costs, (struct program){0.1, 1, 10, .cold_cost = 4}, 1e10);
    assert_true(outcome.untraced > 0 && outcome.traced > 50 * outcome.untraced);
}

/* Half of its time goes on collecting, and most of that on what it has written. */
static const struct period scribbling = {
    .allocated = 1e7, .elapsed = 1e8, .paused = 5e7, .work = 3e6, .logged = 2e6, .whole_work = 1e6};

/* Returns in how many of a thousand periods there were only full collections. */
static int count_whole(struct costs *costs, struct period sticky, double elapsed_if_whole) {
    struct period whole = {.allocated = sticky.allocated, .elapsed = elapsed_if_whole};
    int count = 0;
    for (int i = 0; i < 1000; i++) {
        count += costs->whole;
        weigh_whole_collections(costs, costs->whole ? whole : sticky);
    }
    return count;
}

static void heavy_writing_brings_full_collections_while_they_pay(struct fixture *f) {
    (void)f;
    struct costs costs = costs_with(1);
    assert_in_range(count_whole(&costs, scribbling, 5e7), 980, 999);

    struct period calm = scribbling;
    calm.logged = 1e5;
    calm.is_growing = true;
    assert_in_range(count_whole(&costs, calm, 5e7), 0, 256);
    assert_int_equal(count_whole(&costs, calm, 5e7), 0);

    costs = costs_with(1);
    assert_in_range(count_whole(&costs, scribbling, 9.5e7), 1, 30);
}

static void so_does_data_that_is_replaced_as_fast_as_a_cycle_marks(struct fixture *f) {
    (void)f;
    struct period replacing = {.allocated = 1e7,
                               .elapsed = 1e8,
                               .paused = 4e7,
                               .background = 4e7,
                               .work = 2e6,
                               .whole_work = 1e6};
    struct costs costs = costs_with(1);
    assert_in_range(count_whole(&costs, replacing, 5e7), 980, 999);
    replacing.whole_work = replacing.work;
    costs = costs_with(1);
    assert_int_equal(count_whole(&costs, replacing, 5e7), 0);
}

static void one_bad_period_or_a_small_saving_keeps_the_pauses_short(struct fixture *f) {
    (void)f;
    struct costs costs = costs_with(1);
    struct period mild = scribbling;
    mild.paused = 2e7;
    assert_int_equal(count_whole(&costs, mild, 5e7), 0);
    weigh_whole_collections(&costs, scribbling);
    assert_int_equal(count_whole(&costs, mild, 5e7), 0);
}

static const struct figures outgrown = {.pause_goal = 5 * MS,
                                        .has_barriers = true,
                                        .has_cycle_thread = true,
                                        .allocators = 1,
                                        .size = 40 * MIB,
                                        .live = 20 * MIB,
                                        .trigger = 100,
                                        .used = 40 * MIB,
                                        .old = 40 * MIB,
                                        .full_work = 1000000};

static void a_cycle_is_begun_only_where_it_shortens_the_pause(struct fixture *f) {
    (void)f;
    struct figures now = outgrown;
    struct history history = first_history(now.pause_goal);
    assert_int_equal(decide_adaptively(&now, &history), BEGIN_CYCLE);
    history.costs.fixed_pause = 10 * MS;
    assert_int_equal(decide_adaptively(&now, &history), COLLECT_FULL);
    history.costs.fixed_pause = 0;
    history.unbounded = 10 * MS;
    assert_int_equal(decide_adaptively(&now, &history), COLLECT_FULL);
    history.unbounded = 0;
    now.full_work = 1000;
    assert_int_equal(decide_adaptively(&now, &history), COLLECT_FULL);
    now.old = now.live;
    assert_int_equal(decide_adaptively(&now, &history), COLLECT_MINOR);
}

static void marks_stick_if_short_pauses_are_asked_for_whatever_they_cost(struct fixture *f) {
    (void)f;
    struct figures now = outgrown;
    struct history history = first_history(now.pause_goal);
    history.costs.whole = true;
    assert_int_equal(decide_adaptively(&now, &history), COLLECT_FULL);
    now.wants_short_pauses = true;
    assert_int_equal(decide_adaptively(&now, &history), BEGIN_CYCLE);
}

static void marking_ends_once_the_nursery_is_small_or_patience_runs_out(struct fixture *f) {
    (void)f;
    struct figures now = outgrown;
    struct history history = first_history(now.pause_goal);
    now.in_cycle = now.is_marking = history.costs.untraced = true;
    now.young = 10 * MIB;
    assert_int_equal(decide_for_remark(&now, &history, 0), PROMOTE_NURSERY);
    assert_int_equal(decide_for_remark(&now, &history, 100), COLLECT_MINOR);
    now.young = 100 * KIB;
    assert_int_equal(decide_for_remark(&now, &history, 0), COLLECT_MINOR);
}

static void holes_are_emptied_only_if_they_make_the_heap_too_large(struct fixture *f) {
    (void)f;
    struct figures now = outgrown;
    now.sparse = 20 * MIB;
    assert_false(evacuation_pays(&now));
    now.used = 60 * MIB;
    assert_true(evacuation_pays(&now));
}

static void the_nursery_allows_for_the_threads_that_fill_it(struct fixture *f) {
    (void)f;
    struct figures now = outgrown;
    struct history history = first_history(now.pause_goal);
    history.costs.nursery = 1024 * MIB;
    size_t alone = nursery_for(&now, &history);
    now.allocators = 64;
    assert_true(nursery_for(&now, &history) > 4 * alone);
}

static void an_untraced_nursery_stays_small_under_a_goal(struct fixture *f) {
    (void)f;
    struct history history = first_history(MS);
    struct figures now = {.pause_goal = MS, .allocators = 1, .size = 1024 * MIB, .in_cycle = true};
    history.costs.untraced = true;
    history.costs.skipping.nursery = 64 * history.costs.nursery;
    assert_int_equal(nursery_for(&now, &history), 64 * history.costs.nursery);
    now.wants_short_pauses = true;
    assert_int_equal(nursery_for(&now, &history), 2 * history.costs.nursery);
}

int main(void) {
    static const struct test tests[] = {
        TEST(a_nursery_shrinks_until_its_survivors_keep_the_aim, DEFAULT),
        TEST(a_fixed_cost_makes_it_grow_instead, DEFAULT),
        TEST(a_few_stalls_are_no_fixed_cost, DEFAULT),
        TEST(a_slow_hook_shrinks_it_only_if_that_shortens_the_hook, DEFAULT),
        TEST(growth_stays_only_if_it_pays, DEFAULT),
        TEST(nurseries_go_untraced_while_that_costs_less, DEFAULT),
        TEST(not_tracing_is_given_up_where_cold_memory_costs_more, DEFAULT),
        TEST(a_nursery_takes_only_memory_that_saves_enough_time, DEFAULT),
        TEST(heavy_writing_brings_full_collections_while_they_pay, DEFAULT),
        TEST(so_does_data_that_is_replaced_as_fast_as_a_cycle_marks, DEFAULT),
        TEST(one_bad_period_or_a_small_saving_keeps_the_pauses_short, DEFAULT),
        TEST(marks_stick_if_short_pauses_are_asked_for_whatever_they_cost, DEFAULT),
        TEST(a_cycle_is_begun_only_where_it_shortens_the_pause, DEFAULT),
        TEST(marking_ends_once_the_nursery_is_small_or_patience_runs_out, DEFAULT),
        TEST(holes_are_emptied_only_if_they_make_the_heap_too_large, DEFAULT),
        TEST(the_nursery_allows_for_the_threads_that_fill_it, DEFAULT),
        TEST(an_untraced_nursery_stays_small_under_a_goal, DEFAULT),
    };
    return run_under_collectors(tests, COUNT(tests));
}
