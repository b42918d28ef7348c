/* Threads that cooperate and threads that do not; threads that exit; fork; many heaps at once. */
#include "os/os.h"
#include "support/objects.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

enum { LENGTH = 200 };

/* A second thread holds a list on its stack while it waits in some way for the first to collect. */
struct waiter {
    struct fixture *f;
    void (*wait)(struct waiter *waiter, loam_thread *self);
    int turn;
    int pipe[2];
    bool disturbed;
};

static _Thread_local node *volatile thread_list;

static void *hold_lists(void *arg) {
    struct waiter *waiter = arg;
    struct fixture own = attach_to(waiter->f);
    thread_list = new_list(&own, LENGTH);
    node *list = new_list(&own, LENGTH);
    scrub_stack();
    waiter->wait(waiter, own.self);
    bool whole = list_is_whole(list, LENGTH) && list_is_whole(thread_list, LENGTH);
    return whole && loam_base(own.heap, list) && loam_base(own.heap, thread_list) ? arg : NULL;
}

static void collect_while(struct fixture *f, void (*wait)(struct waiter *, loam_thread *)) {
    struct waiter waiter = {.f = f, .wait = wait};
    assert_int_equal(pipe(waiter.pipe), 0);
    pthread_t thread = start_thread(hold_lists, &waiter);
    await_turn(&waiter.turn, 1);
    collect_every_way(f);
    pass_turn(&waiter.turn, 2);
    assert_int_equal(write(waiter.pipe[1], "x", 1), 1);
    assert_non_null(join_thread(f->self, thread));
    assert_false(waiter.disturbed);
    close(waiter.pipe[0]);
    close(waiter.pipe[1]);
}

static void spin(struct waiter *waiter, loam_thread *self) {
    (void)self;
    pass_turn(&waiter->turn, 1);
    errno = EDOM;
    await_turn(&waiter->turn, 2);
    waiter->disturbed = *(volatile int *)&errno != EDOM;
}

static void a_thread_may_spin_without_telling(struct fixture *f) {
    need_signals();
    open_scanned(f, "");
    collect_while(f, spin);
}

static void read_pipe(struct waiter *waiter, loam_thread *self) {
    (void)self;
    char byte = 0;
    pass_turn(&waiter->turn, 1);
    waiter->disturbed = read(waiter->pipe[0], &byte, 1) != 1;
}

static void a_thread_may_block_without_telling(struct fixture *f) {
    need_signals();
    open_scanned(f, "");
    collect_while(f, read_pipe);
}

static void poll_loam(struct waiter *waiter, loam_thread *self) {
    pass_turn(&waiter->turn, 1);
    /* Acquire: pairs with pass_turn(). */
    while (__atomic_load_n(&waiter->turn, __ATOMIC_ACQUIRE) != 2) loam_poll(self);
}

static void polling_stops_a_thread_without_signals(struct fixture *f) {
    open_scanned(f, "signals=off");
    collect_while(f, poll_loam);
}

/* A signal handler would make poll() fail, whatever its flags. */
static void *await_input(void *arg) {
    struct waiter *waiter = arg;
    pass_turn(&waiter->turn, 1);
    struct pollfd input = {.fd = waiter->pipe[0], .events = POLLIN};
    waiter->disturbed = poll(&input, 1, -1) != 1;
    return NULL;
}

static void block(struct waiter *waiter, loam_thread *self) {
    loam_blocking(self, await_input, waiter);
}

static void a_blocking_region_is_neither_awaited_nor_signalled(struct fixture *f) {
    open_scanned(f, "");
    collect_while(f, block);
}

static void *allocate_and_collect(void *arg) {
    struct fixture *f = arg;
    node *volatile list = new_list(f, LENGTH);
    collect_every_way(f);
    return list_is_whole(list, LENGTH) ? arg : NULL;
}

static void *come_back_in(void *arg) {
    struct fixture *f = arg;
    return loam_unblocked(f->self, allocate_and_collect, f);
}

static void a_blocking_region_may_come_back_in(struct fixture *f) {
    open_scanned(f, "");
    node *volatile outer = new_list(f, LENGTH);
    assert_ptr_equal(loam_blocking(f->self, come_back_in, f), f);
    assert_list(f, outer, LENGTH);
}

static void attaching_again_gives_the_same_handle(struct fixture *f) {
    open_exact(f, "");
    assert_ptr_equal(loam_attach(f->heap), f->self);
    loam_detach(f->self);
    f->self = loam_attach(f->heap);
    assert_list(f, new_list(f, LENGTH), LENGTH);
}

static array *results;

static void *store_and_exit(void *arg) {
    struct fixture own = attach_to(arg);
    node *list = new_list(&own, LENGTH);
    for (size_t i = 0; !loam_compare_and_swap(own.self, &results->at[i], NULL, list);) i++;
    return NULL;
}

/* Under signals=off, a collection would wait for ever on a thread that stayed attached. */
static void a_thread_that_exits_is_detached_and_its_stores_count(struct fixture *f) {
    open_exact(f, "signals=off");
    results = new_array(f, 40);
    assert_true(LOAM_GLOBAL(f->self, results));
    collect_every_way(f);
    pthread_t threads[40];
    for (size_t i = 0; i < COUNT(threads); i++) threads[i] = start_thread(store_and_exit, f);
    for (size_t i = 0; i < COUNT(threads); i++) join_thread(f->self, threads[i]);
    collect_every_way(f);
    for (size_t i = 0; i < COUNT(threads); i++) assert_list(f, results->at[i], LENGTH);
    assert_int_equal(survivors(f), 1 + COUNT(threads) * LENGTH);
}

struct churner {
    struct fixture *f;
    int begun, done;
};

static void *churn_until_done(void *arg) {
    struct churner *churner = arg;
    struct fixture own = attach_to(churner->f);
    pass_turn(&churner->begun, 1);
    /* Acquire: pairs with pass_turn(). */
    while (!__atomic_load_n(&churner->done, __ATOMIC_ACQUIRE)) churn_old(&own, 64 * KIB);
    return NULL;
}

static int carry_on_in_child(void *arg) {
    struct fixture *f = arg;
    LOAM_STORE(f->self, results, at[1], new_list(f, LENGTH));
    for (int i = 0; i < 72; i++) churn_old(f, 256 * KIB); /* more than the heap can hold */
    collect_every_way(f);
    assert_list(f, results->at[0], 100 * LENGTH);
    assert_list(f, results->at[1], LENGTH);
    close_heap(f);
    _exit(0); /* a leak checker would miss the threads that the fork left behind */
}

static void a_forked_child_carries_on_with_the_heap(struct fixture *f) {
    need_threads_across_fork();
    open_exact(f, "markers=2,max-heap=16m");
    results = new_array(f, 2);
    assert_true(LOAM_GLOBAL(f->self, results));
    LOAM_STORE(f->self, results, at[0], new_list(f, 100 * LENGTH));
    struct churner churner = {.f = f};
    pthread_t thread = start_thread(churn_until_done, &churner);
    await_turn(&churner.begun, 1); /* or a child may inherit a lock of ASan's */
    int status = 0;
    for (int i = 0; i < 3; i++) {
        loam_collect(f->self, LOAM_FULL);
        status |= status_of_child(carry_on_in_child, f);
    }
    pass_turn(&churner.done, 1);
    join_thread(f->self, thread);
    assert_int_equal(status, 0);
    assert_list(f, results->at[0], 100 * LENGTH);
}

static void heaps_are_many_and_independent(struct fixture *f) {
    static struct fixture heaps[100];
    static node *lists[COUNT(heaps)];
    /* Not enough for so many heaps of full size. */
    bool few_addresses = THREAD_SANITIZER || os_address_space_left() != SIZE_MAX;
    for (size_t i = 0; i < COUNT(heaps); i++) {
        heaps[i] = (struct fixture){.collector = f->collector};
        open_exact(&heaps[i], few_addresses ? "max-heap=4m" : "");
        lists[i] = new_list(&heaps[i], (long)i + 1);
        assert_true(LOAM_GLOBAL(heaps[i].self, lists[i]));
    }
    for (size_t i = 0; i < COUNT(heaps); i += 2) close_heap(&heaps[i]);
    for (size_t i = 1; i < COUNT(heaps); i += 2) {
        assert_int_equal(stats_of(&heaps[i]).collections, 0);
        assert_int_equal(survivors(&heaps[i]), i + 1);
        assert_list(&heaps[i], lists[i], (long)i + 1);
        close_heap(&heaps[i]);
    }
}

static void a_pointer_into_another_heap_retains_nothing(struct fixture *f) {
    struct fixture other = {.collector = f->collector};
    open_exact(f, "");
    open_exact(&other, "");
    node *holder = new_node(f, 1);
    LOAM_LOCAL(f->self, holder);
    node *foreign = new_node(&other, 2);
    LOAM_STORE(f->self, holder, next, foreign);
    assert_null(loam_base(f->heap, foreign));
    assert_int_equal(survivors(f), 1);
    assert_int_equal(survivors(&other), 0);
    close_heap(&other);
    collect_every_way(f);
    assert_ptr_equal(holder->next, foreign);
}

/* Each thread collects one heap while the others collect the rest, and is wanted by all of them. */
static void *use_three_heaps(void *arg) {
    const struct fixture *shared = arg;
    struct fixture own[3];
    node *volatile lists[3];
    for (size_t i = 0; i < 3; i++) own[i] = attach_to(&shared[i]);
    bool whole = true;
    for (size_t round = 0; round < 10; round++) {
        for (size_t i = 0; i < 3; i++) lists[i] = new_list(&own[i], LENGTH);
        for (size_t i = 0; i < 3; i++)
            loam_collect(own[i].self, round % 2 ? LOAM_FULL : LOAM_MINOR);
        for (size_t i = 0; i < 3; i++) churn(&own[i], 16 * KIB);
        for (size_t i = 0; i < 3; i++) whole &= list_is_whole(lists[i], LENGTH);
    }
    return whole ? arg : NULL;
}

static void threads_are_attached_to_several_heaps_at_once(struct fixture *f) {
    need_signals();
    struct fixture heaps[3];
    for (size_t i = 0; i < 3; i++) {
        heaps[i] = (struct fixture){.collector = f->collector};
        open_scanned(&heaps[i], "");
        loam_detach(heaps[i].self);
    }
    pthread_t threads[3];
    void *results_of[3];
    for (size_t i = 0; i < 3; i++) threads[i] = start_thread(use_three_heaps, heaps);
    for (size_t i = 0; i < 3; i++) pthread_join(threads[i], &results_of[i]);
    for (size_t i = 0; i < 3; i++) close_heap(&heaps[i]);
    for (size_t i = 0; i < 3; i++) assert_non_null(results_of[i]);
}

static void *outlive_heap(void *arg) {
    struct churner *churner = arg;
    struct fixture own = attach_to(churner->f);
    churn(&own, KIB);
    pass_turn(&churner->done, 1);
    await_turn(&churner->done, 2);
    return arg;
}

static void an_idle_thread_may_outlive_its_heap(struct fixture *f) {
    open_scanned(f, "");
    struct churner churner = {.f = f};
    pthread_t thread = start_thread(outlive_heap, &churner);
    await_turn(&churner.done, 1);
    open_scanned(f, "signals=off");
    pass_turn(&churner.done, 2);
    assert_non_null(join_thread(f->self, thread));
    assert_non_null(allocate_and_collect(f));
}

int main(void) {
    static const struct test tests[] = {
        TEST(a_thread_may_spin_without_telling, ANY),
        TEST(a_thread_may_block_without_telling, ANY),
        TEST(polling_stops_a_thread_without_signals, ANY),
        TEST(a_blocking_region_is_neither_awaited_nor_signalled, ANY),
        TEST(a_blocking_region_may_come_back_in, ANY),
        TEST(attaching_again_gives_the_same_handle, DEFAULT),
        TEST(a_thread_that_exits_is_detached_and_its_stores_count, ANY),
        TEST(a_forked_child_carries_on_with_the_heap, ANY),
        TEST(heaps_are_many_and_independent, DEFAULT),
        TEST(a_pointer_into_another_heap_retains_nothing, ANY),
        TEST(threads_are_attached_to_several_heaps_at_once, ANY),
        TEST(an_idle_thread_may_outlive_its_heap, DEFAULT),
    };
    return run_under_collectors(tests, COUNT(tests));
}
