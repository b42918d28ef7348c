/* New finalizers bring collections, since their objects hold what the heap cannot see. */
#include "support/objects.h"

#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

struct files {
    struct fixture *f;
    rlim_t limit;
    int held;          /* for good, by objects with finalizers */
    size_t live_bytes; /* of other objects */
    bool by_hand;      /* the program runs the finalizers */
    bool ages;         /* some files are old when they die */
};

static void close_file(loam_thread *self, void *object, void *data) {
    (void)self, (void)data;
    assert_int_equal(close((int)((node *)object)->value), 0);
}

static node *open_file(struct fixture *f) {
    node *file = new_node(f, 0);
    file->value = open("/dev/null", O_RDONLY);
    assert_in_range(file->value, 0, INT32_MAX);
    assert_true(loam_set_finalizer(f->self, file, close_file, NULL, LOAM_UNORDERED));
    return file;
}

static int open_many(void *arg) {
    const struct files *files = arg;
    struct fixture *f = files->f;
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    if (files->limit < limit.rlim_max) limit.rlim_max = files->limit;
    limit.rlim_cur = limit.rlim_max;
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
    open_exact(f, files->by_hand ? "" : "finalize=auto");
    node *live = new_list(f, NODES_IN(files->live_bytes)), *recent[8] = {0};
    LOAM_LOCAL(f->self, live);
    assert_true(loam_add_roots(f->self, recent, sizeof recent, 0));
    for (int i = 0; i < files->held; i++) assert_true(loam_pin(f->self, open_file(f)));
    for (int high = 2; files->limit == 1024 && high <= 512; high *= 2)
        dup2(0, (int)files->limit - high); /* left over from a burst */
    uint64_t before = stats_of(f).collections;
    for (rlim_t i = 0; i < 4 * files->limit; i++) {
        node *file = open_file(f);
        if (files->ages) recent[i % COUNT(recent)] = file;
        if (files->ages && i % 4 == 0) loam_collect(f->self, LOAM_MINOR);
        if (files->by_hand) loam_run_finalizers(f->self);
    }
    if (!files->ages) assert_in_range(stats_of(f).collections - before, 1, files->limit);
    return 0;
}

static void expect_enough(struct files files) {
    assert_int_equal(status_of_child(open_many, &files), 0);
}

static void files_never_run_out_at_any_limit(struct fixture *f) {
    static const rlim_t limits[] = {32, 100, 1024};
    for (size_t i = 0; i < COUNT(limits); i++) {
        expect_enough((struct files){f, .limit = limits[i]});
        expect_enough((struct files){f, .limit = limits[i], .by_hand = true});
    }
}

static void nor_beside_a_large_live_heap(struct fixture *f) {
    expect_enough((struct files){f, .limit = 256, .live_bytes = 4 * MIB});
}

static void nor_when_most_are_held_for_good(struct fixture *f) {
    static const int held[] = {600, 900, 980};
    for (size_t i = 0; i < COUNT(held); i++)
        expect_enough((struct files){f, .limit = 1024, .held = held[i], .live_bytes = MIB / 4});
}

static void nor_when_they_die_old(struct fixture *f) {
    expect_enough((struct files){f, .limit = 128, .ages = true, .live_bytes = MIB / 16});
}

static void finalizers_that_stay_alive_bring_few_collections(struct fixture *f) {
    enum { KEPT = 100000 };
    open_exact(f, "");
    size_t finalized = 0;
    node *list = NULL;
    LOAM_LOCAL(f->self, list);
    for (long i = 1; i <= KEPT; i++) {
        node *head = new_node(f, i);
        LOAM_INIT(f->self, head, next, list);
        list = head;
        assert_true(loam_set_finalizer(f->self, head, count_finalized, &finalized, 0));
    }
    assert_in_range(stats_of(f).collections, 1, 24);
    assert_int_equal(loam_run_finalizers(f->self), 0);
}

/* Ordered finalizers in chains of three, so one collection is not enough to free a chain. */
static void due_finalizers_run_before_an_allocation_fails(struct fixture *f) {
    open_exact(f, "max-heap=8m,finalize=auto");
    size_t finalized = 0;
    node *chain = NULL;
    LOAM_LOCAL(f->self, chain);
    for (int round = 0; round < 10; round++) {
        for (int link = 0; link < 3; link++) {
            node *head = new_node(f, link);
            LOAM_INIT(f->self, head, next, chain);
            chain = head;
            assert_true(
                loam_set_finalizer(f->self, head, count_finalized, &finalized, LOAM_ORDERED));
        }
        node *buffer = loam_alloc(f->self, LOAM_BYTES, 5 * MIB);
        assert_non_null(buffer);
        LOAM_STORE(f->self, chain->next->next, other, buffer);
        chain = NULL;
    }
    assert_int_equal(finalized, 27);
}

static void rise_again(loam_thread *self, void *object, void *data) {
    assert_in_range(++*(size_t *)data, 1, 100);
    assert_true(loam_set_finalizer(self, object, rise_again, data, LOAM_UNORDERED));
}

static void a_finalizer_that_renews_itself_lets_an_allocation_fail(struct fixture *f) {
    open_exact(f, "max-heap=8m,finalize=auto");
    size_t calls = 0;
    assert_true(loam_set_finalizer(f->self, loam_alloc(f->self, LOAM_BYTES, 5 * MIB), rise_again,
                                   &calls, LOAM_UNORDERED));
    assert_null(loam_alloc(f->self, LOAM_BYTES, 5 * MIB));
    assert_int_not_equal(calls, 0);
}

static void due_finalizers_run_before_a_batch_is_short(struct fixture *f) {
    open_exact(f, "max-heap=8m,finalize=auto");
    size_t finalized = 0;
    void *objects[80] = {0};
    assert_true(loam_add_roots(f->self, objects, sizeof objects, 0));
    objects[0] = loam_alloc(f->self, LOAM_BYTES, 5 * MIB);
    assert_true(loam_set_finalizer(f->self, objects[0], count_finalized, &finalized, 0));
    loam_collect(f->self, LOAM_FULL);
    objects[0] = NULL;
    assert_int_equal(loam_alloc_many(f->self, LOAM_BYTES, 64 * KIB, objects, 80), 80);
}

static void *open_on_a_thread(void *arg) {
    struct fixture own = attach_to(arg);
    for (int i = 0; i < 5000; i++) open_file(&own);
    return NULL;
}

static int open_on_threads(void *arg) {
    struct fixture *f = arg;
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){1024, 1024}), 0);
    open_scanned(f, "finalize=auto");
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT(threads); i++) threads[i] = start_thread(open_on_a_thread, f);
    for (size_t i = 0; i < COUNT(threads); i++) join_thread(f->self, threads[i]);
    return 0;
}

static void nor_on_several_threads(struct fixture *f) {
    need_threads_across_fork();
    assert_int_equal(status_of_child(open_on_threads, f), 0);
}

static atomic_int waiters_state; /* a descriptor of its file in /proc; -1 tells it to go on */

static void *wait_in_open(void *fifo) {
    waiters_state = open("/proc/thread-self/stat", O_RDONLY);
    while (waiters_state >= 0) sched_yield();
    return (void *)(intptr_t)open(fifo, O_RDONLY);
}

static bool is_asleep(int state) {
    char line[256] = "";
    assert_true(pread(state, line, sizeof line - 1, 0) > 0);
    return strstr(line, ") S ") != NULL;
}

/* The number that the thread has reserved is half the limit, and seems closed. */
static int open_beside_a_waiter(void *arg) {
    struct fixture *f = arg;
    char fifo[] = "/tmp/loam-fifo-XXXXXX";
    assert_true(close(mkstemp(fifo)) == 0 && unlink(fifo) == 0 && mkfifo(fifo, 0600) == 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){256, 256}), 0);
    open_exact(f, "finalize=auto");
    start_thread(wait_in_open, fifo);
    while (!waiters_state) sched_yield();
    while (dup(0) < 127) continue;
    for (int state = atomic_exchange(&waiters_state, -1); !is_asleep(state);) sched_yield();
    unlink(fifo);
    for (int i = 0; i < 1000; i++) open_file(f);
    return 0;
}

static void nor_while_a_thread_waits_in_open(struct fixture *f) {
    need_threads_across_fork();
    assert_int_equal(status_of_child(open_beside_a_waiter, f), 0);
}

int main(void) {
    static const struct test tests[] = {
        TEST(due_finalizers_run_before_a_batch_is_short, ANY),
        TEST(nor_on_several_threads, ANY),
        TEST(nor_while_a_thread_waits_in_open, DEFAULT),
        TEST(files_never_run_out_at_any_limit, ANY),
        TEST(nor_beside_a_large_live_heap, ANY),
        TEST(nor_when_most_are_held_for_good, ANY),
        TEST(nor_when_they_die_old, ANY),
        TEST(finalizers_that_stay_alive_bring_few_collections, ANY),
        TEST(due_finalizers_run_before_an_allocation_fails, ANY),
        TEST(a_finalizer_that_renews_itself_lets_an_allocation_fail, ANY),
    };
    return run_under_collectors(tests, COUNT(tests));
}
