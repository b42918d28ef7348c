/* The list of collectors, and the fixture that each test gets. */
#include "harness.h"

#include "objects.h"
#include "thinning.h"

#include <fnmatch.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static const struct {
    const char *name;
    unsigned traits;
} collectors[] = {
    {"marksweep", 0},
    {"compact", MOVES},
    {"semispace", MOVES | COPIES},
    {"appel", MOVES | COPIES | GENERATIONS},
    {"generational", MOVES | COPIES | GENERATIONS},
    {"beltway", MOVES | COPIES | GENERATIONS},
    {"older-first", MOVES | COPIES},
    {"incremental", STEPS},
    {"concurrent", STEPS},
    {"refcount", 0},
    {"adaptive", DEFAULT | MOVES | GENERATIONS | STEPS},
};

const char *collector_in_turn(uint64_t turn) {
    return collectors[turn % COUNT(collectors)].name;
}

struct instance {
    struct fixture fixture;
    const struct test *test;
    char name[160];
};

static void run_instance(void **state) {
    struct instance *instance = *state;
    instance->test->run(&instance->fixture);
}

static int end_instance(void **state) {
    struct instance *instance = *state;
    close_heap(&instance->fixture);
    return 0;
}

static bool applies(const struct test *test, size_t collector) {
    if (test->collector) return strcmp(test->collector, collectors[collector].name) == 0;
    return (collectors[collector].traits & test->traits) == test->traits;
}

/* However thin the run, every test is left a collector. */
static bool is_left_in(const struct test *test, size_t number, size_t collector, size_t every) {
    size_t rank = 0, all = 0;
    for (size_t i = 0; i < COUNT(collectors); i++) {
        rank += i < collector && applies(test, i);
        all += applies(test, i);
    }
    if (every > all) every = all;
    return every && applies(test, collector) && rank % every == number % every;
}

int run_under_collectors(const struct test *tests, size_t count) {
    struct instance *instances = calloc(count * COUNT(collectors), sizeof *instances);
    struct CMUnitTest *units = calloc(count * COUNT(collectors), sizeof *units);
    if (!instances || !units) abort();
    unsetenv("LOAM_OPTIONS"); /* it would override what each test asks for */
    const char *only = getenv("LOAM_TEST_ONLY");
    size_t chosen = 0, every = thinning();
    for (const struct test *test = tests; test < tests + count; test++) {
        for (size_t i = 0; i < COUNT(collectors); i++) {
            struct instance *next = &instances[chosen];
            (void)snprintf(next->name, sizeof next->name, "%s/%s", test->name, collectors[i].name);
            if (!is_left_in(test, (size_t)(test - tests), i, every) ||
                (only && fnmatch(only, next->name, 0) != 0))
                continue;
            next->test = test;
            next->fixture = (struct fixture){.name = next->name, .collector = collectors[i].name};
            units[chosen++] =
                (struct CMUnitTest){next->name, run_instance, NULL, end_instance, next};
        }
    }
    int failed = _cmocka_run_group_tests("loam", units, chosen, NULL, NULL);
    free(units);
    free(instances);
    return failed != 0;
}

static void open_heap(struct fixture *f, const char *roots, const char *options) {
    char text[256];
    (void)snprintf(text, sizeof text, "collector=%s%s%s%s%s", f->collector, roots,
                   THREAD_SANITIZER ? ",signals=off" : "", *options ? "," : "", options);
    close_heap(f);
    f->heap = loam_heap_create(text);
    if (!f->heap) fail_msg("%s: %s", text, loam_error());
    f->self = loam_attach(f->heap);
    assert_non_null(f->self);
    f->nodes = LOAM_KIND(f->heap, LOAM_BARRIERED | LOAM_MOVABLE, node, next, other);
    f->arrays = LOAM_ARRAY_KIND(f->heap, LOAM_BARRIERED | LOAM_MOVABLE, array, at);
    assert_true(f->nodes && f->arrays);
}

void open_exact(struct fixture *f, const char *options) {
    open_heap(f, ",stacks=off,statics=off", options);
}

void open_scanned(struct fixture *f, const char *options) {
    open_heap(f, "", options);
}

void close_heap(struct fixture *f) {
    if (f->heap) loam_heap_destroy(f->heap);
    f->heap = NULL;
    f->self = NULL;
}

void need_signals(void) {
    if (THREAD_SANITIZER) skip();
}

void need_threads_across_fork(void) {
    need_signals();
#ifdef EMULATED
    skip(); /* qemu 7.2 fails an assertion of its own */
#endif
}

bool has_optimised_frames(void) {
#if defined(__OPTIMIZE__) && !defined(SANITIZED)
    return true;
#else
    return false;
#endif
}

void need_optimised_frames(void) {
    if (!has_optimised_frames()) skip();
}

const char *small_increments(const struct fixture *f) {
    if (strcmp(f->collector, "beltway") == 0) return "belts=10.10.30";
    return strcmp(f->collector, "generational") == 0 ? "generations=4" : "";
}

static void record_fault(const char *message, void *data) {
    struct fixture *f = data;
    /* Relaxed: it only picks one writer, and the text is read after the threads have met. */
    if (__atomic_fetch_add(&f->faults, 1, __ATOMIC_RELAXED) == 0)
        strncat(f->first_fault, message, sizeof f->first_fault - 1);
}

void record_faults(struct fixture *f) {
    f->faults = 0;
    f->first_fault[0] = '\0';
    loam_on_fault(f->heap, record_fault, f);
}

void assert_mentions(const char *text, const char *word) {
    if (!strstr(text, word)) fail_msg("\"%s\" does not mention \"%s\"", text, word);
}

int status_of_child(int (*fn)(void *), void *arg) {
    (void)fflush(NULL);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        /* A crash or a failed assertion must end the child, and not resume the other tests. */
        static const int crashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE};
        for (size_t i = 0; i < COUNT(crashes); i++) (void)signal(crashes[i], SIG_DFL);
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        exit(fn(arg));
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    return status;
}
