/* Stacks that the program switches between: running, suspended and migrating. */
#include "support/objects.h"

#include <ucontext.h>

enum { LENGTH = 200, STACK_SIZE = 256 * 1024 };

struct task {
    const struct fixture *shared;
    loam_fiber *fiber;
    void *stack;
    ucontext_t context, caller;
    bool exact; /* keeps its list in a handle */
    bool whole;
};

static void swap_in(void *arg) {
    struct task *task = arg;
    swapcontext(&task->caller, &task->context);
}

static void swap_out(void *arg) {
    struct task *task = arg;
    swapcontext(&task->context, &task->caller);
}

static void resume(loam_thread *self, struct task *task) {
    loam_fiber_switch(self, NULL, swap_in, task);
}

static void suspend(struct task *task) {
    loam_fiber_switch(loam_attach(task->shared->heap), task->fiber, swap_out, task);
}

/* Each turn collects on the fiber's own stack, and then looks at the list. */
static void take_turns(struct task *task, node *volatile *list) {
    for (;;) {
        suspend(task);
        struct fixture own = attach_to(task->shared);
        collect_every_way(&own);
        task->whole = loam_base(own.heap, *list) && list_is_whole(*list, LENGTH);
    }
}

/* AddressSanitizer could move the list's variable off the fiber's stack. */
__attribute__((no_sanitize_address)) static void run_task(unsigned high, unsigned low) {
    struct task *task = (struct task *)((uintptr_t)high << 32 | low);
    struct fixture own = attach_to(task->shared);
    node *volatile list = new_list(&own, LENGTH);
    if (!task->exact) take_turns(task, &list);
    LOAM_LOCAL(own.self, list);
    take_turns(task, &list);
}

static void start_task(struct fixture *f, struct task *task, bool exact) {
    *task = (struct task){.shared = f, .stack = test_calloc(1, STACK_SIZE), .exact = exact};
    task->fiber = loam_fiber_new(f->self, task->stack, STACK_SIZE);
    assert_non_null(task->fiber);
    getcontext(&task->context);
    task->context.uc_stack = (stack_t){.ss_sp = task->stack, .ss_size = STACK_SIZE};
    makecontext(&task->context, (void (*)(void))run_task, 2, (unsigned)((uintptr_t)task >> 32),
                (unsigned)(uintptr_t)task);
    resume(f->self, task);
}

static void end_task(struct fixture *f, struct task *task) {
    loam_fiber_free(f->self, task->fiber);
    test_free(task->stack);
}

static void assert_takes_turn(struct fixture *f, struct task *task) {
    task->whole = false;
    resume(f->self, task);
    assert_true(task->whole);
}

static void running_and_suspended_stacks_are_roots(struct fixture *f) {
    open_scanned(f, "statics=off");
    node *volatile own = new_list(f, LENGTH);
    static struct task tasks[3];
    for (size_t i = 0; i < COUNT(tasks); i++) start_task(f, &tasks[i], false);
    collect_every_way(f);
    for (size_t i = 0; i < COUNT(tasks); i++) assert_takes_turn(f, &tasks[i]);
    assert_list(f, own, LENGTH);
    for (size_t i = 0; i < COUNT(tasks); i++) end_task(f, &tasks[i]);
}

static void each_fiber_has_its_own_handles_until_it_is_freed(struct fixture *f) {
    open_exact(f, "");
    node *own = new_list(f, LENGTH);
    LOAM_LOCAL(f->self, own);
    static struct task tasks[200];
    for (size_t i = 0; i < COUNT(tasks); i++) start_task(f, &tasks[i], true);
    assert_takes_turn(f, &tasks[0]);
    assert_takes_turn(f, &tasks[COUNT(tasks) - 1]);
    assert_int_equal(survivors(f), (COUNT(tasks) + 1) * LENGTH);
    for (size_t i = 0; i < COUNT(tasks); i++) end_task(f, &tasks[i]);
    assert_int_equal(survivors(f), LENGTH);
    assert_list(f, own, LENGTH);
}

static void *resume_elsewhere(void *arg) {
    struct task *task = arg;
    resume(loam_attach(task->shared->heap), task);
    return NULL;
}

static void a_fiber_migrates_between_threads(struct fixture *f) {
    for (int exact = 0; exact <= 1; exact++) {
        (exact ? open_exact : open_scanned)(f, "statics=off");
        static struct task task;
        start_task(f, &task, exact);
        join_thread(f->self, start_thread(resume_elsewhere, &task));
        assert_true(task.whole);
        collect_every_way(f);
        assert_takes_turn(f, &task);
        end_task(f, &task);
    }
}

struct switcher {
    struct task task;
    struct fixture *f;
    int turn;
};

static void *switch_until_told(void *arg) {
    struct switcher *switcher = arg;
    struct fixture own = attach_to(switcher->f);
    node *volatile list = new_list(&own, LENGTH);
    pass_turn(&switcher->turn, 1);
    /* Acquire: pairs with pass_turn(). */
    while (__atomic_load_n(&switcher->turn, __ATOMIC_ACQUIRE) == 1)
        resume(own.self, &switcher->task);
    return list_is_whole(list, LENGTH) ? arg : NULL;
}

static struct switcher switcher;

static void only_suspend(void) {
    loam_thread *self = loam_attach(switcher.f->heap);
    struct fixture own = attach_to(switcher.f);
    node *volatile list = new_list(&own, LENGTH);
    for (;;) {
        switcher.task.whole = list_is_whole(list, LENGTH);
        for (int i = 0; i < 100; i++)
            loam_fiber_switch(self, switcher.task.fiber, swap_out, &switcher.task);
    }
}

static void a_thread_may_be_stopped_in_the_middle_of_a_switch(struct fixture *f) {
    need_signals();
    open_scanned(f, "statics=off");
    switcher = (struct switcher){.f = f, .task.stack = test_calloc(1, STACK_SIZE)};
    struct task *task = &switcher.task;
    task->fiber = loam_fiber_new(f->self, task->stack, STACK_SIZE);
    getcontext(&task->context);
    task->context.uc_stack = (stack_t){.ss_sp = task->stack, .ss_size = STACK_SIZE};
    makecontext(&task->context, only_suspend, 0);
    pthread_t thread = start_thread(switch_until_told, &switcher);
    await_turn(&switcher.turn, 1);
    for (int i = 0; i < 10; i++) collect_every_way(f);
    pass_turn(&switcher.turn, 2);
    assert_non_null(join_thread(f->self, thread));
    assert_true(task->whole);
    end_task(f, task);
}

int main(void) {
    static const struct test tests[] = {
        TEST(running_and_suspended_stacks_are_roots, ANY),
        TEST(each_fiber_has_its_own_handles_until_it_is_freed, ANY),
        TEST(a_fiber_migrates_between_threads, ANY),
        TEST(a_thread_may_be_stopped_in_the_middle_of_a_switch, DEFAULT),
    };
    return run_under_collectors(tests, COUNT(tests));
}
