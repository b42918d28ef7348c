/* loam_touch(): a barriered object whose callback reports slots that are written with `=`. */
#include "support/objects.h"

enum { COROUTINES = 200, DEPTH = 4 };

/* As in an interpreter, the value stack lies outside the object. */
typedef struct coroutine {
    node **stack;
} coroutine;

static struct {
    node *stacks[COROUTINES][DEPTH];
    coroutine *running;
    size_t traced;
} machine;

static void trace_coroutine(loam_tracer *tracer, void *object, size_t size, void *data) {
    const coroutine *co = object;
    (void)size, (void)data;
    __atomic_fetch_add(&machine.traced, 1, __ATOMIC_RELAXED); /* read after the collection */
    if (co->stack) loam_trace_range(tracer, co->stack, DEPTH * sizeof(node *));
}

static void report_running(loam_tracer *tracer, void *data) {
    loam_trace(tracer, &machine.running);
    if (machine.running) loam_trace_range(tracer, data, sizeof *machine.stacks);
}

/* They are all old when it returns. */
static array *make_coroutines(struct fixture *f) {
    loam_kind kind = loam_kind_new_traced(f->heap, "coroutine", LOAM_BARRIERED | LOAM_MOVABLE,
                                          trace_coroutine, NULL);
    array *all = new_array(f, COROUTINES);
    LOAM_LOCAL(f->self, all);
    machine = (__typeof__(machine)){0};
    for (size_t i = 0; i < COROUTINES; i++) {
        coroutine *co = loam_alloc(f->self, kind, sizeof *co);
        co->stack = machine.stacks[i];
        LOAM_STORE(f->self, all, at[i], co);
    }
    collect_every_way(f);
    return all;
}

static void what_a_touched_object_refers_to_lives(struct fixture *f) {
    open_exact(f, "verify");
    array *all = make_coroutines(f);
    LOAM_LOCAL(f->self, all);
    for (long i = 0; i < COROUTINES; i++) {
        machine.stacks[i][1] = new_list(f, i + 1);
        loam_touch(f->self, all->at[i]);
        if (i % 50 == 0) loam_collect(f->self, LOAM_MINOR);
    }
    collect_every_way(f);
    for (long i = 0; i < COROUTINES; i++) assert_list(f, machine.stacks[i][1], i + 1);
}

static void a_running_stack_is_a_root_until_it_is_touched(struct fixture *f) {
    open_exact(f, "verify");
    array *all = make_coroutines(f);
    LOAM_LOCAL(f->self, all);
    for (size_t i = 0; i < 3; i++) {
        node **stack = machine.stacks[i];
        assert_true(loam_add_root_callback(f->self, report_running, stack, 0));
        machine.running = all->at[i];
        for (long depth = 0; depth < DEPTH; depth++) {
            loam_collect(f->self, LOAM_MINOR);
            stack[depth] = new_list(f, 10 + depth);
        }
        loam_touch(f->self, machine.running);
        machine.running = NULL;
        assert_true(loam_remove_root_callback(f->self, report_running, stack));
    }
    collect_every_way(f);
    for (size_t i = 0; i < 3; i++)
        for (long depth = 0; depth < DEPTH; depth++)
            assert_list(f, machine.stacks[i][depth], 10 + depth);
}

static void a_cycle_sees_a_reference_that_goes_from_stack_to_stack(struct fixture *f) {
    open_exact(f, "");
    array *all = make_coroutines(f);
    LOAM_LOCAL(f->self, all);
    machine.stacks[0][0] = new_list(f, 100);
    loam_touch(f->self, all->at[0]);
    start_cycle(f);
    size_t at = 0;
    do {
        size_t next = (at + 77) % COROUTINES;
        machine.stacks[next][0] = machine.stacks[at][0];
        machine.stacks[at][0] = NULL;
        loam_touch(f->self, all->at[at = next]);
    } while (loam_step(f->self, 1));
    churn(f, MIB);
    assert_list(f, machine.stacks[at][0], 100);
}

static void a_minor_collection_traces_only_the_touched(struct fixture *f) {
    open_exact(f, "");
    array *all = make_coroutines(f);
    LOAM_LOCAL(f->self, all);
    finish_cycle(f);
    for (size_t i = 0; i < 300; i++) loam_touch(f->self, all->at[i % 3]);
    machine.traced = 0;
    loam_collect(f->self, LOAM_MINOR);
    assert_int_equal(machine.traced, 3);
}

static void verify_finds_a_missing_touch(struct fixture *f) {
    open_exact(f, "verify");
    record_faults(f);
    array *all = make_coroutines(f);
    LOAM_LOCAL(f->self, all);
    machine.stacks[7][0] = new_node(f, 1);
    loam_collect(f->self, LOAM_MINOR);
    assert_mentions(f->first_fault, "skipped the barrier");
    assert_mentions(f->first_fault, "coroutine");
}

static void touching_another_sort_of_kind_is_a_misuse(struct fixture *f) {
    open_exact(f, "");
    record_faults(f);
    node *object = new_node(f, 1);
    LOAM_LOCAL(f->self, object);
    collect_every_way(f);
    loam_touch(f->self, object);
    assert_mentions(f->first_fault, "loam_touch");
}

int main(void) {
    const struct test tests[] = {
        TEST(what_a_touched_object_refers_to_lives, ANY),
        TEST(a_running_stack_is_a_root_until_it_is_touched, ANY),
        TEST(a_cycle_sees_a_reference_that_goes_from_stack_to_stack, STEPS),
        TEST(a_minor_collection_traces_only_the_touched, GENERATIONS),
        TEST(verify_finds_a_missing_touch, GENERATIONS),
        TEST(touching_another_sort_of_kind_is_a_misuse, GENERATIONS),
    };
    return run_under_collectors(tests, COUNT(tests));
}
