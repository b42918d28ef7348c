/* Fibers that live and die with an object, as a generator's does. */
#include "support/objects.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

enum { LENGTH = 50, STACK_SIZE = 128 * 1024, MOST = 12 };

static struct generator {
    struct fixture *f;
    loam_fiber *fiber;
    char *stack;
    ucontext_t context, caller;
    node *given; /* it takes this over at its next turn */
    void (*chore)(struct generator *generator);
    bool exact, collects_while_leaving;
    node *list; /* as it last saw that; no root */
} generators[MOST], *starting;

static void swap_in(void *arg) {
    struct generator *generator = arg;
    swapcontext(&generator->caller, &generator->context);
}

static void swap_out(void *arg) {
    struct generator *generator = arg;
    if (generator->collects_while_leaving) generator->chore(generator);
    swapcontext(&generator->context, &generator->caller);
}

static void resume(struct generator *generator) {
    loam_fiber_switch(generator->f->self, NULL, swap_in, generator);
}

static void take_turns(struct generator *generator, node *volatile *list, node *volatile *held) {
    for (;;) {
        if (generator->given) *held = generator->given;
        generator->given = NULL;
        if (generator->chore && !generator->collects_while_leaving) generator->chore(generator);
        generator->list = *list;
        loam_fiber_switch(generator->f->self, generator->fiber, swap_out, generator);
    }
}

/* AddressSanitizer could move the variables off the fiber's stack. */
__attribute__((no_sanitize_address)) static void run_generator(void) {
    struct generator *generator = starting;
    node *volatile list = new_list(generator->f, LENGTH), *volatile held = NULL;
    if (!generator->exact) take_turns(generator, &list, &held);
    LOAM_LOCAL(generator->f->self, list);
    LOAM_LOCAL(generator->f->self, held);
    take_turns(generator, &list, &held);
}

/* Returns the owner, to which the stack refers. */
static node *start(struct fixture *f, struct generator *generator, bool exact) {
    char *stack = generator->stack ? generator->stack : malloc(STACK_SIZE);
    *generator = (struct generator){.f = f, .stack = stack, .exact = exact};
    assert_non_null(generator->fiber = loam_fiber_new(f->self, stack, STACK_SIZE));
    getcontext(&generator->context);
    generator->context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_SIZE};
    makecontext(&generator->context, run_generator, 0);
    starting = generator;
    resume(generator);
    node *owner = generator->given = new_node(f, 0);
    assert_true(loam_fiber_set_owner(f->self, generator->fiber, owner));
    resume(generator);
    return owner;
}

static void assert_whole(struct generator *generator) {
    resume(generator);
    assert_list(generator->f, generator->list, LENGTH);
}

static void collect_in_steps(struct fixture *f) {
    while (!loam_collect_step(f->self, 0)) continue;
}

static void a_fiber_lives_as_long_as_its_owner(struct fixture *f) {
    for (int round = 0; round < 3; round++) {
        open_exact(f, round == 2 ? "pause=100us,verify" : "verify");
        array *owners = new_array(f, MOST);
        LOAM_LOCAL(f->self, owners);
        for (int i = 0; i < MOST; i++)
            LOAM_STORE(f->self, owners, at[i], start(f, &generators[i], true));
        if (round) collect_every_way(f);
        for (int i = 1; i < MOST; i += 2) LOAM_STORE(f->self, owners, at[i], NULL);
        if (round == 2)
            collect_in_steps(f);
        else
            loam_collect(f->self, LOAM_FULL);
        assert_int_equal(stats_of(f).live_objects, 1 + MOST / 2 * (LENGTH + 1));
        for (int i = 1; i < MOST; i += 2) memset(generators[i].stack, 0xff, STACK_SIZE);
        collect_every_way(f);
        for (int i = 0; i < MOST; i += 2) assert_whole(&generators[i]);
    }
}

static NOINLINE void start_in(struct fixture *f, array *owners, int index) {
    LOAM_STORE(f->self, owners, at[index], start(f, &generators[index], false));
}

/* What only a stack refers to must not move, though the stack is found late. */
static void a_scanned_stack_lives_as_long_as_its_owner(struct fixture *f) {
    open_scanned(f, "statics=off,verify");
    array *owners = new_array(f, MOST);
    for (int i = 0; i < MOST; i++) start_in(f, owners, i);
    scrub_stack();
    collect_every_way(f);
    collect_in_steps(f);
    for (int i = 0; i < MOST; i++) assert_whole(&generators[i]);
    for (int i = 0; i < MOST; i++) LOAM_STORE(f->self, owners, at[i], NULL);
    scrub_stack();
    assert_in_range(survivors(f), 1, MOST / 2 * LENGTH);
}

static void a_chain_of_generators_is_kept_whole(struct fixture *f) {
    open_exact(f, "pause=100us,verify");
    node *first = NULL;
    LOAM_LOCAL(f->self, first);
    for (int i = 0; i < MOST; i++) {
        struct generator *generator = &generators[i * 5 % MOST];
        node *owner = start(f, generator, true);
        generator->given = first;
        resume(generator);
        first = owner;
    }
    collect_every_way(f);
    collect_in_steps(f);
    for (int i = 0; i < MOST; i++) assert_whole(&generators[i]);
    first = NULL;
    assert_int_equal(survivors(f), 0);
}

static void close_generator(loam_thread *self, void *owner, void *generator) {
    (void)self, (void)owner;
    assert_whole(generator);
}

static void the_owners_finalizer_may_resume_the_fiber(struct fixture *f) {
    open_exact(f, "pause=100us,verify");
    for (int i = 0; i < 2; i++) {
        node *owner = start(f, generators, true);
        LOAM_LOCAL(f->self, owner);
        assert_true(
            loam_set_finalizer(f->self, owner, close_generator, generators, LOAM_UNORDERED));
        if (i) collect_every_way(f);
        owner = NULL;
        collect_in_steps(f);
        collect_every_way(f);
        assert_int_equal(loam_run_finalizers(f->self), 1);
        assert_int_equal(survivors(f), 0);
    }
}

static void a_fiber_can_be_a_root_again(struct fixture *f) {
    open_exact(f, "verify");
    start(f, generators, true);
    assert_true(loam_fiber_set_owner(f->self, generators->fiber, NULL));
    collect_every_way(f);
    assert_whole(generators);
    node *owner = loam_retain(f->self, new_node(f, 1));
    assert_true(loam_fiber_set_owner(f->self, generators->fiber, &owner->value));
    collect_every_way(f);
    loam_fiber_free(f->self, generators->fiber);
    assert_int_equal(survivors(f), 1);
}

/* An object that only the fiber's frame held at one step is handed over at the next. */
static void a_fiber_that_runs_during_a_cycle_loses_nothing(struct fixture *f) {
    open_exact(f, "pause=100us");
    array *owners = new_array(f, 2);
    LOAM_LOCAL(f->self, owners);
    LOAM_STORE(f->self, owners, at[0], start(f, generators, true));
    LOAM_STORE(f->self, owners, at[1], new_list(f, 20000));
    collect_every_way(f);
    assert_false(loam_collect_step(f->self, 0));
    node *before = owners->at[1];
    while (before->value != LENGTH + 1) before = before->next;
    node *moved = generators->given = before->next;
    LOAM_STORE(f->self, before, next, NULL);
    resume(generators);
    collect_in_steps(f);
    assert_list(f, moved, LENGTH);
}

/* ---- A thread that is on the fiber keeps it ---- */

static void collect_on_fiber(struct generator *generator) {
    collect_every_way(generator->f);
    collect_in_steps(generator->f);
}

static void collect_in_handler(int signal) {
    (void)signal;
    collect_on_fiber(generators);
}

static void collect_on_signal_stack(struct generator *generator) {
    static char stack[STACK_SIZE];
    stack_t outer;
    struct sigaction before;
    (void)generator;
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, &outer);
    sigaction(SIGUSR1,
              &(struct sigaction){.sa_handler = collect_in_handler, .sa_flags = SA_ONSTACK},
              &before);
    (void)raise(SIGUSR1);
    sigaction(SIGUSR1, &before, NULL);
    sigaltstack(&outer, NULL);
}

/* Nothing else refers to the owner, not even the stack. */
static void run_unowned(struct fixture *f, void (*chore)(struct generator *), bool leaving) {
    open_exact(f, "");
    start(f, generators, true);
    generators->given = new_node(f, 1);
    loam_weak *weak = loam_retain(f->self, loam_weak_new(f->self, new_node(f, 2)));
    assert_true(
        loam_fiber_set_owner(f->self, generators->fiber, loam_weak_get(f->self, weak, NULL)));
    generators->chore = chore;
    generators->collects_while_leaving = leaving;
    resume(generators);
    assert_node(f, loam_weak_get(f->self, weak, NULL), 2);
    assert_int_equal(survivors(f), 1);
}

static void a_running_fiber_keeps_its_owner(struct fixture *f) {
    run_unowned(f, collect_on_fiber, false);
}

static void a_fiber_that_is_being_left_keeps_its_owner(struct fixture *f) {
    run_unowned(f, collect_on_fiber, true);
}

static void a_fiber_under_a_signal_handler_keeps_its_owner(struct fixture *f) {
    need_signals();
    run_unowned(f, collect_on_signal_stack, false);
}

static void the_path_to_an_object_leads_through_the_owner(struct fixture *f) {
    open_exact(f, "");
    node *owner = loam_retain(f->self, start(f, generators, true));
    char *path = loam_why_alive(f->self, generators->list);
    assert_mentions(path, "pin");
    assert_mentions(path, "(fiber) -> node");
    free(path);
    assert_true(loam_release(f->self, owner));
}

int main(void) {
    static const struct test tests[] = {
        TEST(a_fiber_lives_as_long_as_its_owner, ANY),
        TEST(a_scanned_stack_lives_as_long_as_its_owner, ANY),
        TEST(a_chain_of_generators_is_kept_whole, ANY),
        TEST(the_owners_finalizer_may_resume_the_fiber, ANY),
        TEST(a_fiber_can_be_a_root_again, ANY),
        TEST(a_fiber_that_runs_during_a_cycle_loses_nothing, STEPS),
        TEST(a_running_fiber_keeps_its_owner, ANY),
        TEST(a_fiber_that_is_being_left_keeps_its_owner, ANY),
        TEST(a_fiber_under_a_signal_handler_keeps_its_owner, DEFAULT),
        TEST(the_path_to_an_object_leads_through_the_owner, DEFAULT),
    };
    return run_under_collectors(tests, COUNT(tests));
}
