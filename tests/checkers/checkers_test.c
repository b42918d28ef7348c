/* Under AddressSanitizer or Memcheck, a correct program gets no report, and a wrong one does.
 * The tool's own exit status fails the run if it reports anything in this process. */
#include "support/mutator.h"
#include "support/objects.h"

#include <stdio.h>
#include <stdlib.h>
#include <valgrind/memcheck.h>

__attribute__((weak)) int __asan_address_is_poisoned(const volatile void *address);

static bool is_forbidden(const void *address) {
    enum { UNADDRESSABLE = 3 };
    char validity;
    if (__asan_address_is_poisoned) return __asan_address_is_poisoned(address);
    return VALGRIND_GET_VBITS(address, &validity, 1) == UNADDRESSABLE;
}

/* ---- Wrong programs ---- */

static void the_dead_are_forbidden_and_the_living_are_not(struct fixture *f) {
    open_exact(f, "");
    node *living = new_node(f, 1);
    LOAM_LOCAL(f->self, living);
    node *dead = new_node(f, 2);
    char *large = loam_alloc(f->self, LOAM_BYTES, 100 * KIB);
    loam_collect(f->self, LOAM_FULL);
    assert_true(is_forbidden(&dead->value));
    assert_true(is_forbidden(large + 99 * KIB));
    assert_false(is_forbidden(&living->value));
}

static void the_old_place_of_a_moved_object_is_forbidden(struct fixture *f) {
    open_exact(f, "");
    new_node(f, 1);
    node *moving = new_node(f, 2), *stale = moving;
    LOAM_LOCAL(f->self, moving);
    loam_collect(f->self, LOAM_RELEASE);
    assert_ptr_not_equal(moving, stale);
    assert_true(is_forbidden(&stale->value));
    assert_node(f, moving, 2);
}

static void a_freed_object_is_forbidden_while_it_is_referred_to(struct fixture *f) {
    open_exact(f, "");
    new_node(f, 1);
    node *freed = new_node(f, 2);
    LOAM_LOCAL(f->self, freed);
    assert_true(loam_free(f->self, freed));
    assert_true(is_forbidden(&freed->value));
    loam_collect(f->self, LOAM_RELEASE);
    assert_true(is_forbidden(&freed->value));
}

/* Keeps the reports that are expected out of the test's output, where the tool allows. */
static void hide_reports(void) {
    assert_non_null(freopen("/dev/null", "w", stderr));
}

static int read_dead_object(void *arg) {
    struct fixture *f = arg;
    volatile node *dead = new_node(f, 1);
    loam_collect(f->self, LOAM_FULL);
    hide_reports();
    static volatile long seen; /* Valgrind drops a load whose result is not used */
    seen = dead->value;
    (void)seen;
    return 0;
}

static void reading_a_dead_object_fails_the_program(struct fixture *f) {
    open_exact(f, "");
    assert_int_equal(WEXITSTATUS(status_of_child(read_dead_object, f)), 1);
}

/* ---- Leaks ---- */

static NOINLINE void give_malloc_memory(struct fixture *f, node **holder) {
    for (int i = 0; i < 10; i++) {
        node *object = new_node(f, i);
        LOAM_INIT(f->self, object, next, *holder);
        LOAM_INIT(f->self, object, other, malloc(24));
        *holder = object;
    }
}

static node *holder;

static int exit_with_live_holder(void *arg) {
    struct fixture *f = arg;
    assert_true(LOAM_GLOBAL(f->self, holder));
    give_malloc_memory(f, &holder);
    assert_true(loam_set_finalizer(f->self, holder, count_finalized, malloc(24), LOAM_UNORDERED));
    assert_non_null(loam_fiber_new(f->self, malloc(64 * KIB), 64 * KIB));
    loam_collect(f->self, LOAM_FULL);
    scrub_stack();
    return 0;
}

static int exit_with_dead_holder(void *arg) {
    struct fixture *f = arg;
    exit_with_live_holder(f);
    assert_true(loam_set_finalizer(f->self, holder, NULL, NULL, LOAM_UNORDERED));
    holder = NULL;
    loam_collect(f->self, LOAM_FULL);
    hide_reports();
    return 0;
}

static void malloc_memory_is_a_leak_only_once_its_holder_is_dead(struct fixture *f) {
    open_exact(f, "");
    assert_int_equal(status_of_child(exit_with_live_holder, f), 0);
    assert_int_equal(WEXITSTATUS(status_of_child(exit_with_dead_holder, f)), 1);
}

static int exit_with_collector_thread(void *arg) {
    struct fixture *f = arg;
    open_exact(f, "nursery=256k");
    start_cycle(f);
    return 0;
}

static void the_collectors_own_thread_is_no_leak(struct fixture *f) {
    assert_int_equal(status_of_child(exit_with_collector_thread, f), 0);
}

/* ---- Correct programs ---- */

/* Memcheck takes the copy for uninitialised, though it is a good reference. */
static void *uninitialised_copy(void *pointer) {
    (void)VALGRIND_MAKE_MEM_UNDEFINED(&pointer, sizeof pointer);
    return pointer;
}

static void uninitialised_words_are_scanned_quietly(struct fixture *f) {
    open_scanned(f, "");
    void *volatile on_stack[64];
    void **in_heap = loam_malloc(f->self, sizeof on_stack);
    on_stack[7] = uninitialised_copy(new_node(f, 1));
    in_heap[7] = uninitialised_copy(new_node(f, 2));
    scrub_stack();
    loam_collect(f->self, LOAM_MINOR);
    loam_collect(f->self, LOAM_FULL);
    assert_list(f, new_list(f, 100), 100);
    (void)VALGRIND_MAKE_MEM_DEFINED(&on_stack[7], sizeof(void *));
    (void)VALGRIND_MAKE_MEM_DEFINED(&in_heap[7], sizeof(void *));
    assert_node(f, on_stack[7], 1);
    assert_node(f, in_heap[7], 2);
}

enum { HELD = 20 };

static NOINLINE void fill(struct fixture *f, node **nodes) {
    for (long i = 0; i < HELD; i++) nodes[i] = new_node(f, i);
    scrub_stack();
}

/* The array's address is taken, which is what moves it to a fake stack. */
static NOINLINE void hold_across(struct fixture *f, void (*pause)(struct fixture *f)) {
    node *nodes[HELD];
    fill(f, nodes);
    pause(f);
    for (long i = 0; i < HELD; i++) assert_node(f, nodes[i], i);
}

static void collect(struct fixture *f) {
    loam_collect(f->self, LOAM_FULL);
}

static void variables_on_a_fake_stack_are_roots(struct fixture *f) {
    open_scanned(f, "");
    hold_across(f, collect);
}

static int turn;

static void spin(struct fixture *f) {
    (void)f;
    pass_turn(&turn, 1);
    await_turn(&turn, 2);
}

static void *hold_while_spinning(void *arg) {
    struct fixture own = attach_to(arg);
    hold_across(&own, spin);
    return NULL;
}

static void so_are_those_of_a_thread_stopped_by_signal(struct fixture *f) {
    open_scanned(f, "");
    pthread_t thread = start_thread(hold_while_spinning, f);
    await_turn(&turn, 1);
    collect(f);
    pass_turn(&turn, 2);
    join_thread(f->self, thread);
}

struct indirect {
    uintptr_t hidden;
};

static void trace_through_variable(loam_tracer *tracer, void *object, size_t size, void *data) {
    (void)size, (void)data;
    struct indirect *indirect = object;
    if (!indirect->hidden) return;
    void *target = reveal(indirect->hidden);
    loam_trace(tracer, &target);
    indirect->hidden = hide(target);
}

/* There are more calls than a fake stack has frames, so the variable's address comes up again. */
static void a_callback_may_report_a_variable_on_a_fake_stack(struct fixture *f) {
    enum { OBJECTS = 40000 };
    open_exact(f, "");
    loam_kind kind = loam_kind_new_traced(f->heap, "indirect", 0, trace_through_variable, NULL);
    array *all = new_array(f, OBJECTS);
    LOAM_LOCAL(f->self, all);
    for (long i = 0; i < OBJECTS; i++) {
        LOAM_STORE(f->self, all, at[i], loam_alloc(f->self, kind, sizeof(struct indirect)));
        new_node(f, -1);
        uintptr_t hidden = hide(new_node(f, i));
        ((struct indirect *)all->at[i])->hidden = hidden;
    }
    collect(f);
    for (long i = 0; i < OBJECTS; i++)
        assert_node(f, reveal(((struct indirect *)all->at[i])->hidden), i);
}

static void the_random_mutator_gets_no_report(struct fixture *f) {
    struct mutator_plan plan = {
        .seed = 1, .steps = 600, .population = 200, .check_interval = 200, .threads = 2};
    (void)snprintf(plan.options, sizeof plan.options, "collector=%s,statics=off,nursery=1m",
                   f->collector);
    assert_true(mutator_run(&plan).stats.collections > 0);
}

int main(void) {
    static const struct test tests[] = {
        TEST(the_dead_are_forbidden_and_the_living_are_not, ANY),
        TEST_UNDER(the_old_place_of_a_moved_object_is_forbidden, "compact"),
        TEST(the_old_place_of_a_moved_object_is_forbidden, COPIES),
        TEST(a_freed_object_is_forbidden_while_it_is_referred_to, ANY),
        TEST(reading_a_dead_object_fails_the_program, DEFAULT),
        TEST(malloc_memory_is_a_leak_only_once_its_holder_is_dead, DEFAULT),
        TEST_UNDER(the_collectors_own_thread_is_no_leak, "concurrent"),
        TEST(uninitialised_words_are_scanned_quietly, ANY),
        TEST(variables_on_a_fake_stack_are_roots, ANY),
        TEST(so_are_those_of_a_thread_stopped_by_signal, DEFAULT),
        TEST_UNDER(a_callback_may_report_a_variable_on_a_fake_stack, "compact"),
        TEST(the_random_mutator_gets_no_report, ANY),
    };
    return run_under_collectors(tests, COUNT(tests));
}
