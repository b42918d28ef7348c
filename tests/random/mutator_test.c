/* The proof: the random mutator under every collector. Each run has a process of its own, so that
 * even a crash ends with the command that replays it. */
#include "support/harness.h"
#include "support/mutator.h"

#include <errno.h>
#include <stdio.h>

static int run_plan(void *arg) {
    const struct mutator_plan *plan = arg;
    if (mutator_run(plan).stats.full_collections > 0) return 0;
    (void)fprintf(stderr, "The run was too short to meet a full collection\n");
    return 1;
}

static void prove(struct fixture *f, const char *options, struct mutator_plan plan) {
    (void)snprintf(plan.options, sizeof plan.options, "collector=%s,%s%s", f->collector, options,
                   THREAD_SANITIZER ? ",signals=off" : "");
    for (const char *letter = f->name; *letter; letter++)
        plan.seed = (plan.seed * 31 + (unsigned char)*letter) % 1000003;
    if (!plan.threads) plan.threads = 1;
    assert_true(mutator_read_environment(&plan));
    int status = status_of_child(run_plan, &plan);
    if (status == 0) return;
    (void)fprintf(stderr, "Replay: ");
    mutator_print_replay(&plan);
    (void)fprintf(stderr, " LOAM_TEST_ONLY=%s %s\n", f->name, program_invocation_name);
    fail_msg("the mutator ended with wait status %#x", (unsigned)status);
}

static void exact_roots_keep_just_what_is_reachable(struct fixture *f) {
    prove(f, "nursery=256k",
          (struct mutator_plan){.steps = 30000, .population = 1500, .exact = true});
}

static void scanned_stacks_keep_what_is_reachable(struct fixture *f) {
    prove(f, "nursery=256k",
          (struct mutator_plan){.steps = 12000, .population = 1500, .burst = 32});
}

static void tagged_references_pass_verify(struct fixture *f) {
    prove(f, "nursery=256k,verify=on",
          (struct mutator_plan){
              .steps = 12000, .population = 1000, .exact = true, .encoding = TAGGED_REFERENCES});
}

static void boxed_references_survive_stress(struct fixture *f) {
    prove(f, "stress=20",
          (struct mutator_plan){.steps = 3000,
                                .population = 300,
                                .exact = true,
                                .hooked = true,
                                .encoding = BOXED_REFERENCES});
}

static void collecting_at_every_allocation_loses_nothing(struct fixture *f) {
    prove(f, "stress=1,verify=on",
          (struct mutator_plan){.steps = 400, .population = 60, .exact = true});
}

static void threads_with_scanned_stacks_share_a_graph(struct fixture *f) {
    prove(f, "nursery=512k,markers=3",
          (struct mutator_plan){.steps = 6000,
                                .population = 1000,
                                .check_interval = 200,
                                .burst = 8,
                                .threads = 3,
                                .hooked = true});
}

static void threads_with_exact_roots_share_a_graph(struct fixture *f) {
    prove(
        f, "nursery=512k",
        (struct mutator_plan){
            .steps = 6000, .population = 1000, .check_interval = 200, .threads = 3, .exact = true});
}

static void polling_threads_pass_verify(struct fixture *f) {
    prove(
        f, "nursery=512k,signals=off,verify=on",
        (struct mutator_plan){
            .steps = 4000, .population = 600, .check_interval = 200, .threads = 3, .exact = true});
}

static void threads_on_small_fibers_share_a_graph(struct fixture *f) {
    prove(f, "nursery=512k,markers=2",
          (struct mutator_plan){.steps = 4000, .population = 600, .threads = 3, .on_fibers = true});
}

static void threads_survive_stress(struct fixture *f) {
    prove(f, "stress=50", (struct mutator_plan){.steps = 1000, .population = 200, .threads = 3});
}

static const struct mutator_plan overlapping = {.steps = 100000,
                                                .population = 20000,
                                                .check_interval = 20000,
                                                .exact = true,
                                                .barriered_only = true,
                                                .unprompted = true};

static void rewiring_during_marking_loses_nothing(struct fixture *f) {
    prove(f, "nursery=256k,growth=1.2,pause=100us", overlapping);
}

static void threads_rewiring_during_marking_lose_nothing(struct fixture *f) {
    struct mutator_plan plan = overlapping;
    plan.threads = 3;
    plan.steps /= 4;
    plan.population /= 4;
    prove(f, "nursery=512k,growth=1.2,pause=100us", plan);
}

static void threads_rewiring_during_marking_pass_verify(struct fixture *f) {
    struct mutator_plan plan = overlapping;
    plan.threads = 3;
    plan.steps /= 16;
    plan.population /= 12;
    prove(f, "nursery=512k,growth=1.2,pause=1ms,verify=on", plan);
}

static void rewiring_with_no_barrier_during_marking_loses_nothing(struct fixture *f) {
    struct mutator_plan plan = overlapping;
    plan.barriered_only = false;
    prove(f, "nursery=256k,growth=1.2,pause=1ms", plan);
}

static void increments_of_a_full_heap_lose_nothing(struct fixture *f) {
    struct mutator_plan plan = overlapping;
    plan.steps /= 3;
    plan.population /= 5;
    plan.check_interval /= 10;
    char options[64];
    const char *increments = small_increments(f);
    (void)snprintf(options, sizeof options, "growth=2%s%s", *increments ? "," : "", increments);
    prove(f, options, plan);
}

int main(void) {
    static const struct test tests[] = {
        TEST(exact_roots_keep_just_what_is_reachable, ANY),
        TEST(scanned_stacks_keep_what_is_reachable, ANY),
        TEST(tagged_references_pass_verify, ANY),
        TEST(boxed_references_survive_stress, ANY),
        TEST(collecting_at_every_allocation_loses_nothing, ANY),
        TEST(threads_with_scanned_stacks_share_a_graph, ANY),
        TEST(threads_with_exact_roots_share_a_graph, ANY),
        TEST(polling_threads_pass_verify, ANY),
        TEST(threads_on_small_fibers_share_a_graph, ANY),
        TEST(threads_survive_stress, ANY),
        TEST(rewiring_during_marking_loses_nothing, STEPS),
        TEST(threads_rewiring_during_marking_lose_nothing, STEPS),
        TEST(threads_rewiring_during_marking_pass_verify, STEPS),
        TEST(rewiring_with_no_barrier_during_marking_loses_nothing, STEPS),
        TEST(increments_of_a_full_heap_lose_nothing, COPIES | GENERATIONS),
    };
    return run_under_collectors(tests, COUNT(tests));
}
