/* What the rest of a process may do during a collection: fork, load and unload libraries, cancel
 * threads, and profile. */
#include "support/objects.h"

#include <dlfcn.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LENGTH = 2000 };

/* One thread collects until the others have done what they came for. */
struct bustle {
    struct fixture *f;
    pthread_t collector;
    int begun, done;
    node *list;
    bool whole;
};

static bool is_done(const struct bustle *bustle) {
    return __atomic_load_n(&bustle->done, __ATOMIC_ACQUIRE); /* pairs with pass_turn() */
}

static void *collect_until_done(void *arg) {
    struct bustle *bustle = arg;
    struct fixture own = attach_to(bustle->f);
    node *list = new_list(&own, LENGTH);
    LOAM_LOCAL(own.self, list);
    pass_turn(&bustle->begun, 1);
    for (unsigned round = 0; !is_done(bustle); round++) {
        churn_old(&own, 32 * KIB);
        loam_alloc(own.self, LOAM_BYTES, MIB); /* which makes a cycle worth starting */
        loam_step(own.self, 10000);
        if (round % 4 == 0) loam_collect(own.self, LOAM_FULL);
        sched_yield(); /* the heap lock is not fair */
    }
    return list_is_whole(list, LENGTH) ? arg : NULL;
}

static void begin_bustle(struct fixture *f, struct bustle *bustle) {
    need_signals();
    open_scanned(f, "huge-pages=off");
    *bustle = (struct bustle){.f = f, .list = new_list(f, LENGTH)};
    bustle->collector = start_thread(collect_until_done, bustle);
}

static void end_bustle(struct bustle *bustle) {
    pass_turn(&bustle->done, 1);
    assert_non_null(join_thread(bustle->f->self, bustle->collector));
    assert_list(bustle->f, bustle->list, LENGTH);
}

/* ---- Fork ---- */

static int use_heap_in_child(void *arg) {
    struct bustle *bustle = arg;
    struct fixture *f = bustle->f;
    LOAM_STORE(f->self, bustle->list, other, new_list(f, LENGTH));
    finish_cycle(f);
    loam_collect(f->self, LOAM_MINOR);
    churn(f, 64 * KIB);
    loam_collect(f->self, LOAM_FULL);
    assert_list(f, bustle->list, LENGTH);
    assert_list(f, bustle->list->other, LENGTH);
    close_heap(f);
    _exit(0); /* a leak checker would miss the threads that the fork left behind */
}

static void a_fork_waits_for_the_collection(struct fixture *f) {
    need_threads_across_fork();
    struct bustle bustle;
    begin_bustle(f, &bustle);
    await_turn(&bustle.begun, 1); /* or a child may inherit a lock of ASan's */
    int status = 0;
    for (int i = 0; i < 5; i++) status |= status_of_child(use_heap_in_child, &bustle);
    end_bustle(&bustle);
    assert_int_equal(status, 0);
}

static void a_child_finishes_the_cycle_that_it_was_forked_in(struct fixture *f) {
    need_threads_across_fork();
    open_scanned(f, "");
    struct bustle bustle = {.f = f, .list = new_list(f, LENGTH)};
    loam_collect(f->self, LOAM_FULL);
    start_cycle(f);
    assert_int_equal(status_of_child(use_heap_in_child, &bustle), 0);
    finish_cycle(f);
    assert_list(f, bustle.list, LENGTH);
}

/* ---- Libraries ---- */

static NOINLINE void store_only_reference(struct fixture *f, node **slot) {
    *slot = new_list(f, 100);
}

static void libraries_come_and_go(struct fixture *f) {
    struct bustle bustle;
    begin_bustle(f, &bustle);
    bool whole = true;
    for (int i = 0; i < 20; i++) {
        void *library = dlopen(PLUGIN, RTLD_NOW);
        node **slot = dlsym(library, "plugin_data");
        store_only_reference(f, slot);
        scrub_stack();
        loam_collect(f->self, i % 2 ? LOAM_FULL : LOAM_MINOR);
        whole &= loam_base(f->heap, *slot) && list_is_whole(*slot, 100);
        dlclose(library);
    }
    end_bustle(&bustle);
    assert_true(whole);
}

/* ---- A thread acts while a stop is held open ---- */

struct intruder {
    struct fixture *f;
    pthread_t thread;
    void (*provoke)(struct intruder *);
    void *library;
    int turn, never[2];
    int in_stop; /* atomic */
    bool blocking, ran_in_stop, allocated;
};

/* The pause is no wait for anything: it only gives a fault the time to show. */
static void hold_stop_open(loam_tracer *tracer, void *arg) {
    (void)tracer;
    struct intruder *intruder = arg;
    if (!intruder->provoke) return;
    pass_turn(&intruder->in_stop, 1);
    intruder->provoke(intruder);
    intruder->provoke = NULL;
    usleep(5000);
    pass_turn(&intruder->in_stop, 0);
}

static void intrude(struct intruder *intruder, void *(*fn)(void *)) {
    struct fixture *f = intruder->f;
    intruder->thread = start_thread(fn, intruder);
    await_turn(&intruder->turn, 1);
    assert_true(loam_add_root_callback(f->self, hold_stop_open, intruder, LOAM_CONSERVATIVE));
    loam_collect(f->self, LOAM_FULL);
    join_thread(f->self, intruder->thread);
    assert_false(intruder->ran_in_stop);
    assert_true(loam_remove_root_callback(f->self, hold_stop_open, intruder));
}

static void note_progress(struct intruder *intruder) {
    /* Pairs with pass_turn(). */
    intruder->ran_in_stop = __atomic_load_n(&intruder->in_stop, __ATOMIC_ACQUIRE);
}

static void await_unloading(struct intruder *intruder) {
    pass_turn(&intruder->turn, 2);
    await_turn(&intruder->turn, 3);
}

static void *unload(void *arg) {
    struct intruder *intruder = arg;
    pass_turn(&intruder->turn, 1);
    await_turn(&intruder->turn, 2);
    dlclose(intruder->library);
    pass_turn(&intruder->turn, 3);
    return NULL;
}

/* `verify` visits the roots again once the library has gone. */
static void a_thread_that_is_not_attached_may_unload_a_library_in_a_stop(struct fixture *f) {
    open_scanned(f, "verify");
    struct intruder intruder = {
        .f = f, .provoke = await_unloading, .library = dlopen(PLUGIN, RTLD_NOW)};
    assert_non_null(intruder.library);
    intrude(&intruder, unload);
#ifdef __GLIBC__ /* musl unloads nothing */
    assert_null(dlopen(PLUGIN, RTLD_NOW | RTLD_NOLOAD));
#endif
    collect_every_way(f);
}

/* ---- Cancellation ---- */

extern void unpoison_stack(void) __asm__("__asan_handle_no_return") __attribute__((weak));

/* AddressSanitizer does not see cancellation unwind, and would leave the frames poisoned. */
static void prepare_to_unwind(void) {
    if (unpoison_stack) unpoison_stack();
}

static void *read_for_ever(void *arg) {
    struct intruder *intruder = arg;
    static char byte;
    prepare_to_unwind();
    pass_turn(&intruder->turn, 1);
    while (read(intruder->never[0], &byte, 1)) continue;
    return NULL;
}

static void clean_up(void *arg) {
    struct intruder *intruder = arg;
    note_progress(intruder);
    intruder->allocated = loam_alloc(loam_attach(intruder->f->heap), LOAM_BYTES, 64 * KIB);
}

static void *await_cancellation(void *arg) {
    struct intruder *intruder = arg;
    loam_thread *self = loam_attach(intruder->f->heap);
    pthread_cleanup_push(clean_up, intruder);
    if (intruder->blocking)
        loam_blocking(self, read_for_ever, intruder);
    else
        read_for_ever(intruder);
    pthread_cleanup_pop(false);
    return NULL;
}

static void cancel(struct intruder *intruder) {
    pthread_cancel(intruder->thread);
}

static void *cancel_self(void *arg) {
    pthread_cancel(pthread_self());
    pthread_testcancel();
    return arg;
}

static void cancel_in_stop(struct fixture *f, bool blocking) {
    need_signals();
    open_scanned(f, "");
    /* The first cancellation loads the unwinder, which cannot be done in a stop. */
    join_thread(f->self, start_thread(cancel_self, NULL));
    struct intruder intruder = {.f = f, .provoke = cancel, .blocking = blocking};
    assert_int_equal(pipe(intruder.never), 0);
    intrude(&intruder, await_cancellation);
    close(intruder.never[0]);
    close(intruder.never[1]);
    assert_true(intruder.allocated);
    collect_every_way(f);
}

static void a_stopped_thread_is_cancelled_after_the_stop(struct fixture *f) {
    cancel_in_stop(f, false);
}

static void a_blocked_thread_cleans_up_after_the_stop(struct fixture *f) {
    cancel_in_stop(f, true);
}

static void test_for_cancellation(const loam_event *event, void *data) {
    (void)event;
    (void)data;
    pthread_testcancel();
}

static void *collect_while_cancelled(void *arg) {
    struct bustle *bustle = arg;
    struct fixture own = attach_to(bustle->f);
    pthread_cancel(pthread_self());
    churn(&own, 5 * MIB);
    collect_every_way(&own);
    bustle->whole = true;
    prepare_to_unwind();
    pthread_testcancel();
    return NULL;
}

/* A thread that unwound from there would take the heap lock with it. */
static void no_call_is_a_cancellation_point_even_with_callbacks(struct fixture *f) {
    open_scanned(f, "");
    loam_on_event(f->heap, test_for_cancellation, NULL);
    struct bustle bustle = {.f = f};
    assert_ptr_equal(join_thread(f->self, start_thread(collect_while_cancelled, &bustle)),
                     PTHREAD_CANCELED);
    assert_true(bustle.whole);
    collect_every_way(f);
}

static NOINLINE void exit_inside_a_block(struct fixture *own) {
    node *inner = new_list(own, 10);
    LOAM_LOCAL(own->self, inner);
    prepare_to_unwind();
    pthread_exit(NULL);
}

struct leaver {
    struct fixture own;
    node *outer;
};

static void collect_on_the_way_out(void *arg) {
    struct leaver *leaver = arg;
    scrub_stack(); /* where the inner block's handle was */
    collect_every_way(&leaver->own);
    assert_list(&leaver->own, leaver->outer, LENGTH);
}

static void *exit_with_locals(void *f) {
    struct leaver leaver = {.own = attach_to(f)};
    LOAM_LOCAL(leaver.own.self, leaver.outer);
    leaver.outer = new_list(&leaver.own, LENGTH);
    pthread_cleanup_push(collect_on_the_way_out, &leaver);
    exit_inside_a_block(&leaver.own);
    pthread_cleanup_pop(false);
    return f;
}

static void an_exiting_thread_keeps_the_locals_that_it_has_yet_to_unwind(struct fixture *f) {
    open_exact(f, "");
    assert_null(join_thread(f->self, start_thread(exit_with_locals, f)));
    assert_int_equal(survivors(f), 0);
}

/* ---- Profiling ---- */

static size_t samples;

static void take_sample(int number) {
    (void)number;
    char frames[2 * KIB];
    explicit_bzero(frames, sizeof frames);
    __atomic_fetch_add(&samples, 1, __ATOMIC_RELAXED); /* only a tally */
}

struct storm {
    pthread_t targets[2];
    int done;
};

static void *send_samples(void *arg) {
    struct storm *storm = arg;
    while (!__atomic_load_n(&storm->done, __ATOMIC_ACQUIRE)) { /* pairs with pass_turn() */
        for (size_t i = 0; i < COUNT(storm->targets); i++) pthread_kill(storm->targets[i], SIGPROF);
        usleep(1);
    }
    return NULL;
}

/* Without SA_RESTART, each signal also breaks off whatever Loam is waiting for. */
static void a_storm_of_profiling_signals_loses_nothing(struct fixture *f) {
    struct bustle bustle;
    sigaction(SIGPROF, &(struct sigaction){.sa_handler = take_sample}, NULL);
    begin_bustle(f, &bustle);
    struct storm storm = {{pthread_self(), bustle.collector}, 0};
    pthread_t sender = start_thread(send_samples, &storm);
    size_t enough = __atomic_load_n(&samples, __ATOMIC_RELAXED) + 500; /* the tally */
    bool whole = true;
    while (__atomic_load_n(&samples, __ATOMIC_RELAXED) < enough) {
        LOAM_STORE(f->self, bustle.list, other, new_list(f, LENGTH));
        loam_collect(f->self, LOAM_MINOR);
        whole &= list_is_whole(bustle.list->other, LENGTH);
    }
    pass_turn(&storm.done, 1);
    join_thread(f->self, sender);
    end_bustle(&bustle);
    assert_true(whole);
}

int main(void) {
    static const struct test tests[] = {
        TEST(a_fork_waits_for_the_collection, ANY),
        TEST(a_child_finishes_the_cycle_that_it_was_forked_in, STEPS),
        TEST(libraries_come_and_go, ANY),
        TEST(a_thread_that_is_not_attached_may_unload_a_library_in_a_stop, ANY),
        TEST(a_stopped_thread_is_cancelled_after_the_stop, ANY),
        TEST(a_blocked_thread_cleans_up_after_the_stop, ANY),
        TEST(an_exiting_thread_keeps_the_locals_that_it_has_yet_to_unwind, ANY),
        TEST(a_storm_of_profiling_signals_loses_nothing, ANY),
        TEST(no_call_is_a_cancellation_point_even_with_callbacks, ANY),
    };
    return run_under_collectors(tests, COUNT(tests));
}
