/* Private stacks: a pause skips those that have not run, and loses nothing by it. */
#include "runtime/heap.h"
#include "support/objects.h"

#include <sys/mman.h>
#include <ucontext.h>

enum { LENGTH = 20, STACK_SIZE = 128 * 1024, TASKS = 64, FAR = 9 << 20 };

struct task {
    const struct fixture *shared;
    loam_fiber *fiber;
    char *stack;
    ucontext_t context, caller;
    node *volatile *list; /* on its stack */
    void (*leave)(void *task);
    bool whole;
};

static struct task tasks[TASKS], *starting;

static void swap_in(void *arg) {
    struct task *task = arg;
    swapcontext(&task->caller, &task->context);
}

static void swap_out(void *arg) {
    struct task *task = arg;
    swapcontext(&task->context, &task->caller);
}

/* Each turn looks at the list, and replaces it. */
__attribute__((no_sanitize_address)) static void run_task(void) {
    struct task *task = starting;
    struct fixture own = attach_to(task->shared);
    node *volatile list = NULL;
    LOAM_LOCAL(own.self, list);
    for (task->list = &list;;) {
        list = new_list(&own, LENGTH);
        loam_fiber_switch(own.self, task->fiber, task->leave, task);
        own = attach_to(task->shared);
        task->whole = loam_base(own.heap, list) && list_is_whole(list, LENGTH);
    }
}

static bool takes_turn(loam_thread *self, struct task *task) {
    task->whole = false;
    loam_fiber_switch(self, NULL, swap_in, task);
    return task->whole;
}

static NOINLINE void start_task(struct fixture *f, struct task *task) {
    if (os_fake_stack()) skip(); /* no stack settles then */
    *task = (struct task){.shared = f, .leave = swap_out};
    task->stack =
        mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    task->fiber = loam_fiber_new(f->self, task->stack, STACK_SIZE);
    assert_true(task->fiber && loam_fiber_set_private(f->self, task->fiber, true));
    getcontext(&task->context);
    task->context.uc_stack = (stack_t){.ss_sp = task->stack, .ss_size = STACK_SIZE};
    makecontext(&task->context, run_task, 0);
    takes_turn(f->self, starting = task);
}

static void unmap_task(const struct task *task) {
    os_allow(task->stack, STACK_SIZE); /* its frames never returned */
    munmap(task->stack, STACK_SIZE);
}

static void end_task(struct fixture *f, const struct task *task) {
    loam_fiber_free(f->self, task->fiber);
    unmap_task(task);
}

static void start_tasks(struct fixture *f) {
    for (size_t i = 0; i < TASKS; i++) start_task(f, &tasks[i]);
}

static void check_and_end_tasks(struct fixture *f) {
    churn(f, 256 * KIB);
    for (size_t i = 0; i < TASKS; i++) assert_true(takes_turn(f->self, &tasks[i]));
    for (size_t i = 0; i < TASKS; i++) end_task(f, &tasks[i]);
}

static void protect_from(size_t first, int protection) {
    for (size_t i = first; i < TASKS; i++) mprotect(tasks[i].stack, STACK_SIZE, protection);
}

/* Its first stop, and none of its steps. */
static void begin_a_cycle(struct fixture *f) {
    finish_cycle(f);
    world_lock(&f->heap->world, f->self);
    f->heap->collector->collect(f->heap, f->self, DEMAND_TRACE);
    world_unlock(&f->heap->world);
}

static void a_minor_reads_only_the_stacks_that_ran(struct fixture *f) {
    for (int exact = 0; exact <= 1; exact++) {
        (exact ? open_exact : open_scanned)(f, "min-heap=64m");
        start_tasks(f);
        loam_collect(f->self, LOAM_FULL);
        protect_from(2, PROT_NONE);
        for (size_t turn = 0; turn < 6; turn++) {
            assert_true(takes_turn(f->self, &tasks[turn % 2]));
            loam_collect(f->self, LOAM_MINOR);
            churn(f, 64 * KIB);
        }
        protect_from(2, PROT_READ | PROT_WRITE);
        collect_every_way(f);
        check_and_end_tasks(f);
    }
}

static void a_cycle_reads_parked_stacks_in_none_of_its_stops(struct fixture *f) {
    open_scanned(f, "statics=off");
    start_tasks(f);
    loam_collect(f->self, LOAM_FULL);
    protect_from(0, PROT_NONE);
    begin_a_cycle(f);
    protect_from(0, PROT_READ | PROT_WRITE);
    while (cycle_state(&f->heap->cycle) == CYCLE_ROOTS) loam_step(f->self, 1);
    protect_from(0, PROT_NONE);
    finish_cycle(f);
    protect_from(0, PROT_READ | PROT_WRITE);
    assert_int_equal(stats_of(f).full_collections, 2);
    check_and_end_tasks(f);
}

static void fibers_run_and_end_while_a_cycle_scans_them(struct fixture *f) {
    for (int exact = 0; exact <= 1; exact++) {
        (exact ? open_exact : open_scanned)(f, "statics=off,verify=on");
        start_tasks(f);
        loam_collect(f->self, LOAM_FULL);
        for (size_t turn = 0, round = 0; round < 4; round++) {
            begin_a_cycle(f);
            do {
                struct task *task = &tasks[++turn * 37 % TASKS];
                assert_true(takes_turn(f->self, task));
                if (turn % 3 == 0) end_task(f, task), start_task(f, task);
                if (turn % 5 == 0) loam_collect(f->self, LOAM_MINOR);
            } while (loam_step(f->self, 1));
        }
        check_and_end_tasks(f);
    }
}

static NOINLINE void send_list(struct fixture *f, struct task *task, bool keeps_promise) {
    node *list = new_list(f, LENGTH);
    if (keeps_promise) loam_fiber_set_private(f->self, task->fiber, false);
    *task->list = list;
    if (keeps_promise) loam_fiber_set_private(f->self, task->fiber, true);
}

static void a_stack_may_be_written_while_the_promise_is_withdrawn(struct fixture *f) {
    open_exact(f, "verify=on");
    start_task(f, tasks);
    loam_collect(f->self, LOAM_FULL);
    send_list(f, tasks, true);
    collect_every_way(f);
    assert_true(takes_turn(f->self, tasks));
    end_task(f, tasks);
}

static void verify_finds_a_broken_promise(struct fixture *f) {
    open_exact(f, "verify=on");
    record_faults(f);
    start_task(f, tasks);
    loam_collect(f->self, LOAM_FULL);
    send_list(f, tasks, false);
    loam_collect(f->self, LOAM_MINOR);
    assert_mentions(f->first_fault, "private stack");
    assert_true(takes_turn(f->self, tasks));
    end_task(f, tasks);
}

/* Each owner but the first is reached only from the stack before it. The chain is cut halfway. */
static void a_cycle_follows_owners_and_retires_the_rest(struct fixture *f) {
    open_exact(f, "verify=on");
    start_tasks(f);
    node *first = new_node(f, 0);
    LOAM_LOCAL(f->self, first);
    for (size_t i = 0; i < TASKS; i++)
        assert_true(loam_fiber_set_owner(f->self, tasks[i].fiber, i ? *tasks[i - 1].list : first));
    loam_collect(f->self, LOAM_FULL);
    assert_true(takes_turn(f->self, &tasks[TASKS / 2 - 1]));
    begin_a_cycle(f);
    finish_cycle(f);
    assert_int_equal(f->heap->world.fibers.all.count, TASKS / 2);
    assert_int_equal(stats_of(f).live_objects, 1 + TASKS / 2 * LENGTH);
    for (size_t i = 0; i < TASKS / 2; i++) assert_list(f, *tasks[i].list, LENGTH);
    for (size_t i = 0; i < TASKS; i++) unmap_task(&tasks[i]);
}

static void collect_and_swap_out(void *arg) {
    struct task *task = arg;
    struct fixture own = attach_to(task->shared);
    loam_fiber_set_owner(own.self, task->fiber, new_node(&own, 0));
    loam_collect(own.self, LOAM_MINOR);
    begin_a_cycle(&own);
    finish_cycle(&own);
    task->whole = own.heap->world.fibers.all.count == 1;
    swap_out(task);
}

static void a_thread_keeps_the_fiber_that_it_is_leaving(struct fixture *f) {
    open_exact(f, "");
    start_task(f, tasks);
    tasks->leave = collect_and_swap_out;
    assert_true(takes_turn(f->self, tasks));
    end_task(f, tasks);
}

/* The fiber is woken as soon as the program runs after the remark. */
static void a_fiber_is_kept_for_its_owners_finalizer_though_it_is_woken(struct fixture *f) {
    size_t finalized = 0;
    open_exact(f, "");
    start_task(f, tasks);
    node *owner = new_node(f, 0);
    LOAM_LOCAL(f->self, owner);
    assert_true(loam_fiber_set_owner(f->self, tasks->fiber, owner));
    assert_true(loam_set_finalizer(f->self, owner, count_finalized, &finalized, LOAM_UNORDERED));
    loam_collect(f->self, LOAM_FULL);
    owner = NULL;
    begin_a_cycle(f);
    while (cycle_is_marking(&f->heap->cycle)) loam_step(f->self, 1);
    assert_true(loam_fiber_set_private(f->self, tasks->fiber, false));
    finish_cycle(f);
    assert_int_equal(loam_run_finalizers(f->self), 1);
    assert_list(f, *tasks->list, LENGTH);
    end_task(f, tasks);
}

static void a_stack_is_found_from_any_address_in_it(struct fixture *f) {
    enum { STACKS = 200 };
    static char memory[STACKS * STACKS * 64];
    const loam_fiber *made[STACKS];
    open_exact(f, "");
    const struct fibers *fibers = &f->heap->world.fibers;
    loam_fiber *outer = loam_fiber_new(f->self, memory, sizeof memory);
    for (size_t i = 0; i < STACKS; i++)
        made[i] = loam_fiber_new(f->self, memory + i * i * 64, (2 * i + 1) * 64);
    loam_fiber_free(f->self, loam_fiber_new(f->self, memory + 64, 3 * (size_t)64));
    for (size_t i = 0; i < STACKS - 1; i++)
        for (size_t at = i * i * 64; at < (i + 1) * (i + 1) * 64; at += 56)
            assert_ptr_equal(fiber_at(fibers, memory + at), made[i]);
    loam_fiber_free(f->self, (loam_fiber *)made[9]);
    assert_ptr_equal(fiber_at(fibers, memory + 90 * (size_t)64), outer);
    assert_null(fiber_at(fibers, memory + sizeof memory));
}

/* ---- Threads ---- */

struct sleeper {
    struct fixture *f;
    pthread_barrier_t barrier;
    loam_thread *self;
    int turns;
    array *far;
};

static void *sleep_through_a_turn(void *arg) {
    struct sleeper *sleeper = arg;
    pthread_barrier_wait(&sleeper->barrier);
    pthread_barrier_wait(&sleeper->barrier);
    return NULL;
}

static void *sleep_with_a_list(void *arg) {
    struct sleeper *sleeper = arg;
    struct fixture own = attach_to(sleeper->f);
    bool whole = loam_fiber_set_private(sleeper->self = own.self, NULL, true);
    node *volatile list = NULL;
    LOAM_LOCAL(own.self, list);
    for (int turn = 0; turn < sleeper->turns; turn++) {
        list = new_list(&own, LENGTH);
        loam_blocking(own.self, sleep_through_a_turn, sleeper);
        whole &= loam_base(own.heap, list) && list_is_whole(list, LENGTH);
    }
    return whole ? arg : NULL;
}

static void a_blocked_thread_settles_and_keeps_its_objects(struct fixture *f) {
    if (os_fake_stack()) skip();
    for (int exact = 0; exact <= 1; exact++) {
        (exact ? open_exact : open_scanned)(f, "verify=on");
        struct sleeper sleeper = {f, .turns = 3};
        loam_collect(f->self, LOAM_FULL);
        pthread_barrier_init(&sleeper.barrier, NULL, 2);
        pthread_t thread = start_thread(sleep_with_a_list, &sleeper);
        for (int turn = 0; turn < sleeper.turns; turn++) {
            meet(f->self, &sleeper.barrier);
            assert_false(fiber_is_settled(&sleeper.self->home));
            loam_collect(f->self, LOAM_MINOR);
            assert_true(fiber_is_settled(&sleeper.self->home));
            assert_true(sleeper.self->dormant);
            if (f->heap->collector->step) begin_a_cycle(f);
            if (turn) finish_cycle(f);
            churn(f, 64 * KIB);
            meet(f->self, &sleeper.barrier);
        }
        assert_non_null(join_thread(f->self, thread));
        pthread_barrier_destroy(&sleeper.barrier);
    }
}

static void *sleep_until_the_heap_is_gone(void *arg) {
    struct sleeper *sleeper = arg;
    loam_thread *self = sleeper->self = loam_attach(sleeper->f->heap);
    loam_fiber_set_private(self, NULL, true);
    return loam_blocking(self, sleep_through_a_turn, sleeper);
}

static int collect_in_child(void *f) {
    collect_every_way(f);
    return ((struct fixture *)f)->heap->world.dormant_count != 0;
}

static void a_dormant_thread_outlasts_a_fork_and_its_heap(struct fixture *f) {
    if (os_fake_stack()) skip();
    open_exact(f, "markers=1");
    struct sleeper sleeper = {.f = f};
    pthread_barrier_init(&sleeper.barrier, NULL, 2);
    pthread_t thread = start_thread(sleep_until_the_heap_is_gone, &sleeper);
    meet(f->self, &sleeper.barrier);
    loam_collect(f->self, LOAM_FULL);
    assert_true(sleeper.self->dormant);
    assert_int_equal(status_of_child(collect_in_child, f), 0);
    close_heap(f);
    pthread_barrier_wait(&sleeper.barrier);
    pthread_join(thread, NULL);
    pthread_barrier_destroy(&sleeper.barrier);
}

/* The heap outgrows the tables that its barrier knew of, while it is dormant. */
static void *store_after_sleeping(void *arg) {
    struct sleeper *sleeper = arg;
    loam_thread *self = sleeper->self = loam_attach(sleeper->f->heap);
    loam_fiber_set_private(self, NULL, true);
    loam_blocking(self, sleep_through_a_turn, sleeper);
    struct fixture own = attach_to(sleeper->f);
    LOAM_STORE(self, sleeper->far, at[FAR - 1], new_list(&own, LENGTH));
    return NULL;
}

static void a_roused_thread_logs_stores_in_a_heap_that_has_grown(struct fixture *f) {
    open_exact(f, "");
    struct sleeper sleeper = {.f = f};
    LOAM_LOCAL(f->self, sleeper.far);
    pthread_barrier_init(&sleeper.barrier, NULL, 2);
    pthread_t thread = start_thread(store_after_sleeping, &sleeper);
    meet(f->self, &sleeper.barrier);
    loam_collect(f->self, LOAM_FULL);
    sleeper.far = new_array(f, FAR);
    loam_collect(f->self, LOAM_FULL);
    meet(f->self, &sleeper.barrier);
    join_thread(f->self, thread);
    loam_collect(f->self, LOAM_MINOR);
    assert_list(f, sleeper.far->at[FAR - 1], LENGTH);
    pthread_barrier_destroy(&sleeper.barrier);
}

static void *resume_half(void *first) {
    loam_thread *self = loam_attach(tasks->shared->heap);
    bool whole = true;
    for (size_t turn = 0; turn < 3000; turn++) {
        whole &= takes_turn(self, (struct task *)first + turn * turn % 31);
        if (turn % 16 == 0) loam_step(self, 1000);
    }
    return whole ? first : NULL;
}

static void threads_resume_fibers_beside_the_marker(struct fixture *f) {
    open_exact(f, "nursery=64k,growth=1.1,signals=off");
    start_tasks(f);
    loam_collect(f->self, LOAM_FULL);
    pthread_t one = start_thread(resume_half, tasks);
    pthread_t other = start_thread(resume_half, tasks + TASKS / 2);
    assert_non_null(join_thread(f->self, one));
    assert_non_null(join_thread(f->self, other));
    check_and_end_tasks(f);
}

/* The next cycle may begin at any step of the tidying, and would evacuate if it saw holes. */
static void holes_go_uncounted_while_settled_roots_are_many(struct fixture *f) {
    open_exact(f, "pause=100us");
    node *list = new_list(f, NODES_IN(8 * MIB));
    LOAM_LOCAL(f->self, list);
    for (node *each = list; each; each = each->next) {
        assert_true(loam_retain(f->self, each));
        for (int i = 0; i < 7; i++) LOAM_STORE(f->self, each, next, each->next->next);
    }
    loam_collect(f->self, LOAM_FULL);
    tidy_begin(f->heap);
    for (bool done = false; !done;) {
        done = tidy(f->heap, 0);
        assert_int_equal(f->heap->cycle.sparse_bytes, 0);
    }
}

int main(void) {
    static const struct test tests[] = {
        TEST_UNDER(holes_go_uncounted_while_settled_roots_are_many, "incremental"),
        TEST(a_minor_reads_only_the_stacks_that_ran, GENERATIONS),
        TEST_UNDER(a_cycle_reads_parked_stacks_in_none_of_its_stops, "incremental"),
        TEST(fibers_run_and_end_while_a_cycle_scans_them, STEPS),
        TEST(a_stack_may_be_written_while_the_promise_is_withdrawn, ANY),
        TEST(verify_finds_a_broken_promise, GENERATIONS),
        TEST(a_cycle_follows_owners_and_retires_the_rest, STEPS),
        TEST_UNDER(a_fiber_is_kept_for_its_owners_finalizer_though_it_is_woken, "incremental"),
        TEST(a_stack_is_found_from_any_address_in_it, DEFAULT),
        TEST(a_blocked_thread_settles_and_keeps_its_objects, GENERATIONS),
        TEST_UNDER(a_dormant_thread_outlasts_a_fork_and_its_heap, "incremental"),
        TEST_UNDER(a_roused_thread_logs_stores_in_a_heap_that_has_grown, "incremental"),
        TEST_UNDER(a_thread_keeps_the_fiber_that_it_is_leaving, "incremental"),
        TEST(threads_resume_fibers_beside_the_marker, STEPS),
    };
    return run_under_collectors(tests, COUNT(tests));
}
