/* No call takes more of its caller's stack than loam.h allows. Each run has a process of its own,
 * since the first call of anything tends to go deepest. */
#include "support/objects.h"
#include "support/small_stack.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct fixture own;
static char options[256];
static node *kept;
static size_t allowance;

static void create(void) {
    own.heap = loam_heap_create(options);
}

static void create_wrongly(void) {
    assert_null(loam_heap_create("max-heap=1.5q"));
    assert_null(loam_heap_create("colector=appel"));
    assert_null(loam_heap_create("trace=/nowhere/trace.json"));
    assert_null(loam_heap_create("snapshot=/nowhere/heap"));
    assert_non_null(loam_options_help());
}

static void attach(void) {
    own.self = loam_attach(own.heap);
    own.nodes = LOAM_KIND(own.heap, LOAM_BARRIERED | LOAM_MOVABLE, node, next, other);
    own.arrays = LOAM_ARRAY_KIND(own.heap, LOAM_BARRIERED | LOAM_MOVABLE, array, at);
}

static void allocate(void) {
    kept = new_list(&own, 40000); /* enough to start the marking threads */
    churn_old(&own, 4 * MIB);
    assert_non_null(loam_alloc_aligned(own.self, LOAM_BYTES, 2 * MIB, MIB));
    assert_true(loam_free(own.self, loam_realloc(own.self, loam_malloc(own.self, 8), MIB)));
}

static void collect(void) {
    static size_t finalized;
    loam_set_finalizer(own.self, new_node(&own, 0), count_finalized, &finalized, LOAM_ORDERED);
    loam_ephemeron_new(own.self, kept, new_node(&own, 0));
    loam_collect(own.self, LOAM_MINOR);
    loam_step(own.self, 100000);
    loam_collect(own.self, LOAM_FULL);
    loam_collect(own.self, LOAM_RELEASE);
    loam_run_finalizers(own.self);
}

static void ignore_fault(const char *message, void *data) {
    (void)message, (void)data;
}

static void fail_and_misuse(void) {
    loam_on_fault(own.heap, ignore_fault, NULL);
    assert_null(loam_alloc(own.self, LOAM_BYTES, 64 * MIB - 64 * KIB));
    assert_false(loam_free(own.self, &own));
}

static void inspect(void) {
    free(loam_why_alive(own.self, kept->next));
    assert_false(loam_write_snapshot(own.self, "/nowhere/heap"));
}

/* Without the barrier, so that `verify` has something to say in the middle of a stop. */
static void break_a_rule(void) {
    kept->other = new_node(&own, 0);
    loam_collect(own.self, LOAM_MINOR);
    kept->other = NULL;
}

static void destroy(void) {
    loam_heap_destroy(own.heap);
}

static int measure_every_call(void *unused) {
    (void)unused;
#define STEP(fn)                                                                                   \
    { #fn, fn }
    static const struct {
        const char *name;
        void (*run)(void);
    } steps[] = {STEP(create_wrongly), STEP(create),       STEP(attach),
                 STEP(allocate),       STEP(collect),      STEP(fail_and_misuse),
                 STEP(inspect),        STEP(break_a_rule), STEP(destroy)};
    dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
    int excesses = 0;
    for (size_t i = 0; i < COUNT(steps); i++) {
        size_t taken = stack_taken_by(steps[i].run);
        if (taken > allowance || getenv("LOAM_TEST_VERBOSE"))
            printf("%s takes %zu bytes under %s\n", steps[i].name, taken, options);
        excesses += taken > allowance;
    }
    return excesses;
}

static void measure_under(struct fixture *f, const char *more) {
    need_optimised_frames();
    need_threads_across_fork();
    allowance = STACK_ALLOWANCE;
#ifndef __GLIBC__
    if (strstr(more, "log")) allowance += 4 * KIB; /* for printing a floating-point number */
#endif
    (void)snprintf(options, sizeof options, "collector=%s,max-heap=64m,markers=2,%s", f->collector,
                   more);
    assert_int_equal(status_of_child(measure_every_call, NULL), 0);
}

static void calls_stay_within_the_allowance(struct fixture *f) {
    measure_under(f, "pause=1ms");
}

static void so_do_they_while_the_heap_is_watched(struct fixture *f) {
    char folder[] = "/tmp/loam-stacks-XXXXXX", *more;
    assert_non_null(mkdtemp(folder));
    assert_true(
        asprintf(&more, "log,stats,verify,sites=64k,trace=%s/t,snapshot=%s/s", folder, folder) > 0);
    measure_under(f, more);
    free(more);
    for (const char *name = "ts"; *name; name++) {
        char path[sizeof folder + 2];
        (void)snprintf(path, sizeof path, "%s/%c", folder, *name);
        assert_int_equal(unlink(path), 0);
    }
    assert_int_equal(rmdir(folder), 0);
}

static int turn;

static void spin(void) {
    pass_turn(&turn, 1);
    await_turn(&turn, 2);
}

static void *spin_on_a_coroutine(void *f) {
    attach_to(f);
    return (void *)stack_taken_by(spin);
}

static void a_stop_by_signal_takes_little_more_than_the_kernel_does(struct fixture *f) {
    need_optimised_frames();
    need_threads_across_fork(); /* nor does an emulator say what a signal takes */
    open_scanned(f, "");
    pthread_t thread = start_thread(spin_on_a_coroutine, f);
    await_turn(&turn, 1);
    loam_collect(f->self, LOAM_FULL);
    pass_turn(&turn, 2);
    assert_in_range(join_thread(f->self, thread), KIB, (size_t)sysconf(_SC_MINSIGSTKSZ) + KIB);
}

int main(void) {
    static const struct test tests[] = {
        TEST(calls_stay_within_the_allowance, ANY),
        TEST(so_do_they_while_the_heap_is_watched, ANY),
        TEST(a_stop_by_signal_takes_little_more_than_the_kernel_does, DEFAULT),
    };
    return run_under_collectors(tests, COUNT(tests));
}
