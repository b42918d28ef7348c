/* Threads that start, block, stop and end in every way. */
#include "isolate.h"

#include <gc/javaxfc.h>
#include <limits.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <unistd.h>

/* From here on these names are glibc's, as in a library that has never heard of libgc. */
#undef pthread_create
#undef pthread_join

static sem_t arrived, released;
static atomic_long progress;
static atomic_bool done;

static void await(sem_t *semaphore) {
    while (sem_wait(semaphore) != 0) continue;
}

static void *pause_here(void *result) {
    sem_post(&arrived);
    await(&released);
    return result;
}

static pthread_t start(void *(*fn)(void *), void *arg) {
    pthread_t thread;
    assert_int_equal(GC_pthread_create(&thread, NULL, fn, arg), 0);
    return thread;
}

static pthread_t start_foreign(void *(*fn)(void *), void *arg) {
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, fn, arg), 0);
    return thread;
}

static void churn_during_pause(void) {
    await(&arrived);
    churn();
    sem_post(&released);
}

static void *hold_cells(void *unused) {
    struct cell *volatile slots[N];
    fill(slots, N);
    pause_here(NULL);
    assert_int_equal(lost(slots, N), 0);
    return unused;
}

static void *register_and_hold(void *unused) {
    struct GC_stack_base base, stored;
    assert_false(GC_thread_is_registered());
    assert_int_equal(GC_get_stack_base(&base), GC_SUCCESS);
    assert_int_equal(GC_register_my_thread(&base), GC_SUCCESS);
    assert_int_equal(GC_register_my_thread(&base), GC_DUPLICATE);
    assert_non_null(GC_get_my_stackbottom(&stored));
    assert_ptr_equal(stored.mem_base, base.mem_base);
    hold_cells(NULL);
    assert_int_equal(GC_unregister_my_thread(), GC_SUCCESS);
    assert_false(GC_thread_is_registered());
    return unused;
}

static void a_thread_registers_itself(void) {
    GC_allow_register_threads();
    pthread_t thread = start_foreign(register_and_hold, NULL);
    churn_during_pause();
    pthread_join(thread, NULL);
}

static void *block_signals_and_hold(void *unused) {
    sigset_t all;
    sigfillset(&all);
    GC_pthread_sigmask(SIG_SETMASK, &all, NULL);
    return hold_cells(unused);
}

static void a_thread_cannot_block_the_stop_signal(void) {
    GC_set_suspend_signal(SIGUSR2);
    GC_INIT();
    assert_int_equal(GC_get_suspend_signal(), SIGUSR2);
    pthread_t thread = start(block_signals_and_hold, NULL);
    churn_during_pause();
    GC_pthread_join(thread, NULL);
}

static void *reactivate(void *unused) {
    pause_here(NULL);
    return GC_call_with_gc_active(hold_cells, unused);
}

static void *hold_and_block(void *token) {
    struct cell *volatile slots[N];
    fill(slots, N);
    assert_ptr_equal(GC_do_blocking(reactivate, token), token);
    assert_int_equal(lost(slots, N), 0);
    return NULL;
}

static void blocked_threads_keep_their_objects(void) {
    pthread_t thread = start(hold_and_block, &arrived);
    churn_during_pause();
    churn_during_pause();
    GC_pthread_join(thread, NULL);
}

static void *make_result(void *exits) {
    struct cell *volatile *result = GC_malloc(N * sizeof *result);
    fill(result, N);
    sem_post(&arrived);
    if (exits) GC_pthread_exit((void *)result);
    return (void *)result;
}

static void a_result_lives_until_it_is_joined(void) {
    pthread_t threads[8];
    for (size_t i = 0; i < COUNT(threads); i++) {
        threads[i] = start(make_result, i % 2 ? &arrived : NULL);
        await(&arrived);
        churn();
    }
    for (size_t i = 0; i < COUNT(threads); i++) {
        void *result;
        assert_int_equal(GC_pthread_join(threads[i], &result), 0);
        assert_int_equal(lost(result, N), 0);
    }
}

static pthread_key_t exit_key;

/* Runs in every round of destructors, the last included. */
static void allocate_while_exiting(void *round) {
    struct cell *volatile slots[N];
    fill(slots, N);
    GC_gcollect();
    for (int i = 0; i < 2000; i++) GC_NEW(struct cell)->id = -1;
    assert_int_equal(lost(slots, N), 0);
    progress++;
    pthread_setspecific(exit_key, (char *)round + 1);
}

static void *exit_untidily(void *registers) {
    struct GC_stack_base base;
    GC_get_stack_base(&base);
    if (registers) GC_register_my_thread(&base);
    pthread_setspecific(exit_key, (void *)1);
    return NULL;
}

static void threads_may_allocate_while_exiting_and_never_unregister(void) {
    enum { ROUNDS = 10 };
    assert_int_equal(pthread_key_create(&exit_key, allocate_while_exiting), 0);
    for (int i = 0; i < ROUNDS; i++) {
        pthread_t first = start_foreign(exit_untidily, NULL);
        pthread_t second = start_foreign(exit_untidily, &arrived);
        pthread_join(first, NULL);
        pthread_join(second, NULL);
        if (i % 2) GC_gcollect();
    }
    assert_int_equal(progress, ROUNDS * 2 * PTHREAD_DESTRUCTOR_ITERATIONS);
}

static void *wait_for_ever(void *unused) {
    for (;;) pause_here(unused);
    return NULL;
}

static struct cell *volatile handed_over[N];

/* It makes no call that could tell the library that the thread is running. */
static NOINLINE void hold_in_cleanup(void *unused) {
    struct cell *volatile slots[N];
    progress++;
    for (int i = 0; i < N; i++) slots[i] = handed_over[i], handed_over[i] = NULL;
    pause_here(unused);
    assert_int_equal(lost(slots, N), 0);
}

static void *await_cancellation(void *blocks) {
    fill(handed_over, N);
    pthread_cleanup_push(hold_in_cleanup, NULL);
    if (blocks) GC_do_blocking(wait_for_ever, NULL);
    wait_for_ever(NULL);
    pthread_cleanup_pop(0);
    return NULL;
}

static void a_thread_cancelled_while_blocked_is_active_again(void) {
    pthread_t thread = start(await_cancellation, &arrived);
    await(&arrived);
    GC_pthread_cancel(thread);
    churn_during_pause();
    GC_pthread_join(thread, NULL);
}

static void give_others_time(void) {
    for (int i = 0; i < 20; i++) churn();
}

static void cancellation_waits_for_a_stop_to_end(void) {
    pthread_t thread = start(await_cancellation, NULL);
    await(&arrived);
    give_others_time();
    GC_suspend_thread(thread);
    GC_pthread_cancel(thread);
    give_others_time();
    assert_int_equal(progress, 0);
    GC_resume_thread(thread);
    churn_during_pause();
    GC_pthread_join(thread, NULL);
}

/* Large objects take the lock, so it is often found waiting for that. */
static void *keep_busy(void *unused) {
    struct cell *volatile slots[N];
    fill(slots, N);
    for (; !done; progress++) GC_free(GC_malloc_atomic(40000));
    assert_int_equal(lost(slots, N), 0);
    return unused;
}

static void await_progress(void) {
    for (long seen = progress; progress == seen;) sched_yield();
}

static void a_suspended_thread_stays_still_through_collections(void) {
    pthread_t thread = start(keep_busy, NULL);
    for (int i = 0; i < 20; i++) {
        await_progress();
        GC_suspend_thread(thread);
        long seen = progress;
        churn();
        assert_true(GC_is_thread_suspended(thread));
        assert_int_equal(progress, seen);
        GC_resume_thread(thread);
        assert_false(GC_is_thread_suspended(thread));
    }
    done = true;
    GC_pthread_join(thread, NULL);
}

static void *suspend_self(void *unused) {
    GC_suspend_thread(pthread_self());
    progress++;
    return unused;
}

static void a_thread_may_suspend_itself(void) {
    pthread_t thread = start(suspend_self, NULL);
    while (!GC_is_thread_suspended(thread)) sched_yield();
    churn();
    assert_int_equal(progress, 0);
    GC_resume_thread(thread);
    GC_pthread_join(thread, NULL);
    assert_int_equal(progress, 1);
}

static void the_program_may_stop_the_world(void) {
    pthread_t thread = start(keep_busy, NULL);
    await_progress();
    GC_stop_world_external();
    long seen = progress;
    for (int i = 0; i < 100; i++) sched_yield();
    assert_int_equal(progress, seen);
    GC_start_world_external();
    await_progress();
    done = true;
    GC_pthread_join(thread, NULL);
}

static void *last_stopped;

static void note_thread(GC_EventType event, void *thread) {
    last_stopped = thread;
    progress += event == GC_EVENT_THREAD_SUSPENDED ? 1 : 100;
}

static void stopped_threads_are_announced(void) {
    pthread_t thread = start(pause_here, NULL);
    await(&arrived);
    GC_set_on_thread_event(note_thread);
    GC_gcollect();
    assert_int_equal(progress, 101);
    assert_ptr_equal(last_stopped, id_in_callbacks(thread));
}

static void *count_locked(void *count) {
    ++*(long *)count;
    return NULL;
}

static void *count_often(void *count) {
    for (int i = 0; i < 100000; i++) {
        GC_call_with_alloc_lock(count_locked, count);
        GC_reachable_here(GC_malloc(100));
    }
    return NULL;
}

static void the_allocation_lock_excludes_other_threads(void) {
    long count = 0;
    pthread_t thread = start(count_often, &count);
    count_often(&count);
    GC_pthread_join(thread, NULL);
    assert_int_equal(count, 200000);
}

/* Allocation under the lock never collects, which shows whether that is still held. */
static void *lock_again_and_allocate(void *unused) {
    GC_alloc_lock();
    GC_alloc_unlock();
    GC_stop_world_external();
    GC_start_world_external();
    GC_word collections = GC_get_gc_no();
    for (int i = 0; i < 64; i++) GC_reachable_here(GC_malloc_atomic(1 << 20));
    assert_int_equal(GC_get_gc_no(), collections);
    return unused;
}

static void the_holder_of_the_lock_keeps_it_through_a_nested_use(void) {
    GC_call_with_alloc_lock(lock_again_and_allocate, NULL);
}

static void unlock_and_collect(void) {
    GC_alloc_unlock();
    churn();
    assert_int_equal(lost(handed_over, N), 0);
}

static void the_holder_of_the_lock_may_fork(void) {
    start(keep_busy, NULL);
    await_progress(); /* or a child may inherit a lock of ASan's */
    fill(handed_over, N);
    GC_alloc_lock();
    assert_int_equal(status_of(unlock_and_collect), 0);
    unlock_and_collect();
}

int main(void) {
    static const struct test tests[] = {
        CONTRACT(a_thread_registers_itself),
        CONTRACT_UNSTARTED(a_thread_cannot_block_the_stop_signal),
        CONTRACT(blocked_threads_keep_their_objects),
        ONLY_LOAM(a_result_lives_until_it_is_joined),
        ONLY_LOAM(threads_may_allocate_while_exiting_and_never_unregister),
        ONLY_LOAM(a_thread_cancelled_while_blocked_is_active_again),
        ONLY_LOAM(cancellation_waits_for_a_stop_to_end),
        ONLY_LOAM(a_suspended_thread_stays_still_through_collections),
        ONLY_LOAM(a_thread_may_suspend_itself),
        CONTRACT(the_program_may_stop_the_world),
        CONTRACT(stopped_threads_are_announced),
        CONTRACT(the_allocation_lock_excludes_other_threads),
        ONLY_LOAM(the_holder_of_the_lock_keeps_it_through_a_nested_use),
        ONLY_LOAM(the_holder_of_the_lock_may_fork),
    };
    sem_init(&arrived, 0, 0);
    sem_init(&released, 0, 0);
    return run_isolated(tests, COUNT(tests));
}
